"""Which column holds the texts, and what a row's text is."""

import re
from itertools import chain, islice
from typing import Any

from ..errors import InputError
from .platforms import TWEET_PARTS, whole_tweet
from .table import TEXT_NAMES, ReadOptions, Record, Row, Table, is_blank, listing, lookup, no_text_column, plain_name

VALUES_TRIED = 200
FEWEST_TEXT_SHARE = 0.2
# A column with so few different words in so many rows holds categories.
MOST_CATEGORIES, FEWEST_CATEGORISED = 5, 20
# Numbers, dates, codes, addresses and their like: nothing with a word in it.
NO_TEXT = re.compile(
    r"[\d\s.,:;/+%-]*(?:k|m|mila|[ap]m|utc)?|\d{4}-\d\d-\d\d[T ].{0,25}|(?:https?://|@)\S+|[\w-]*\d[\w-]*"
    r"|true|false|n/?a|null|none",
    re.IGNORECASE | re.ASCII,
)


def text_of(record: Record, column: str) -> Any:
    """A row's text. Tweets from the Twitter API are read whole, and a retweet as its original."""
    parent, _, field = ("", "", column) if column in record else column.rpartition(".")
    if field not in ("text", "full_text"):
        return lookup(record, column)
    tweet = lookup(record, parent) if parent else record
    if not isinstance(tweet, dict):
        return None
    if any(key.startswith(TWEET_PARTS) for key in tweet):
        return whole_tweet(tweet)
    return tweet.get("text") if is_blank(tweet.get(field)) else tweet[field]


def row_text(table: Table, row: Row) -> Any:
    """As CSV would give it: a comment such as 100 may be stored as a number, and in a workbook 1/2 as a date."""
    text = text_of(row.record, str(table.text_column))
    if table.format == "xlsx":
        return "" if text is None else str(text)
    return str(text) if isinstance(text, int | float) and not isinstance(text, bool) and text == text else text


def _is_plainly_named(column: str) -> bool:
    """Unlike `post` or `comments`, which also head types and counts."""
    return bool(re.search("te[xs]t", column, re.IGNORECASE))


def _are_texts(column: str, values: list[Any]) -> bool:
    texts = [value for value in values if isinstance(value, str) and not NO_TEXT.fullmatch(value.strip())]
    if len(texts) < FEWEST_TEXT_SHARE * len(values):
        return False
    few_words = len(set(texts)) <= MOST_CATEGORIES and not any(" " in text.strip() for text in texts)
    return _is_plainly_named(column) or len(texts) < FEWEST_CATEGORISED or not few_words


def _values(table: Table, column: str) -> list[Any]:
    """The first that aren't blank. A pipe shows its first row alone, which can't outweigh a plain name."""
    rows = table.rows()
    if table.count is None:
        if _is_plainly_named(column):
            return []
        rest, first = rows, list(islice(rows, 1))
        table.rows, rows = lambda: chain(first, rest), iter(first)
    texts = (text_of(row.record, column) for row in rows)
    return list(islice((text for text in texts if not is_blank(text)), VALUES_TRIED))


def _candidates(table: Table) -> list[str]:
    nested = [column for column in ("data", "tweet") if column in table.columns and table.count]
    first = next(table.rows()).record if nested else {}
    named = [column for name in TEXT_NAMES for column in table.columns if plain_name(column) == name]
    tweets = [column for column in nested if isinstance(first.get(column), dict)]
    return [*(f"{column}.{field}" for column in tweets for field in ("text", "full_text")), *named]


def _find(table: Table, options: ReadOptions) -> str:
    blank, refused = [], []
    for column in _candidates(table):
        if not (values := _values(table, column)):
            if table.count is None:
                return column
            blank.append(column)
        elif _are_texts(column, values):
            return column
        else:
            refused.append(f"{column!r} holds {listing(values[:3])}")
    if refused:
        raise InputError(
            f"{table.name} has no clear text column: {refused[0]}. "
            f"Name it with --text-column; the columns are {listing(table.columns)}."
        )
    if not blank:
        raise no_text_column(table.name, table.columns, options)
    return blank[0]


def choose_text_column(table: Table, options: ReadOptions) -> Table:
    """Set the column that was named, or else the first whose name and values both say text."""
    if options.text_column:
        table.text_column = table.column(options.text_column, "--text-column")
    elif table.format == "lines" or not (table.columns or table.count):
        table.columns, table.text_column = ["text"], "text"
    else:
        table.text_column = _find(table, options)
    return table
