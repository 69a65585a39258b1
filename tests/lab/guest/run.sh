#!/bin/sh
# Usage: run.sh MODULE [ARGUMENT...]
# These programs are started thousands of times, so they import what is slow only where they need it.
case "$*" in "kmod modprobe --set-version "*) shift 2 && exec /usr/lib/lab/real/modprobe "$@" ;; esac
python=/usr/lib/lab/real/python # where python3 is EL8's
[ -x $python ] || python=/usr/bin/python3
exec $python -I -S -c '
import gc, sys
gc.disable()
sys.path.insert(0, "/usr/lib/lab")
program = __import__("guest." + sys.argv[1], fromlist=["main"])
gc.freeze()
sys.exit(program.main(sys.argv[2:]))
' "$@"
