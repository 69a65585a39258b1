"""Every module imports this package, so here an old Python is told so, and not by a traceback."""

import sys

if sys.version_info < (3, 9):  # noqa: UP036
    raise SystemExit("gpufleet.nvidia requires Python 3.9 or newer on the host.")
