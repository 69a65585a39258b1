"""Where a prefix keeps the files that are not ours and had to make room. Nothing there is ever deleted."""

from __future__ import annotations

import itertools
import os
import time

from .._errors import Refusal
from .._probe.prefix_records import SET_ASIDE
from .._system.disk import is_inside, make_directories


def new_folder(home: str) -> str:
    """Below home, where no loader looks."""
    name = f"{SET_ASIDE}/{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    names = (f"{name}-{number}" if number else name for number in itertools.count())
    return next(name for name in names if not os.path.lexists(f"{home}/{name}"))


def move(home: str, name: str, place: str) -> None:
    """To a free path. Both are below the real `home`."""
    for path in (f"{home}/{name}", f"{home}/{place}"):
        if not is_inside(os.path.realpath(os.path.dirname(path)), home):
            raise Refusal(f"{path} leads out of {home} through a link.", "Remove that link, then run again.")
    make_directories(os.path.dirname(f"{home}/{place}"))
    os.rename(f"{home}/{name}", f"{home}/{place}")


def tidy(home: str, place: str) -> None:
    """After the file at `place` has left: removes the folders that this has emptied."""
    while (place := os.path.dirname(place)).startswith(SET_ASIDE):
        try:
            os.rmdir(f"{home}/{place}")
        except FileNotFoundError:
            continue
        except OSError:
            return
