"""The unit that does at boot what `cdi.py` does in a run. It has no Python to rely on."""

from __future__ import annotations

from .._system.files import SAVED
from .._system.ledger import Ledger
from .._system.ledger_files import HEADER, File, link, text_file

CDI = "container-cdi"  # in the host's record
GENERATED = "/run/cdi/nvidia.yaml"  # where NVIDIA's own unit puts it
SITE_SETTINGS = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
OUTPUT = "NVIDIA_CTK_CDI_OUTPUT_FILE_PATH"
# These would turn an existing specification into another one.
NOT_PASSED = tuple(f"NVIDIA_CTK_CDI_GENERATE_{name}" for name in ("VENDOR", "CLASS", "OUTPUT_FORMAT"))
TIMEOUT = "120"  # NVML can hang on a sick GPU
# What moves by itself: versions and device numbers. Any other difference from a new specification may be an edit.
MOVING = r'\.so(\.[0-9]+)+|[0-9]{3}\.[0-9]+(\.[0-9]+)?|major"?: *[0-9]+'
BY_HAND = "has devices of your own, so it is not generated again. Correct its paths and device numbers by hand."
_UNIT = "gpufleet-cdi-refresh.service"
_SCRIPT = "/usr/local/sbin/gpufleet-cdi-refresh"

SCRIPT_TEXT = rf"""#!/bin/sh
{HEADER}# Generates each stale CDI specification again, or one where there is none. One with edits is kept in a copy.
command -v nvidia-ctk >/dev/null || exit 0
[ ! -r {SITE_SETTINGS} ] || while IFS='=' read -r name value || [ "$name" ]; do
    case $name in ''|*[!A-Za-z0-9_]*|[0-9]*) continue ;; esac
    value=${{value#[\"\']}}
    export "$name=${{value%[\"\']}}"
done <{SITE_SETTINGS}
unset {" ".join(NOT_PASSED)}
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT

without_comments() {{
    sed -E '/^[[:space:]]*#/d; /[[:space:]]#/s/^(([^"#]|"[^"]*"|[^[:space:]"]#)*)[[:space:]]#.*/\1/' "$1"
}}

is_for_gpus() {{
    [ -f "$1" ] && without_comments "$1" | grep -qE 'kind"? *: *.?nvidia\.com/gpu([^[:alnum:]_.-]|$)'
}}

has_all() {{
    without_comments "$1" | grep -qE '\<name"? *: *.?all([^[:alnum:]_.:-]|$)'
}}

# To a generated one beside it. Were it generated too, an engine would drop every device that both then have.
adds_devices() {{
    has_all "$1" && return 1
    for other in "${{1%/*}}"/*.yaml "${{1%/*}}"/*.json; do
        is_for_gpus "$other" && has_all "$other" && return 0
    done
    return 1
}}

# For each mount, device and hook: its numbers as `stat` prints them, and its path on the host.
host_files() {{
    without_comments "$1" | sed 's,\\/,/,g' |
        sed -E 's/^[[:space:]]*- |[{{}}]/\n-\n/g; s/,/\n/g' | awk '
        function show(path) {{
            path = field["hostPath"] ? field["hostPath"] : field["path"]
            if (path ~ /^\//) print (field["major"] + 0 ? sprintf("%x:%x", field["major"], field["minor"]) : "-"), path
            split("", field)
        }}
        $0 == "-" {{ show() }}
        /^[ \t]*"?(hostPath|path|major|minor)"?[ \t]*:/ {{
            key = value = $0
            sub(/:.*/, "", key); gsub(/[ \t"]/, "", key)
            sub(/^[^:]*:[ \t"\047]*/, "", value); sub(/[ \t\r"\047]*$/, "", value)
            field[key] = value
        }}
        END {{ show() }}'
}}

is_stale() {{
    host_files "$1" >"$work/files"
    while read -r numbers path; do
        case $path in /dev/nvidia-caps/*) [ -e "$path" ] || continue ;; esac  # MIG instances may come later
        [ -e "$path" ] || return 0
        [ "$numbers" = - ] || [ ! -c "$path" ] || [ "$numbers" = "$(stat -Lc %t:%T "$path")" ] || return 0
    done <"$work/files"
    return 1
}}

without_versions() {{
    sed -E 's/{MOVING}//g' "$1"
}}

keep_copy() {{
    base=$1
    case $1 in /run/*) base={SAVED}$1; mkdir -p -m 700 {SAVED} && mkdir -p "${{base%/*}}" || return ;; esac
    copy=$base.gpufleet.save number=1
    while [ -e "$copy" ] && ! cmp -s "$1" "$copy"; do copy=$base.gpufleet-$((number += 1)).save; done
    cp -L --preserve=all "$1" "$copy" && sync "$copy" && echo "$1 may have been edited. It is kept as $copy."
}}

refresh() {{
    is_stale "$1" || return 0
    new=$work/new.${{1##*.}} real=$(readlink -f "$1")
    # Device files are made on first use.
    grep -q /dev/nvidia-uvm "$1" && nvidia-modprobe -u -c 0 2>/dev/null
    grep -q /dev/nvidia-modeset "$1" && nvidia-modprobe -m 2>/dev/null
    if adds_devices "$1"; then
        ! is_stale "$1" || echo "$1 {BY_HAND}"
        return 0
    fi
    nvidia-ctk cdi generate --output="$new" || return
    is_stale "$1" || return 0
    [ "$(without_versions "$1")" = "$(without_versions "$new")" ] || keep_copy "$1" || return
    [ "$(stat -c %u "${{real%/*}}/")" = "$(id -u)" ] || real=$1  # root writes into no other user's directory
    if [ "$(stat -c %h "$real")" = 1 ]; then
        cp -L --preserve=all --remove-destination "$1" "$real.gpufleet~" && cat "$new" >"$real.gpufleet~" &&
            sync "$real.gpufleet~" && mv -f "$real.gpufleet~" "$real"
    else
        cat "$new" >"$real"
    fi
}}

status=0 found=
for spec in /etc/cdi/*.yaml /etc/cdi/*.json /run/cdi/*.yaml /run/cdi/*.json; do
    is_for_gpus "$spec" || continue
    found=yes
    refresh "$spec" || status=1
done
first=${{{OUTPUT}:-{GENERATED}}}
[ "$found" ] || [ -s "$first" ] || nvidia-ctk cdi generate --output="$first" || status=1
exit $status
"""
# Not after NVIDIA's unit: in 1.19.0 that one comes after multi-user.target, which would make a cycle.
_UNIT_TEXT = f"""\
[Unit]
Description=Bring the CDI specifications in step with the NVIDIA driver
After=systemd-modules-load.service gpufleet-nvidia-devices.service nvidia-persistenced.service
After=nvidia-fabricmanager.service remote-fs.target
Before=docker.service containerd.service podman-restart.service kubelet.service slurmd.service

[Service]
Type=oneshot
ExecStart={_SCRIPT}
TimeoutStartSec={TIMEOUT}

[Install]
WantedBy=multi-user.target
"""


def refresh_at_boot(ledger: Ledger) -> None:
    # No daemon-reload, which can take the GPUs from running containers: the unit is only for the next boot.
    unit = f"/etc/systemd/system/{_UNIT}"
    ledger.put(CDI, _SCRIPT, File(SCRIPT_TEXT.encode(), 0o755))
    ledger.put(CDI, unit, text_file(_UNIT_TEXT))
    ledger.put(CDI, f"/etc/systemd/system/multi-user.target.wants/{_UNIT}", link(unit))
