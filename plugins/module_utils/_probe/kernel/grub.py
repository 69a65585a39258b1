"""The entry that GRUB starts next."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..machine import Machine

_MAX_DEPTH = 8
_BY_SYSTEMD_BOOT = "/sys/firmware/efi/efivars/LoaderEntrySelected-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
_DEFAULT = re.compile(r"""^[ \t]*(?:export[ \t]+)?GRUB_DEFAULT=["']?([^"'#\n]*)""", re.MULTILINE)


@dataclass
class _Entry:
    heading: str = ""  # with its title and its id
    image: str = ""
    children: list[_Entry] = field(default_factory=list)


def default_entry(machine: Machine) -> str:
    """A title or an id, or where the default is a position in the menu, the path of that entry's kernel."""
    settings = "\n".join(map(machine.read, ["/etc/default/grub", *machine.glob("/etc/default/grub.d/*.cfg")]))
    default = ["saved", *_DEFAULT.findall(settings)][-1].strip()
    environment = machine.read("/boot/grub2/grubenv") or machine.read("/boot/grub/grubenv")
    saved = dict(re.findall(r"^(\w+)=(.+)$", environment, re.MULTILINE))
    entry = str(saved.get("next_entry") or (saved.get("saved_entry", "") if default == "saved" else default)) or "0"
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


def default_is_hidden(machine: Machine) -> bool:
    """True where this user may not read the saved entry, as on EL, or where systemd-boot chooses."""
    return machine.exists(_BY_SYSTEMD_BOOT) or any(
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
