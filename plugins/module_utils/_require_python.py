"""Every module imports this first, so that an old Python gets a clear message and not a traceback."""

import sys

if sys.version_info < (3, 9):  # noqa: UP036
    raise SystemExit("gpufleet.nvidia requires Python 3.9 or newer on the host.")

try:
    import pyexpat  # noqa: F401  pylint: disable=unused-import
except ImportError as error:  # now, and not at the first reading of nvidia-smi, with the driver installed
    raise SystemExit(f"gpufleet.nvidia needs pyexpat on the host: {error}") from None
