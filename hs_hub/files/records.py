"""Formats whose rows name their own fields, or have none: JSON Lines, JSON and plain lines."""

import json
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from ..errors import InputError
from .source import Source
from .table import ReadOptions, Row, Table, listing

MAX_JSON_CHARACTERS = 200_000_000
USUAL_LISTS = ("data", "statuses", "tweets", "results")


def _parse(source: Source, text: str, first_line: int, remedy: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{source.name}, line {line}: not valid JSON ({getattr(error, 'msg', error)}). {remedy}"
        ) from error


def _row(line: int, value: Any, raw: str | None = None) -> Row:
    return Row(line, value, raw) if isinstance(value, dict) else Row(line, {"text": value})


def _table(source: Source, kind: str, rows: Callable[[], Iterator[Row]]) -> Table:
    if source.path is None:
        rest = rows()
        first = list(islice(rest, 1))
        return Table(source.name, kind, [key for row in first for key in row.record], lambda: chain(first, rest))
    columns: dict[str, Any] = {}
    count = 0
    for row in rows():
        columns.update(row.record)
        count += 1
    return Table(source.name, kind, list(columns), rows, count)


def read_json_lines(source: Source, _: ReadOptions) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(source.lines(), start=1):
            if raw := line.strip():
                value = _parse(source, raw, number, "Mend that line, or use --format json for a single document.")
                yield _row(number, value, raw)

    return _table(source, "jsonl", rows)


def read_json(source: Source, _: ReadOptions) -> Table:
    lines, size = [], 0
    for line in source.lines():
        lines.append(line)
        if (size := size + len(line)) > MAX_JSON_CHARACTERS:
            raise InputError(f"{source.name} has over {MAX_JSON_CHARACTERS:,} characters. Save it as JSON Lines.")
    document = _parse(source, "".join(lines), 1, "Mend it, or use --format jsonl for one object a line.")
    if isinstance(document, dict):
        lists = [key for key, value in document.items() if isinstance(value, list) and value]
        chosen = [key for key in USUAL_LISTS if key in lists][:1] or ([] if "text" in document else lists)
        if len(chosen) > 1:
            raise InputError(f"{source.name} has several lists: {listing(chosen)}. Save only the one with the texts.")
        document = document[chosen[0]] if chosen else document
    items = document if isinstance(document, list) else [document]
    return _table(source, "json", lambda: (_row(number, item) for number, item in enumerate(items, start=1)))


def read_lines(source: Source, _: ReadOptions) -> Table:
    def rows() -> Iterator[Row]:
        numbered = enumerate(source.lines(), start=1)
        return (Row(number, {"text": line.rstrip("\r\n")}) for number, line in numbered if line.strip())

    return _table(source, "lines", rows)
