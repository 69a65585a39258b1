"""Writes the values on its input, if any, and prints those of the keys that it is given, each with its type."""

import json
import sys
import winreg

for path, values in json.load(sys.stdin).items():
    with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
        for name, value in values.items():
            winreg.SetValueEx(key, name, 0, winreg.REG_MULTI_SZ if isinstance(value, list) else winreg.REG_SZ, value)

found = {}
for path in sys.argv[1:]:
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            rows = (winreg.EnumValue(key, index) for index in range(winreg.QueryInfoKey(key)[1]))
            found[path] = {name: [value, kind] for name, value, kind in rows}
    except FileNotFoundError:
        found[path] = None
print(json.dumps(found))
