"""A file that `score` wrote: its added columns, and the record beside it of how it was scored."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..choices import EXTRAS
from ..errors import InputError
from ..members.storage import json_bytes, write_whole
from .reader import read_table
from .table import ReadOptions, Table, plain_name

UNSCORED = "unscored"
SCORE_COLUMNS = ("hate_label", "hate_probability", *(name for name, _ in EXTRAS.values()))


def _record_file(scored: Path) -> Path:
    return scored.with_name(f"{scored.name}.about.json")


def write_record(scored: Path, record: dict[str, Any]) -> None:
    write_whole(_record_file(scored), json_bytes(record))


def read_record(scored: Path) -> dict[str, Any]:
    """Empty for a file that has none, as after a pipe."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_record_file(scored).read_bytes()))
    return {}


def score_columns(table: Table) -> dict[str, str]:
    """Those of the last scoring that the table has been through, by their names without its `--prefix`."""
    columns = {plain_name(column): column for column in table.columns}
    prefixes = [name.removesuffix("hate_label") for name in columns if name.endswith("hate_label")]
    if not (prefixes := [prefix for prefix in prefixes if f"{prefix}hate_probability" in columns]):
        raise InputError(f"{table.name} has no hate_label and hate_probability. Run `hs-hub score` on it first.")
    return {name: columns[prefixes[-1] + name] for name in SCORE_COLUMNS if prefixes[-1] + name in columns}


def score_name(cell: Any) -> str:
    """A label or a target, as `score` wrote it."""
    return "" if cell is None else str(cell).strip().lower()


def read_scored(
    path: Path, reading: ReadOptions | None = None, *, needs_text: bool = True, once: bool = False
) -> Table:
    """Open it with the text column that it was scored by. Without `needs_text`, it may have none."""
    reading = reading or ReadOptions()
    reading = replace(reading, quotes=reading.quotes or "csv")
    recorded = read_record(path).get("text_column")
    columns = [*[recorded] * bool(recorded), None, *["hate_label"] * (not needs_text)]
    errors = []
    for column in [reading.text_column] if reading.text_column else columns:
        try:
            return read_table(path, replace(reading, text_column=column), once=once)
        except InputError as error:
            errors.append(error)
    raise errors[-1]
