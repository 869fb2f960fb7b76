"""The one reader behind every command that takes a file."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from ..choices import OUTPUT_FORMATS
from ..errors import InputError
from .binary import read_parquet, read_workbook
from .delimited import DELIMITERS, find_layout, is_table, read_delimited
from .platforms import WHATSAPP_LINE, X_ARCHIVE
from .records import read_json, read_json_lines, read_lines
from .source import COMPRESSIONS, Source
from .table import ReadOptions, Table, empty_file
from .text_column import choose_text_column

SUFFIXES = {
    **{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"},
    **{".parquet": "parquet", ".xlsx": "xlsx", ".xlsm": "xlsx"},
}
BINARY_READERS = {"parquet": read_parquet, "xlsx": read_workbook}
TEXT_READERS: dict[str, Any] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "jsonl": read_json_lines,
    "json": read_json,
    "lines": read_lines,
}
# The endings under which a file may be one text a line. A number or a date is no ending.
LINES_SUFFIX = re.compile(r"|\.(?:txt|text|lines|list|log|dat|[\d_-]+)")
CONTROL_CHARACTERS = re.compile(r"[\0-\x08\x0e-\x1a]")
MARKUP_DOCUMENT = re.compile(r"\s*(?:<\?xml|<!doctype|<html|%PDF-|\{\\rtf)", re.IGNORECASE)


def uncompressed(name: str) -> str:
    """`name` without the ending of its compression."""
    suffix = PurePath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in COMPRESSIONS else name


def format_of(name: str) -> str | None:
    return SUFFIXES.get(PurePath(uncompressed(name).lower()).suffix)


def output_format(path: Path, named: str | None = None) -> str:
    """The format to write `path` in."""
    if path.suffix.lower() in COMPRESSIONS[1:]:
        raise InputError(f"{path} can't be written: of the compressions, only .gz can. Choose another ending.")
    if not (kind := named or format_of(path.name)):
        raise InputError(f"The ending of {path} names no format. Use one of: .{', .'.join(OUTPUT_FORMATS)}.")
    return kind


def _starts_with_json_line(source: Source) -> bool:
    first, _, rest = source.head.lstrip().partition("\n")
    with suppress(ValueError, RecursionError):
        return (bool(rest.strip()) or source.path is None) and isinstance(json.loads(first), dict)
    return False


def _check_lines(source: Source) -> None:
    """Almost anything can be read as one text a line, so what is plainly something else is refused."""
    start, otherwise = source.head[:1000], "If each line is a text, use --format lines."
    if WHATSAPP_LINE.match(start):
        raise InputError(
            f"{source.name} is a WhatsApp chat, whose lines hold dates and senders' names. "
            "Save its messages as a table with a column `text`."
        )
    is_binary = len(CONTROL_CHARACTERS.findall(start)) > len(start) // 50 or MARKUP_DOCUMENT.match(start)
    if is_binary or not LINES_SUFFIX.fullmatch(PurePath(uncompressed(source.name).lower()).suffix):
        raise InputError(f"{source.name} is in no format that can be read. Save it as CSV, XLSX or JSON. {otherwise}")
    if is_table(source):
        raise InputError(f"{source.name} is a table with no text column. Name it with --text-column. {otherwise}")


def _read_text(source: Source, kind: str | None, options: ReadOptions) -> Table:
    if source.path and not source.head.strip():
        raise empty_file(source.name)
    if not options.format and kind in (None, "json") and _starts_with_json_line(source):
        kind = "jsonl"
    elif not options.format and kind == "jsonl" and source.head.lstrip().startswith("["):
        kind = "json"
    if kind is None:
        # Sentences have commas too, so a name-less file is a table only if its very first line is a header.
        layout = find_layout(
            source, options, "\t" if uncompressed(source.name.lower()).endswith(".txt") else DELIMITERS
        )
        if layout and layout.first_line <= 2 and (len(layout.header) > 1 or options.text_column):
            return read_delimited(source, options, layout)
        opens_json = source.head.lstrip()[:2] in ("[{", '["', "[\n", "[\r", "{\n", "{\r", '{"')
        kind = "json" if opens_json or X_ARCHIVE.match(source.head) else "lines"
        if kind == "lines":
            _check_lines(source)
    return TEXT_READERS[kind](source, options)


def read_table(
    path: str | Path, options: ReadOptions | None = None, name: str | None = None, *, once: bool = False
) -> Table:
    """Open a file, or standard input for `-`. Whatever is wrong with a file's shape is raised here.

    With `once`, which saves a pass, a file is read as a pipe is, and its faults are raised as its rows are read.
    """
    options = options or ReadOptions()
    file = None if str(path) == "-" else Path(path)
    name = name or (str(path) if file else "standard input")
    if file and not file.is_file():
        raise InputError(f"{name} is {'a folder, not a file' if file.is_dir() else 'not there'}. Check the path.")
    if PurePath(name).suffix.lower() in (".xls", ".ods", ".zip") and not options.format:
        raise InputError(f"{name} is in a format that can't be read. Save it as XLSX or CSV.")
    kind = options.format or format_of(name)
    if kind not in BINARY_READERS:
        source = Source(file, name, options.encoding, once)
        return choose_text_column(replace(_read_text(source, kind, options), source=source), options)
    if file is None:
        raise InputError(f"{kind} can't be read from a pipe. Give the file's name.")
    return choose_text_column(BINARY_READERS[kind](file, name, options), options)
