// Sorts and filters the host table. Only rows that the page already holds are moved or hidden.
"use strict";
(() => {
  const table = document.querySelector("#hosts table");
  if (!table) return;
  const [filter, status, shown, controls] = ["filter", "status", "shown", "controls"].map((id) => document.getElementById(id));
  const headers = [...table.tHead.rows[0].cells];
  const body = table.tBodies[0];
  const hosts = [...body.rows].map((row) => ({
    row,
    keys: [...row.cells].map((cell) => cell.dataset.sort ?? cell.textContent),
    text: [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase(),
  }));
  const collator = new Intl.Collator("en", { numeric: true });

  function applyFilter() {
    const words = filter.value.toLowerCase().split(/\s+/);
    let count = 0;
    for (const { row, text } of hosts) {
      const matches = (!status.value || row.dataset.status === status.value) && words.every((word) => text.includes(word));
      row.hidden = !matches;
      if (matches) count += 1;
    }
    shown.textContent = `${count.toLocaleString("en")} of ${hosts.length.toLocaleString("en")} shown`;
  }

  function sortBy(column) {
    const direction = headers[column].getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const header of headers) header.removeAttribute("aria-sort");
    headers[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    hosts.sort((a, b) => direction * collator.compare(a.keys[column], b.keys[column]));
    body.replaceChildren(); // moving rows within a live table is many times slower
    for (const { row } of hosts) body.append(row);
  }

  headers[0].setAttribute("aria-sort", "ascending");
  headers.forEach((header, column) => header.addEventListener("click", () => sortBy(column)));
  filter.addEventListener("input", applyFilter);
  status.addEventListener("change", applyFilter);
  controls.hidden = false;
  applyFilter();
})();
