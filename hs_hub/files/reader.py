"""The one reader behind `score`, `evaluate`, `calibrate` and `train`."""

import json
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from ..errors import InputError
from .binary import read_parquet, read_workbook
from .delimited import DELIMITERS, find_layout, read_delimited
from .records import read_json, read_json_lines, read_lines
from .source import Source
from .table import (
    TEXT_NAMES,
    ReadOptions,
    Record,
    Row,
    Table,
    empty_file,
    find_column,
    is_blank,
    lookup,
    no_text_column,
)

SUFFIXES = {
    **{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"},
    **{".parquet": "parquet", ".xlsx": "xlsx", ".xlsm": "xlsx"},
}
FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx", "lines")
BINARY_READERS = {"parquet": read_parquet, "xlsx": read_workbook}
TEXT_READERS: dict[str, Any] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "jsonl": read_json_lines,
    "json": read_json,
    "lines": read_lines,
}
# Where the Twitter API keeps the whole of a text that it cuts off, best first.
WHOLE_TWEET = ("note_tweet.text", "extended_tweet.full_text", "full_text")


def format_of(name: str) -> str | None:
    return SUFFIXES.get(PurePath(name.lower().removesuffix(".gz")).suffix)


def _starts_with_json_line(source: Source) -> bool:
    first, _, rest = source.head.lstrip().partition("\n")
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(first), dict) and (bool(rest.strip()) or source.path is None)
    return False


def _read_text(source: Source, kind: str | None, options: ReadOptions) -> Table:
    if source.path and not source.head.strip():
        raise empty_file(source.name)
    if not options.format and kind in (None, "json") and _starts_with_json_line(source):
        kind = "jsonl"
    elif not options.format and kind == "jsonl" and source.head.lstrip().startswith("["):
        kind = "json"
    if kind is None:
        # Sentences have commas too, so a name-less file is a table only if its very first line is a header.
        layout = find_layout(source, options, "\t" if source.name.lower().endswith(".txt") else DELIMITERS)
        if layout and layout.first_line <= 2 and (len(layout.header) > 1 or options.text_column):
            return read_delimited(source, options, layout)
        kind = "json" if source.head.lstrip()[:2] in ("[{", '["', "[\n", "[\r", "{\n", "{\r", '{"') else "lines"
    return TEXT_READERS[kind](source, options)


def choose_text_column(table: Table, options: ReadOptions) -> Table:
    if options.text_column:
        table.text_column = table.column(options.text_column, "--text-column")
    elif not table.columns and not table.count:
        table.columns, table.text_column = ["text"], "text"
    else:
        nested = [f"{column}.text" for column in ("data", "tweet") if column in table.columns and table.count]
        first = next(table.rows()).record if nested else {}
        table.text_column = next(
            (path for path in nested if isinstance(first.get(path.partition(".")[0]), dict)),
            find_column(table.columns, TEXT_NAMES),
        )
        if table.text_column is None:
            raise no_text_column(table.name, table.columns, options)
    return table


def read_table(path: str | Path, options: ReadOptions | None = None, name: str | None = None) -> Table:
    """Open a file, or standard input for `-`. Whatever is wrong with a file's shape is raised here."""
    options = options or ReadOptions()
    file = None if str(path) == "-" else Path(path)
    name = name or (str(path) if file else "standard input")
    if file and not file.is_file():
        raise InputError(f"{name} is {'a folder, not a file' if file.is_dir() else 'not there'}. Check the path.")
    if PurePath(name).suffix.lower() in (".xls", ".ods", ".zip") and not options.format:
        raise InputError(f"{name} is in a format that can't be read. Save it as XLSX or CSV.")
    kind = options.format or format_of(name)
    if kind not in BINARY_READERS:
        return choose_text_column(_read_text(Source(file, name, options.encoding), kind, options), options)
    if file is None:
        raise InputError(f"{kind} can't be read from a pipe. Give the file's name.")
    return choose_text_column(BINARY_READERS[kind](file, name, options), options)


def row_text(table: Table, row: Row) -> Any:
    """As CSV would give it: a comment such as 100 may be stored as a number, and in a workbook 1/2 as a date."""
    text = text_of(row.record, str(table.text_column))
    if table.format == "xlsx":
        return "" if text is None else str(text)
    return str(text) if isinstance(text, int | float) and not isinstance(text, bool) and text == text else text


def text_of(record: Record, column: str) -> Any:
    """A row's text. Tweets from the Twitter API are read whole, and a retweet as its original."""
    parent, _, field = ("", "", column) if column in record else column.rpartition(".")
    if field not in ("text", "full_text"):
        return lookup(record, column)
    tweet = lookup(record, parent) if parent else record
    if not isinstance(tweet, dict):
        return None
    if any(key.startswith(("retweeted_status", "note_tweet", "extended_tweet", "referenced_tweets")) for key in tweet):
        for source in (*_retweeted(tweet), tweet):
            for path in (*WHOLE_TWEET, "text"):
                if not is_blank(text := lookup(source, path)):
                    return text
    return tweet.get("text") if is_blank(tweet.get(field)) else tweet[field]


def _retweeted(tweet: Record) -> list[Any]:
    """The original of a retweet: nested as API 1.1 and twarc give it, or flattened into dotted columns."""
    prefix = "retweeted_status."
    flattened = {key.removeprefix(prefix): value for key, value in tweet.items() if key.startswith(prefix)}
    references = tweet.get("referenced_tweets")
    listed = [one for one in references if lookup(one, "type") == "retweeted"] if isinstance(references, list) else []
    return [tweet.get("retweeted_status"), flattened, *listed]
