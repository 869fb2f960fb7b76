"""Parquet files and Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from ..errors import InputError
from ..members.storage import first_line
from .row_cache import RowCache
from .table import HEADER_ROWS, ReadOptions, Row, Table, find_header, is_blank, listing, name_columns, no_text_column

MAX_UNPACKED_BYTES = 1 << 30
PARQUET_BATCH = 2048


def read_parquet(path: Path, name: str, _: ReadOptions) -> Table:
    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
                yield file
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"Can't read {name} as Parquet ({first_line(error)}). Check it, or --format.") from error

    def rows() -> Iterator[Row]:
        with opened() as file:
            records = (record for batch in file.iter_batches(PARQUET_BATCH) for record in batch.to_pylist())
            yield from (Row(number, record) for number, record in enumerate(records, start=1))

    with opened() as file:
        return Table(name, "parquet", file.schema_arrow.names, rows, file.metadata.num_rows, schema=file.schema_arrow)


@contextmanager
def _workbook(path: Path, name: str) -> Iterator[Any]:
    import openpyxl  # slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{name} unpacks to {unpacked:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}. Save it as CSV."
            )
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):  # about styles, which we don't read
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            with closing(book):
                yield book
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError) as error:
        raise InputError(f"Can't read {name} as a workbook ({first_line(error)}). Save it as XLSX or CSV.") from error


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs write a wrong size, which would hide rows
    for row in sheet.iter_rows(values_only=True):
        yield tuple(unescape(cell) if isinstance(cell, str) else cell for cell in row)


def _choose_sheet(book: Any, name: str, wanted: str | None) -> str:
    sheets = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        if wanted not in sheets:
            raise InputError(f"{name} has no sheet {wanted!r}; found {listing(sheets)}. Correct --sheet.")
        return wanted
    filled = [title for title in sheets if any(not is_blank(cell) for row in _cells(book[title]) for cell in row)]
    if len(filled) > 1:
        raise InputError(f"{name} has several sheets: {listing(filled)}. Choose one with --sheet.")
    return str((filled or sheets)[0])


def _width(cells: tuple[Any, ...]) -> int:
    return next((width for width in range(len(cells), 0, -1) if not is_blank(cells[width - 1])), 0)


def read_workbook(path: Path, name: str, options: ReadOptions) -> Table:
    with _workbook(path, name) as book:
        lines = _cells(book[_choose_sheet(book, name, options.sheet)])
        top = list(islice(lines, HEADER_ROWS))
        header = find_header(top, options)
        if header is None:
            raise no_text_column(name, next(filter(any, top), ()), options)
        body = enumerate(chain(top[header + 1 :], lines), start=header + 2)
        filled = RowCache((number, cells) for number, cells in body if _width(cells))
    width, count = _width(top[header]), 0
    for _, cells in filled:
        width, count = max(width, _width(cells)), count + 1
    columns = name_columns((top[header] + (None,) * width)[:width])

    def rows() -> Iterator[Row]:
        return (Row(number, dict(zip(columns, cells + (None,) * width, strict=False))) for number, cells in filled)

    return Table(name, "xlsx", list(columns), rows, count, headers=columns, from_spreadsheet=True)
