"""A random sample with true labels, and where its texts stand among the scored rows."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ..errors import InputError
from ..files.labels import ID_NAMES, LabelOptions, read_labelled
from ..files.reader import read_table
from ..files.table import ReadOptions, Row, Table, find_column
from ..files.text_column import row_text
from ..files.writers import as_text, unescaped
from ..members.outputs import TARGETS
from .grouping import Grouping, Key

# True negatives, false positives, false negatives and true positives.
Confusion = tuple[int, ...]


def _plain(text: object) -> str:
    """Equal for a text that has been through a spreadsheet."""
    return " ".join(unescaped(as_text(text)).split())


class LabelledSample:
    """A labelled row takes its verdict from the scored row with its text, and its group too unless it has its own."""

    def __init__(self, file: str, text_column: str | None, labels: LabelOptions | None = None) -> None:
        reading = ReadOptions(text_column=text_column)
        try:
            self.table = read_table(file, reading)
        except InputError:
            self.table = read_table(file, replace(reading, text_column=None))
        self.data = read_labelled(self.table, labels, skip_blank=True)
        self.outcomes: dict[int, str | None] = {}
        self._keys: dict[int, Key] = {}
        self._pinned: set[int] = set()  # rows whose group is beyond doubt
        self._unsure: set[int] = set()
        self._rows_of: defaultdict[str, list[int]] = defaultdict(list)
        for number, text in enumerate(self.data.texts):
            self._rows_of[_plain(text)].append(number)
        self._id_column = find_column(self.table.columns, ID_NAMES)

    def take_own_groups(self, grouping: Grouping, target: int | None) -> None:
        columns = None
        with suppress(InputError):
            columns = grouping.find_in(self.table, target)
        for number, record in enumerate(self.data.records if columns is not None else ()):
            self._keys[number] = grouping.key(self.table, columns or [], Row(self.data.lines[number], record))
            self._pinned.add(number)

    def notice(self, table: Table, row: Row, key: Key, outcome: str | None) -> None:
        """Be shown a scored row."""
        for number in self._rows_of.get(_plain(row_text(table, row)), ()):
            self.outcomes[number] = outcome
            if number in self._pinned:
                continue
            if self._id_column and as_text(row.record.get(self._id_column)) == self.data.ids[number]:
                self._keys[number] = key
                self._pinned.add(number)
            elif self._keys.setdefault(number, key) != key:
                self._unsure.add(number)

    @property
    def unmatched(self) -> list[int]:
        """The rows that have no verdict yet. A blank text gets none, and doesn't count."""
        return [number for number, text in enumerate(self.data.texts) if number not in self.outcomes and text.strip()]

    @property
    def ungrouped(self) -> int:
        """How many rows count only in the total: their text is in no scored group, or in several."""
        return sum(not self._has_group(number) for number in self.outcomes)

    def _has_group(self, number: int) -> bool:
        return number in self._pinned or (number in self._keys and number not in self._unsure)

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
        for number, outcome in self.outcomes.items():
            attacks = target is None or (target in TARGETS and self.data.targets[number, TARGETS.index(target)] == 1)
            cell = 2 * int(self.data.hate[number] and attacks) + (outcome == target if target else outcome is not None)
            overall[cell] += 1
            if group_of is None or self._has_group(number):
                by_group[group_of(self._keys[number]) if group_of else ()][cell] += 1
        return {group: tuple(counts) for group, counts in by_group.items()}, tuple(overall)
