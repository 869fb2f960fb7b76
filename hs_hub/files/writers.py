"""Write rows with their results, leaving the input's values as they were."""

import csv
import datetime
import gzip
import io
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from ..errors import HsHubError, InputError
from .table import Row, Table

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CELL = 32_767
EXCEL_DIGITS = 15
PARQUET_GROUP = 10_000
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NEGATIVE_NUMBER = re.compile(r"-\d+(?:[.,]\d+)*(?:[eE][+-]?\d+)?")
ARROW_TYPES = {str: pyarrow.string(), float: pyarrow.float64(), bool: pyarrow.bool_(), int: pyarrow.int64()}

Write = Callable[[list[Row], list[list[Any]]], None]


@dataclass(frozen=True)
class Output:
    """A table with columns added, and the format to write it in."""

    table: Table
    added: dict[str, type]
    format: str
    compressed: bool = False

    @property
    def header(self) -> list[str]:
        return [*(self.table.headers.get(column, column) for column in self.table.columns), *self.added]

    def cells(self, row: Row) -> list[Any]:
        if self.table.count is None and (extra := row.record.keys() - set(self.table.columns)):
            raise InputError(f"{self.table.where(row)} has a new field {min(extra)!r}. Write piped JSON as JSON Lines.")
        return [row.record.get(column) for column in self.table.columns]

    def check(self) -> None:
        """Refuse, before any scoring, what the format can't hold."""
        table = self.table
        if self.format in ("xlsx", "parquet") and (table.count is None or self.compressed):
            raise InputError(f"{self.format} is written from a file, and is not gzipped. Choose CSV or JSON Lines.")
        if self.format != "xlsx":
            return
        if (table.count or 0) >= EXCEL_ROWS or len(self.header) > EXCEL_COLUMNS:
            raise InputError(
                f"Excel holds {EXCEL_ROWS - 1:,} rows and {EXCEL_COLUMNS:,} columns; {table.name} has {table.count:,} "
                f"and {len(table.columns):,}. Write CSV or Parquet."
            )
        for row in table.rows():
            if any(len(as_text(cell)) > EXCEL_CELL for cell in row.record.values()):
                raise InputError(
                    f"{table.where(row)}: an Excel cell holds {EXCEL_CELL:,} characters. Write CSV or Parquet."
                )


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def as_text(value: Any) -> str:
    return "" if value is None else _as_json(value) if isinstance(value, dict | list | bool) else str(value)


def escaped(cell: str, is_text: bool) -> str:
    """With an apostrophe in front, where a spreadsheet would otherwise run it as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) and (is_text or not NEGATIVE_NUMBER.fullmatch(cell)) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell.startswith(FORMULA_STARTS, 1) else cell


@contextmanager
def _text_stream(output: Output, file: IO[bytes]) -> Iterator[IO[str]]:
    stream: Any = gzip.GzipFile("", "wb", 6, file, mtime=0) if output.compressed else file
    # Half an emoji has no UTF-8 form; its escape is also what JSON calls it.
    text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
    try:
        yield text
    finally:
        text.detach()
        if output.compressed:
            stream.close()


@contextmanager
def _delimited(output: Output, file: IO[bytes]) -> Iterator[Write]:
    table = output.table
    delimiter = "\t" if output.format == "tsv" else table.delimiter if table.format == "csv" else ","
    text_position = table.columns.index(table.text_column) if table.text_column in table.columns else -1

    def field(value: Any, is_text: bool) -> str:
        if isinstance(value, float) and delimiter == ";":
            return str(value).replace(".", ",")
        return escaped(as_text(value), is_text)

    def write(rows: list[Row], results: list[list[Any]]) -> None:
        for row, result in zip(rows, results, strict=True):
            writer.writerow(
                [field(cell, position == text_position) for position, cell in enumerate(output.cells(row) + result)]
            )
        text.flush()

    with _text_stream(output, file) as text:
        if delimiter == ";" or table.from_spreadsheet:
            text.write("\ufeff")  # without it, Excel reads UTF-8 as Windows-1252
        writer = csv.writer(text, delimiter=delimiter)
        writer.writerow([field(name, True) for name in output.header])
        yield write


@contextmanager
def _json(output: Output, file: IO[bytes]) -> Iterator[Write]:
    as_lines, separator = output.format == "jsonl", ""

    def write(rows: list[Row], results: list[list[Any]]) -> None:
        nonlocal separator
        for row, result in zip(rows, results, strict=True):
            added = dict(zip(output.added, result, strict=True))
            if clash := added.keys() & row.record.keys():
                raise InputError(f"{output.table.where(row)} already has {min(clash)!r}. Rename ours with --prefix.")
            line = f"{row.raw[:-1]}, {_as_json(added)[1:]}" if row.raw and row.record else _as_json(row.record | added)
            text.write(f"{line}\n" if as_lines else f"{separator}\n{line}")
            separator = ","
        text.flush()

    with _text_stream(output, file) as text:
        text.write("" if as_lines else "[")
        yield write
        text.write("" if as_lines else "\n]\n")


def _parquet_fields(table: Table) -> list[Any]:
    """The input's own types; elsewhere a column's type if all its values have it, and otherwise text."""
    if table.schema is not None:
        return list(table.schema)
    kinds: dict[str, set[type]] = {column: set() for column in table.columns}
    for row in table.rows() if table.format in ("json", "jsonl", "xlsx") else ():
        for column, value in row.record.items():
            if value is not None:
                kinds[column].add(str if isinstance(value, int) and not -(2**63) <= value < 2**63 else type(value))
    only = {column: found.pop() if len(found) == 1 else str for column, found in kinds.items()}
    return [pyarrow.field(column, ARROW_TYPES.get(kind, pyarrow.string())) for column, kind in only.items()]


@contextmanager
def _parquet(output: Output, file: IO[bytes]) -> Iterator[Write]:
    added = [pyarrow.field(name, ARROW_TYPES[kind]) for name, kind in output.added.items()]
    schema = pyarrow.schema(_parquet_fields(output.table) + added)
    waiting: list[list[Any]] = []

    def array(values: tuple[Any, ...], kind: Any) -> Any:
        if kind == pyarrow.string():
            values = tuple(
                None if value is None else as_text(value).encode(errors="backslashreplace") for value in values
            )
        return pyarrow.array(values, kind)

    def flush() -> None:
        if waiting:
            columns = [
                array(values, kind) for values, kind in zip(zip(*waiting, strict=True), schema.types, strict=True)
            ]
            writer.write_batch(pyarrow.record_batch(columns, schema=schema))
            waiting.clear()

    def write(rows: list[Row], results: list[list[Any]]) -> None:
        waiting.extend(output.cells(row) + result for row, result in zip(rows, results, strict=True))
        if len(waiting) >= PARQUET_GROUP:
            flush()

    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        yield write
        flush()


@contextmanager
def _workbook(output: Output, file: IO[bytes]) -> Iterator[Write]:
    import xlsxwriter

    def write_row(cells: list[Any]) -> None:
        number = next(numbers)
        for column, value in enumerate(cells):
            exact = isinstance(value, int) and abs(value) < 10**EXCEL_DIGITS
            dated = isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None and value.year >= 1900
            if exact or dated or (isinstance(value, float) and math.isfinite(value)):
                sheet.write(number, column, value)
            elif text := as_text(value).encode(errors="backslashreplace").decode():
                if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would pass this on as XML
                    sheet.write_rich_string(number, column, text[0], text[1], text[2:])
                else:
                    sheet.write_string(number, column, text, text_cell)

    def write(rows: list[Row], results: list[list[Any]]) -> None:
        for row, result in zip(rows, results, strict=True):
            write_row(output.cells(row) + result)

    with TemporaryDirectory(ignore_cleanup_errors=True) as rows_folder:
        settings = {"constant_memory": True, "tmpdir": rows_folder, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
        book = xlsxwriter.Workbook(file, settings)
        sheet, text_cell, numbers = book.add_worksheet(), book.add_format({"num_format": "@"}), itertools.count()
        write_row(output.header)
        yield write
        try:
            book.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise HsHubError(f"Can't write the workbook ({error}). Make room, or write CSV.") from error


WRITERS = {"csv": _delimited, "tsv": _delimited, "jsonl": _json, "json": _json, "parquet": _parquet, "xlsx": _workbook}
