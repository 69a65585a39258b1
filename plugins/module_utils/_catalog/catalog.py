"""The tables that a plan draws on, with the rows that a user adds from inventory."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any

from .._errors import Refusal
from .._version import agree, numbers, series
from .bulletins import BULLETINS, DRIVER, PRODUCTS, Bulletin, with_added
from .gpus import GENERATIONS, Generation
from .releases import BRANCHES, CUDA_SERIES, CUDNN_RELEASES, Branch, CudaSeries, CudnnRelease

MAX_ADDED_ROWS = 100

_ROWS = {"gpus": Generation, "drivers": Branch, "toolkits": CudaSeries, "cudnn": CudnnRelease}
_TABLES = (*_ROWS, "bulletins")
_TEXT_FORMS = {
    "architecture": r"[a-z]+",
    "device_ids": r"[0-9a-f]{4}([- ][0-9a-f]{4})*",
    "driver": r"[0-9]{3}(\.[0-9]+)*",
    "end_of_life": r"[0-9]{4}-[0-9]{2}",
    "image": r"[\w.-]{1,128}",
    "kernel_modules": r"open|proprietary",
    "models": r"[a-z0-9 ]*",
}
# The form of each of a bulletin's words, and what to give.
_BULLETIN_FORMS = {
    "id": (r"[\w.-]{1,40}", "one word or number, such as 5861"),
    "date": (r"[0-9]{4}-(0[1-9]|1[0-2])-[0-3][0-9]", "the year, the month and the day, as in 2027-01-20"),
    "product": ("|".join(PRODUCTS), " or ".join(PRODUCTS)),
}


@dataclass(frozen=True)
class Catalog:
    gpus: tuple[Generation, ...] = GENERATIONS
    drivers: tuple[Branch, ...] = BRANCHES
    toolkits: tuple[CudaSeries, ...] = CUDA_SERIES
    cudnn: tuple[CudnnRelease, ...] = CUDNN_RELEASES
    bulletins: tuple[Bulletin, ...] = BULLETINS

    def toolkit_row(self, version: str) -> CudaSeries | None:
        return next((row for row in self.toolkits if agree(row.version, version)), None)

    def cudnn_row(self, version: str) -> CudnnRelease | None:
        return next((row for row in self.cudnn if series(row.version) == series(version)), None)

    def extended(self, added: Mapping[str, Any]) -> Catalog:
        """An added row replaces ours for the same release."""
        if unknown := sorted(map(str, set(added) - set(_TABLES))):
            raise Refusal(f"gpufleet_catalog has no table {unknown[0]!r}.", f"Use {', '.join(_TABLES)}.")
        rows = {table: _read_rows(table, added.get(table) or []) for table in _ROWS}
        drivers = {row.branch: row for row in (*self.drivers, *rows["drivers"])}
        toolkits = {numbers(row.version): row for row in (*self.toolkits, *rows["toolkits"])}
        cudnn = {numbers(series(row.version)): row for row in (*self.cudnn, *rows["cudnn"])}
        return Catalog(
            (*rows["gpus"], *self.gpus),
            tuple(drivers[key] for key in sorted(drivers)),
            tuple(toolkits[key] for key in sorted(toolkits)),
            tuple(cudnn[key] for key in sorted(cudnn)),
            with_added(self.bulletins, _read_bulletins(added.get("bulletins") or [])),
        )


def _checked_rows(where: str, rows: object, known: Collection[str], required: set[str]) -> list[Any]:
    if not isinstance(rows, list) or len(rows) > MAX_ADDED_ROWS or not all(isinstance(row, Mapping) for row in rows):
        raise Refusal(f"{where} is not a list of up to {MAX_ADDED_ROWS} mappings.", "Give one mapping for each row.")
    for row in rows:
        if not required <= set(row) <= set(known):
            raise Refusal(
                f"A row of {where} has the keys {', '.join(map(str, row))}.",
                f"Give {', '.join(sorted(required))}; the keys are {', '.join(known)}.",
            )
    return rows


def _read_rows(table: str, rows: object) -> list[Any]:
    where = f"gpufleet_catalog.{table}"
    known = {field.name: field for field in fields(_ROWS[table])}
    required = {name for name, field in known.items() if field.default is MISSING}
    return [
        _ROWS[table](**{key: _read_value(f"{where}.{key}", key, str(known[key].type), row[key]) for key in row})
        for row in _checked_rows(where, rows, known, required)
    ]


def _read_bulletins(rows: object) -> list[Bulletin]:
    where = "gpufleet_catalog.bulletins"
    bulletins = []
    for row in _checked_rows(where, rows, Bulletin._fields, {"id", "date", "cvss", "fixed_in"}):
        given = {
            "id": str(row["id"] or "").strip(),
            "date": re.sub("[/.]", "-", str(row["date"]).strip()),
            "product": re.sub("[ -]", "_", str(row.get("product") or DRIVER).strip().lower()),
        }
        for key, (form, advice) in _BULLETIN_FORMS.items():
            if not re.fullmatch(form, given[key]):
                raise Refusal(f"{where}.{key} cannot be {row[key]!r}.", f"Give {advice}.")
        number, date, product = given.values()
        fixes = _read_fixes(f"{where}.fixed_in", product, row["fixed_in"])
        bulletins.append(Bulletin(number, date, read_score(f"{where}.cvss", row["cvss"]), fixes, product))
    return bulletins


def _read_fixes(where: str, product: str, value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = value.replace(",", " ").split()
    fixes: list[Any] = value if isinstance(value, list) else [] if value is None else [value]
    form = r"[0-9]{3}(\.[0-9]+){1,2}" if product == DRIVER else r"[0-9]{1,2}(\.[0-9]+){2}"
    for fix in fixes:
        if not isinstance(fix, str) or not re.fullmatch(form, fix.strip()):
            raise Refusal(
                f"{where} has {fix!r}, which is no release of the {product.replace('_', ' ')}.",
                'Give whole versions in quotes, such as "580.178.04", or "1.19.1" with product: container_toolkit.',
            )
    return tuple(fix.strip() for fix in fixes)


def read_score(where: str, value: object) -> float:
    if not re.fullmatch(r"[0-9](\.[0-9]+)?|10(\.0+)?", str(value).strip()):
        raise Refusal(f"{where} cannot be {value!r}.", "Give a CVSS score from 0 to 10, such as 7.5.")
    return float(str(value))


def _read_value(where: str, key: str, annotation: str, value: object) -> object:
    if annotation.startswith("str"):
        text = str(value) if isinstance(value, (str, int)) else ""
        if re.fullmatch(_TEXT_FORMS.get(key, r"[0-9]+(\.[0-9]+)+"), text):
            return text
    elif annotation == "bool":
        if isinstance(value, bool):
            return value
    elif annotation.startswith("int"):
        if re.fullmatch(r"[0-9]{1,4}", str(value)):
            return int(str(value))
    elif isinstance(value, list) and value and all(re.fullmatch(r"[0-9]{1,3}", str(item)) for item in value):
        return tuple(int(item) for item in value)
    raise Refusal(f"{where} cannot be {value!r}.", "Quote versions, and follow the rows in docs/versions.md.")
