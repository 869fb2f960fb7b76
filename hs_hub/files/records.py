"""Formats whose rows name their own fields, or have none: JSON Lines, JSON and plain lines."""

import json
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from ..errors import InputError
from .platforms import X_ARCHIVE, posts_in
from .source import Source
from .table import MAX_JSON_CHARACTERS, TEXT_NAMES, WHOLE_TEXT, ReadOptions, Row, Table, find_column, listing

USUAL_LISTS = ("data", "statuses", "tweets", "results")


def _parse(source: Source, text: str, first_line: int, remedy: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{source.name}, line {line}: not valid JSON ({getattr(error, 'msg', error)}). {remedy}"
        ) from error


def _rows(line: int, value: Any, raw: str | None = None) -> list[Row]:
    if (posts := posts_in(value)) is None:
        return [Row(line, value, raw) if isinstance(value, dict) else Row(line, {"text": value})]
    if raw and len(posts) == 1 and posts[0].keys() == {*value, WHOLE_TEXT}:
        return [
            Row(line, posts[0], f'{raw[:-1]}, "{WHOLE_TEXT}": {json.dumps(posts[0][WHOLE_TEXT], ensure_ascii=False)}}}')
        ]
    return [Row(line, post) for post in posts]


def _table(source: Source, kind: str, rows: Callable[[], Iterator[Row]]) -> Table:
    if source.path is None or (source.once and kind == "jsonl"):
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
                yield from _rows(number, value, raw)

    return _table(source, "jsonl", rows)


def _items(source: Source, document: Any) -> list[Any]:
    """The rows of a document: those of a platform or of its one list, or itself."""
    if (posts := posts_in(document)) is not None or not isinstance(document, dict):
        return posts if posts is not None else document if isinstance(document, list) else [document]
    lists = [key for key, value in document.items() if isinstance(value, list) and value]
    chosen = [key for key in USUAL_LISTS if key in lists][:1]
    if not chosen and "text" not in document:
        # A list of strings beside other fields may be a post's tags.
        alone = len(document) == 1
        chosen = [key for key in lists if alone or isinstance(document[key][0], dict) or find_column([key], TEXT_NAMES)]
    if len(chosen) > 1:
        raise InputError(f"{source.name} has several lists: {listing(chosen)}. Save only the one with the texts.")
    return list(document[chosen[0]]) if chosen else [document]


def read_json(source: Source, _: ReadOptions) -> Table:
    lines, size = [], 0
    for line in source.lines(MAX_JSON_CHARACTERS):
        lines.append(line)
        if (size := size + len(line)) > MAX_JSON_CHARACTERS:
            raise InputError(f"{source.name} has over {MAX_JSON_CHARACTERS:,} characters. Save it as JSON Lines.")
    text = "".join(lines)
    text = text[found.end() :] if (found := X_ARCHIVE.match(text)) else text
    items = _items(source, _parse(source, text, 1, "Mend it, or use --format jsonl for one object a line."))
    return _table(source, "json", lambda: (row for number, item in enumerate(items, 1) for row in _rows(number, item)))


def read_lines(source: Source, _: ReadOptions) -> Table:
    def rows() -> Iterator[Row]:
        numbered = enumerate(source.lines(), start=1)
        return (Row(number, {"text": line.rstrip("\r\n")}) for number, line in numbered if line.strip())

    return _table(source, "lines", rows)
