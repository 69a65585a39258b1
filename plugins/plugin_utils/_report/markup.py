"""Builds HTML in which every plain string is escaped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from .._summary.table import printable


class Html(str):
    """Text that is markup already."""


def _escaped(content: str) -> str:
    return content if isinstance(content, Html) else escape(printable(content))


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    """`class_` is written as class, and `data_sort` as data-sort."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(value))}"' for key, value in attributes.items()
    )
    return Html(f"<{name}{written}>{''.join(map(_escaped, children))}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    head = tag("thead", tag("tr", *(tag("th", title, scope="col") for title in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("table", head, body)
