#!/bin/sh
# Usage: run.sh MODULE [ARGUMENT...]
exec /usr/bin/python3 -I -S -c '
import importlib, sys
sys.path.insert(0, "/usr/lib/lab")
sys.exit(importlib.import_module("guest." + sys.argv[1]).main(sys.argv[2:]))
' "$@"
