"""The entry that GRUB starts next."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..machine import Machine

_MAX_DEPTH = 8
BY_SYSTEMD_BOOT = "/sys/firmware/efi/efivars/LoaderEntrySelected-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
_DEFAULT = re.compile(r"""^[ \t]*(?:export[ \t]+)?GRUB_DEFAULT=["']?([^"'#\n]*)""", re.MULTILINE)


@dataclass
class _Entry:
    heading: str = ""  # with its title and its id
    image: str = ""
    children: list[_Entry] = field(default_factory=list)


def defaults_by_file(machine: Machine) -> dict[str, str]:
    """The files that set GRUB_DEFAULT, in the order in which they are read."""
    paths = ["/etc/default/grub", *sorted(machine.glob("/etc/default/grub.d/*.cfg"))]
    return {path: value.strip() for path in paths for value in _DEFAULT.findall(machine.read(path))}


def configured_default(machine: Machine) -> str:
    unset = "0" if machine.exists("/usr/sbin/update-grub") else "saved"
    return [unset, *defaults_by_file(machine).values()][-1]


def generated_default(machine: Machine) -> str | None:
    """What update-grub has made of GRUB_DEFAULT. None where its menu would not boot an entry only once."""
    config = machine.read("/boot/grub/grub.cfg")
    values = re.findall(r"""^[ \t]*set default=["']?([^"'\n]*)""", config, re.MULTILINE)
    if "${next_entry}" not in values[:-1] or "save_env next_entry" not in config:
        return None
    return "saved" if values[-1] == "${saved_entry}" else str(values[-1])


def environment(machine: Machine) -> dict[str, str]:
    text = machine.read("/boot/grub2/grubenv") or machine.read("/boot/grub/grubenv")
    return dict(re.findall(r"^(\w+)=(.+)$", text, re.MULTILINE))


def default_entry(machine: Machine) -> str:
    default, saved = configured_default(machine), environment(machine)
    usual = saved.get("saved_entry", "") if default == "saved" else default
    return resolve_entry(machine, saved.get("next_entry") or usual)


def resolve_entry(machine: Machine, entry: str) -> str:
    """A title or an id, or for a position in the menu, the path of that entry's kernel."""
    entry = entry or "0"
    if not re.fullmatch(r"(.*>)?\s*[0-9]{1,4}", entry):
        return entry
    node = _menu(machine.read("/boot/grub/grub.cfg") or machine.read("/boot/grub2/grub.cfg"))
    for step in map(str.strip, entry.split(">")):
        named = [child for child in node.children if f"'{step}'" in child.heading]
        found = node.children[int(step) : int(step) + 1] if re.fullmatch(r"[0-9]{1,4}", step) else named
        if not found:
            return entry
        node = found[0]
    return node.image or entry


def menu_entry(machine: Machine, kernel: str) -> str | None:
    """The ids that lead to a kernel in a generated menu. Unlike titles and positions, they never change."""
    for top in _menu(machine.read("/boot/grub/grub.cfg")).children:
        for path in ([top], *([top, child] for child in top.children)):
            ids = [name for entry in path for name in re.findall(r"'(gnulinux-[\w.+~/:-]+)'", entry.heading)]
            if len(ids) == len(path) and ids[-1].startswith(f"gnulinux-{kernel}-advanced-"):
                return ">".join(ids)
    return None


def default_is_hidden(machine: Machine) -> bool:
    """True where this user may not read the saved entry, as on EL, or where systemd-boot chooses."""
    return machine.exists(BY_SYSTEMD_BOOT) or any(
        (machine.exists(folder) and not machine.exists(f"{folder}/."))
        or (bool(machine.glob(f"{folder}/grubenv")) and not machine.read_bytes(f"{folder}/grubenv", 1))
        for folder in ("/boot/grub", "/boot/grub2")
    )


def _menu(config: str) -> _Entry:
    """grub-mkconfig opens each block at the end of a line, and closes it on a line of its own."""
    path = [_Entry()]
    for line in map(str.strip, config.splitlines()):
        if line == "blscfg":  # EL: the entries are files, and come first
            return _Entry()
        if line.endswith("{") and len(path) < _MAX_DEPTH:
            path.append(_Entry(line))
            if line.startswith(("menuentry", "submenu")):
                path[-2].children.append(path[-1])
        elif line == "}" and len(path) > 1:
            path.pop()
        elif found := re.match(r"linux(?:efi|16)?\s+(\S+)", line):
            path[-1].image = found.group(1)
    return path[0]
