"""CSV and TSV as spreadsheets save them, and the official files with their bare quotes."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from ..errors import InputError
from .source import Source
from .table import HEADER_ROWS, MAX_ROW_CHARACTERS, ReadOptions, Row, Table, find_header, name_columns, no_text_column

DELIMITERS = ",;\t|"
NO_DELIMITER = "\udc1f"
OFFICIAL_COLUMNS = ("id", "text", "hs", "stereotype")
# The csv module ends a row at a bare carriage return. No decoded text holds this stand-in.
HIDDEN_RETURN = "\udc0d"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    first_line: int  # of the rows under the header
    literal_quotes: bool = False


def _hide_returns(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        text = line.rstrip("\r\n")
        yield text.replace("\r", HIDDEN_RETURN) + line[len(text) :] if "\r" in text else line


def _top_rows(source: Source, delimiter: str) -> list[tuple[list[str], int]]:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    reader = csv.reader(_hide_returns(io.StringIO(source.head, newline=source.newline)), delimiter=delimiter)
    return [(cells, reader.line_num) for cells in islice(reader, HEADER_ROWS)]


def _is_official(cells: list[str]) -> bool:
    return len(cells) in (2, 4) and cells[0].isdigit() and all(cell.strip() in ("0", "1", "") for cell in cells[2:])


def is_table(source: Source) -> bool:
    """Whether its first lines all have the same number of fields. Sentences have a space after their commas."""
    for delimiter in DELIMITERS:
        rows = [cells for cells, _ in _top_rows(source, delimiter) if cells]
        is_even = len(rows) > 1 and len(rows[0]) > 1 and len(set(map(len, rows))) == 1
        if is_even and (delimiter == "\t" or not any(cell.startswith(" ") for row in rows for cell in row)):
            return True
    return False


def find_layout(source: Source, options: ReadOptions, delimiters: str = DELIMITERS) -> Layout | None:
    """The delimiter under which the top of the file has a header, or the official files' shape."""
    top = [line.split("\t") for line in source.head.split(source.newline)[:HEADER_ROWS] if line.strip()]
    if top and all(map(_is_official, top)):
        return Layout("\t", list(OFFICIAL_COLUMNS[: len(top[0])]), first_line=1, literal_quotes=True)
    layouts = []
    for delimiter in options.delimiter or delimiters:
        rows = _top_rows(source, delimiter)
        if (number := find_header([cells for cells, _ in rows], options)) is not None:
            layouts.append(Layout(delimiter, rows[number][0], rows[number][1] + 1))
    best = max(layouts, key=lambda layout: (len(layout.header), -layout.first_line), default=None)
    if best and len(best.header) == 1 and not options.delimiter:
        return replace(best, delimiter=NO_DELIMITER)
    return best


def _rows(source: Source, layout: Layout, doubt_quotes: bool = False) -> Iterator[Row]:
    columns = list(name_columns(layout.header))
    lines = _hide_returns(islice(source.lines(), layout.first_line - 1, None))
    quoting = csv.QUOTE_NONE if layout.literal_quotes else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=layout.delimiter, quoting=quoting, strict=True)  # type: ignore[arg-type]
    line = layout.first_line
    try:
        for cells in reader:
            if len(cells) > len(columns) and any(cell.strip() for cell in cells[len(columns) :]):
                raise InputError(
                    f"{source.name}, line {line}: {len(cells)} fields under a header of {len(columns)}. Put quotes "
                    f"around texts that contain {layout.delimiter!r}, or name the right one with --delimiter."
                )
            if doubt_quotes and any("\n" in cell and "\t" in cell for cell in cells):
                raise InputError(
                    f"{source.name}, line {line}: a quote here takes in the rows below it. "
                    "Use --quotes literal if quotes are part of the texts, and otherwise --quotes csv."
                )
            if (whole := "".join(cells)).strip():
                if HIDDEN_RETURN in whole:
                    cells = [cell.replace(HIDDEN_RETURN, "\r") for cell in cells]
                cells += [""] * (len(columns) - len(cells))
                yield Row(line, dict(zip(columns, cells, strict=False)))
            line = layout.first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{source.name}, line {line}: a quote opens a field and does not close it ({error}). "
            "Mend that line, or use --quotes literal if quotes are part of the texts."
        ) from error


def _count(source: Source, layout: Layout) -> int:
    return sum(1 for _ in _rows(source, layout))


def _settle_quotes(source: Source, layout: Layout) -> Layout:
    """Tab-separated files often quote nothing: each line is then a whole row, which reading quotes would break."""
    lines = islice(source.lines(), layout.first_line - 1, None)
    if not all(line.count("\t") == len(layout.header) - 1 for line in lines if line.strip()):
        return layout
    literal = replace(layout, literal_quotes=True)
    with suppress(InputError):
        if _count(source, layout) == _count(source, literal):
            return layout
    return literal


def read_delimited(source: Source, options: ReadOptions, layout: Layout | None = None) -> Table:
    layout = layout or find_layout(source, options)
    if layout is None:
        delimiter = options.delimiter or max(DELIMITERS, key=source.head.partition(source.newline)[0].count)
        raise no_text_column(source.name, next((cells for cells, _ in _top_rows(source, delimiter)), []), options)
    if options.quotes:
        layout = replace(layout, literal_quotes=options.quotes == "literal")
    elif layout.delimiter == "\t" and source.path and not layout.literal_quotes:
        layout = _settle_quotes(source, layout)
    settled, columns = layout, name_columns(layout.header)
    # A pipe can't be read twice to settle its quotes.
    doubt_quotes = layout.delimiter == "\t" and not (source.path or options.quotes)
    return Table(
        source.name,
        "tsv" if layout.delimiter == "\t" else "csv",
        list(columns),
        lambda: _rows(source, settled, doubt_quotes),
        count=None if source.once else _count(source, layout),
        delimiter="," if layout.delimiter == NO_DELIMITER else layout.delimiter,
        headers=columns,
        from_spreadsheet=source.is_marked_or_legacy,
    )
