"""What every format is read into, and how its columns are found."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import InputError

# The field that posts from a platform's export get.
WHOLE_TEXT = "whole_text"
# In order of preference. HateCheck calls its texts `test_case`.
TEXT_NAMES = (
    WHOLE_TEXT,
    *("full_text", "text", "testo", "tweet", "tweet_text", "commento", "comment", "comment_text", "test_case"),
    *("messaggio", "message", "post", "contenuto", "content", "body", "frase", "sentence"),
    *("texts", "testi", "tweets", "commenti", "comments"),
)
HEADER_ROWS = 20
MAX_ROW_CHARACTERS = 10_000_000
MAX_JSON_CHARACTERS = 200_000_000

Record = dict[str, Any]


@dataclass(frozen=True)
class ReadOptions:
    """What settles a file that is ambiguous; each field is a command-line option."""

    text_column: str | None = None
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: str | None = None
    sheet: str | None = None


class Row(NamedTuple):
    line: int
    record: Record
    raw: str | None = None  # a JSON line as it came, so that it can go out unchanged


@dataclass
class Table:
    """A source of rows. A file has been checked to its end and can be read again; a pipe is read once."""

    name: str
    format: str
    columns: list[str]
    rows: Callable[[], Iterator[Row]]
    count: int | None = None
    text_column: str | None = None
    delimiter: str = ","
    headers: dict[str, str] = field(default_factory=dict)  # as written, for columns without a name of their own
    from_spreadsheet: bool = False
    schema: Any = None  # a Parquet file's
    source: Any = None  # a text format's

    @property
    def reading(self) -> str:
        """How it was read, for the user to see."""
        encoding = [self.source.encoding or "utf-8"] if self.source else []
        return ", ".join([self.format, *encoding, f"texts in {self.text_column!r}"])

    def where(self, row: Row) -> str:
        return f"{self.name}, {'row' if self.format in ('json', 'parquet', 'xlsx', 'hub') else 'line'} {row.line}"

    def column(self, name: str, option: str) -> str:
        """The column, or dotted path, that the user named."""
        found = find_column(self.columns, [name])
        if found is None and name.partition(".")[0] not in self.columns:
            raise InputError(f"{self.name} has no column {name!r}; found {listing(self.columns)}. Correct {option}.")
        return found or name


def plain_name(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def listing(names: Iterable[object]) -> str:
    return ", ".join([f"{name!r:.40}" for name in names][:12]) or "nothing"


def find_column(columns: Sequence[str], names: Iterable[str]) -> str | None:
    """The column with the first of `names`, whatever its case and spacing."""
    for name in names:
        matches = [name] if name in columns else [found for found in columns if plain_name(found) == plain_name(name)]
        if matches:
            return matches[0]
    return None


def no_text_column(name: str, columns: Iterable[object], options: ReadOptions) -> InputError:
    wanted = f"column {options.text_column!r}" if options.text_column else "text column"
    return InputError(
        f"{name} has no {wanted}; found {listing(columns)}. "
        "Name it with --text-column, or use --format lines for one text a line and no header."
    )


def empty_file(name: str) -> InputError:
    return InputError(f"{name} is empty. Give a file with a header and at least one text.")


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def find_header(rows: Sequence[Sequence[Any]], options: ReadOptions) -> int | None:
    """Which of the first rows names a text column; those above it are a title."""
    names = {plain_name(name) for name in ([options.text_column] if options.text_column else TEXT_NAMES)}
    candidates, fullest = {}, 0
    for number, row in enumerate(rows):
        filled = sum(not is_blank(cell) for cell in row)
        # Under a row that is as full, with no empty one between, "post" or "text" is a value.
        if any(plain_name(cell) in names for cell in row) and (options.text_column or filled > fullest):
            candidates[number] = filled
        fullest = max(fullest, filled) if filled else 0
    # A title can be just "Commenti", but it has one cell.
    return next(iter([number for number, filled in candidates.items() if filled > 1] or candidates), None)


def name_columns(header: Sequence[Any]) -> dict[str, str]:
    """A distinct key for each column, with its header as written."""
    columns: dict[str, str] = {}
    for number, cell in enumerate(header, start=1):
        written = "" if cell is None else str(cell)
        columns[written if written and written not in columns else f"{written} (column {number})".strip()] = written
    return columns


def lookup(record: Any, path: str) -> Any:
    """A record's value under a name or a dotted path."""
    if isinstance(record, dict) and path in record:
        return record[path]
    step, _, rest = path.partition(".")
    if isinstance(record, list) and step.isdigit() and int(step) < len(record):
        return lookup(record[int(step)], rest) if rest else record[int(step)]
    return lookup(record[step], rest) if rest and isinstance(record, dict) and step in record else None
