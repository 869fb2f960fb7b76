"""A random sample with true labels, and where its texts stand among the scored rows."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from ..choices import TARGET_COLUMN
from ..errors import InputError
from ..files.labels import ID_NAMES, LabelOptions, read_labelled
from ..files.reader import read_table
from ..files.scored import score_columns, score_name
from ..files.table import ReadOptions, Row, Table, find_column
from ..files.text_column import row_text
from ..files.writers import as_text, unescaped
from ..members.configuration import LABELS
from ..members.outputs import TARGETS
from .grouping import NONE, Grouping, Key

# True negatives, false positives, false negatives and true positives.
Confusion = tuple[int, ...]


def _plain(text: object) -> str:
    """Equal for a text that has been through a spreadsheet."""
    return " ".join(unescaped(as_text(text)).split())


class _Match(NamedTuple):
    outcome: str | None  # as `Summary` counts it
    key: Key | None  # `None` where the group is unknown


def outcome_of(label: str, target: str | None) -> str | None:
    """`None` for a passed text, and for a flagged one its target, or NONE."""
    return (target or NONE) if label == "hate" else None


class LabelledSample:
    """A labelled row takes its verdict and its group from the scored row with its id and text.

    Without such a row it takes those in its own columns, and failing that those of the scored rows with its text.
    """

    def __init__(self, file: str, text_column: str | None, labels: LabelOptions | None = None) -> None:
        try:
            self.table = read_table(file, ReadOptions(text_column=text_column))
        except InputError:
            self.table = read_table(file)
        self.data = read_labelled(self.table, labels, skip_blank=True)
        self.own_outcomes: dict[int, str | None] = {}
        self._own_keys: dict[int, Key] = {}
        self._id_column = find_column(self.table.columns, ID_NAMES)
        self._texts = list(map(_plain, self.data.texts))
        self._by_text: dict[str, _Match | None] = dict.fromkeys(self._texts)
        self._by_id: dict[tuple[str, str], _Match | None] = dict.fromkeys(zip(self.data.ids, self._texts, strict=True))

    def take_own_groups(self, grouping: Grouping, target: int | None) -> None:
        try:
            columns = grouping.find_in(self.table, target)
        except InputError:
            return
        for number, row in enumerate(map(Row, self.data.lines, self.data.records, strict=True)):
            self._own_keys[number] = grouping.key(self.table, columns, row)

    def take_own_verdicts(self) -> None:
        try:
            columns = score_columns(self.table)
        except InputError:
            return
        for number, record in enumerate(self.data.records):
            label, target = (score_name(record.get(columns.get(name, ""))) for name in ("hate_label", TARGET_COLUMN))
            if label in LABELS:
                self.own_outcomes[number] = outcome_of(label, target)

    def notice(self, table: Table, row: Row, key: Key, outcome: str | None) -> None:
        """Be shown a scored row."""
        if (text := _plain(row_text(table, row))) not in self._by_text:
            return
        earlier = self._by_text[text]
        self._by_text[text] = _Match(outcome, key if earlier is None or earlier.key == key else None)
        if self._id_column and (pair := (as_text(row.record.get(self._id_column)), text)) in self._by_id:
            self._by_id[pair] = _Match(outcome, key)

    def _matches(self) -> dict[int, _Match]:
        matches = {}
        for number, pair in enumerate(zip(self.data.ids, self._texts, strict=True)):
            if exact := self._by_id[pair]:
                matches[number] = exact
            elif (alike := self._by_text[pair[1]]) or number in self.own_outcomes:
                outcome, key = alike or (None, None)
                matches[number] = _Match(self.own_outcomes.get(number, outcome), self._own_keys.get(number, key))
        return matches

    @property
    def unmatched(self) -> list[int]:
        """The rows that have no verdict yet. A blank text gets none, and doesn't count."""
        matches = self._matches()
        return [number for number, text in enumerate(self._texts) if text and number not in matches]

    @property
    def ungrouped(self) -> int:
        """How many rows count only in the total: their text is in no scored group, or in several."""
        return sum(match.key is None for match in self._matches().values())

    @property
    def targets(self) -> set[str]:
        hateful = self.data.targets[self.data.hate == 1]
        if not len(hateful) or (hateful < 0).any(axis=1).mean() > 0.5:
            raise InputError(
                f"To correct shares by target, {self.data.name} needs a column `targets` that names the groups "
                f"which its hateful texts attack: {', '.join(TARGETS)}."
            )
        return {target for target, column in zip(TARGETS, hateful.T, strict=True) if (column == 1).any()}

    def confusions(
        self, group_of: Callable[[Key], tuple[str, ...]] | None, target: str | None
    ) -> tuple[dict[tuple[str, ...], Confusion], Confusion]:
        """By group, and of all rows. With a `target`, only hate against that group counts."""
        by_group: defaultdict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * 4)
        overall = [0] * 4
        for number, (outcome, key) in self._matches().items():
            attacks = target is None or (target in TARGETS and self.data.targets[number, TARGETS.index(target)] == 1)
            cell = 2 * int(self.data.hate[number] and attacks) + (outcome == target if target else outcome is not None)
            overall[cell] += 1
            if group_of is None:
                by_group[()][cell] += 1
            elif key is not None:
                by_group[group_of(key)][cell] += 1
        return {group: tuple(counts) for group, counts in by_group.items()}, tuple(overall)
