#!/bin/sh
# Usage: run.sh MODULE [ARGUMENT...]
python=/usr/lib/lab/real/python # where python3 is EL8's
[ -x $python ] || python=/usr/bin/python3
exec $python -I -S -c '
import importlib, sys
sys.path.insert(0, "/usr/lib/lab")
sys.exit(importlib.import_module("guest." + sys.argv[1]).main(sys.argv[2:]))
' "$@"
