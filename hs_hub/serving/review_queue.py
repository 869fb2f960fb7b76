"""A scored file as a work queue: its comments in the order in which to read them, and what was decided."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..errors import InputError
from ..files.decisions import Decisions
from ..files.labels import ID_NAMES
from ..files.scored import score_columns, score_name
from ..files.seen import short_hashes
from ..files.table import Record, Row, Table, find_column, is_blank
from ..files.text_column import row_text
from ..files.writers import as_text, unescaped
from ..members.configuration import LABELS
from ..members.outputs import TARGETS

MOST_ROWS = 1_000_000
PAGE_ROWS = 30
# What the model made of a comment, most urgent first.
KINDS = ("flagged", "doubtful", "unscored", "passed")
# Without the column `review`, a passed comment is doubtful from this probability up.
DOUBTFUL_FROM = 0.3
LONGEST_CELL_SHOWN = 300


@dataclass(slots=True)
class Comment:
    row: int
    text: str
    model_label: str
    probability: float | None
    is_doubtful: bool
    record: Record
    key: str = ""

    @property
    def kind(self) -> str:
        if self.model_label not in LABELS:
            return "unscored"
        return "flagged" if self.model_label == "hate" else "doubtful" if self.is_doubtful else "passed"


def _probability(cell: Any) -> float | None:
    if is_blank(cell):
        return None
    if not 0 <= (value := float(str(cell).replace(",", "."))) <= 1:
        raise ValueError(f"{value} is no probability")
    return value


class ReviewQueue:
    """Comments are named by their place in the order, which decisions don't change."""

    def __init__(self, table: Table) -> None:
        if (table.count or 0) > MOST_ROWS:
            raise InputError(f"{table.name} has {table.count:,} rows; a queue holds {MOST_ROWS:,}. Split the file.")
        self.table, self._columns = table, score_columns(table)
        hidden = {table.text_column, *self._columns.values()}
        self._shown = [column for column in table.columns if column not in hidden]
        self._id_column = find_column(table.columns, ID_NAMES)
        comments = [self._comment(number, row) for number, row in enumerate(table.rows(), start=1)]
        # By row and text, so that one decisions file can serve several scored files.
        for comment, key in zip(comments, short_hashes(f"{one.row}:{one.text}" for one in comments), strict=True):
            comment.key = f"k{int(key) % 2**64:016x}"
        self.comments = sorted(comments, key=lambda one: (KINDS.index(one.kind), -(one.probability or 0)))
        self._searched = ["\n".join([one.text, *self._cells(one).values()]).casefold() for one in self.comments]
        self._kinds = Counter(one.kind for one in comments)

    def _score(self, record: Record, name: str) -> Any:
        return record.get(self._columns.get(name, ""))

    def _comment(self, number: int, row: Row) -> Comment:
        try:
            probability = _probability(self._score(row.record, "hate_probability"))
            _probability(self._score(row.record, "toxicity_probability"))
        except ValueError as error:
            raise InputError(f"{self.table.where(row)}: a score is damaged ({error}). Score the file again.") from error
        label, text = score_name(self._score(row.record, "hate_label")), as_text(row_text(self.table, row))
        if "review" in self._columns:
            is_doubtful = score_name(self._score(row.record, "review")) in ("true", "vero", "1")
        else:
            is_doubtful = probability is not None and DOUBTFUL_FROM <= probability <= 1 - DOUBTFUL_FROM
        return Comment(number, self._unescaped(text), label, probability, is_doubtful, row.record)

    def _unescaped(self, text: str) -> str:
        return unescaped(text) if self.table.format in ("csv", "tsv") else text

    def _cells(self, comment: Comment) -> dict[str, str]:
        cells = ((name, comment.record.get(name)) for name in self._shown)
        return {name: self._unescaped(as_text(cell)) for name, cell in cells if not is_blank(cell)}

    def describe(self, place: int, decisions: Decisions) -> dict[str, Any]:
        comment = self.comments[place]
        target, words = (self._score(comment.record, name) for name in ("hate_target", "top_words"))
        return {
            "place": place,
            "key": comment.key,
            "row": comment.row,
            "text": comment.text,
            "kind": comment.kind,
            "doubtful": comment.is_doubtful,
            "probability": comment.probability,
            "toxicity": _probability(self._score(comment.record, "toxicity_probability")),
            "target": target if target in TARGETS else None,
            "words": self._unescaped(as_text(words)).split() or None,
            "columns": [
                [name, cell if len(cell) <= LONGEST_CELL_SHOWN else f"{cell[:LONGEST_CELL_SHOWN]}…"]
                for name, cell in self._cells(comment).items()
            ],
            "decision": decisions.records.get(comment.key, {}).get("label") or None,
        }

    def find(self, decisions: Decisions, show: str, search: str, target: str, after: int) -> list[int]:
        """The places of the next page of comments. `show` is `open`, `decided`, `all` or, for open ones, a kind."""
        words = search.casefold().split()

        def is_wanted(place: int) -> bool:
            comment = self.comments[place]
            return (
                (show == "all" or (comment.key in decisions.records) == (show == "decided"))
                and (show not in KINDS or (comment.is_doubtful if show == "doubtful" else comment.kind == show))
                and (not target or self._score(comment.record, "hate_target") == target)
                and all(word in self._searched[place] for word in words)
            )

        return list(islice(filter(is_wanted, range(after + 1, len(self.comments))), PAGE_ROWS))

    def progress(self, decisions: Decisions) -> dict[str, Any]:
        decided = Counter(one.kind for one in self.comments if one.key in decisions.records)
        return {
            "rows": len(self.comments),
            "decided": decided.total(),
            "open": {kind: self._kinds[kind] - decided[kind] for kind in KINDS},
            "has_targets": "hate_target" in self._columns,
        }

    def decide(self, place: int, label: str | None, decisions: Decisions) -> None:
        comment = self.comments[place]
        record = {
            "row": comment.row,
            "id": as_text(comment.record.get(self._id_column or "")),
            "text": comment.text,
            "label": label,
            "model_label": comment.model_label,
        }
        decisions.set(comment.key, record if label else None)
