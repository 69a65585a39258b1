"""The one place where an archive reader's error becomes a cause and a fix."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from ._errors import Refusal

GET_AGAIN = "Download it again, and compare its size and checksum with the vendor's."


@contextmanager
def explaining_damage(path: str, fix: str = GET_AGAIN) -> Iterator[None]:
    """Each decompressor has errors of its own, and a bad header raises nearly any. Only the system's own pass."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        # bz2 and gzip raise an OSError with no number, and a seek to a damaged offset raises one with no file.
        if isinstance(error, OSError) and (error.filename or error.errno not in (None, errno.EINVAL)):
            raise
        detail = f": {str(error)[:200]}" if str(error) else ""
        raise Refusal(f"{path} is cut short or damaged{detail}.", fix) from None
