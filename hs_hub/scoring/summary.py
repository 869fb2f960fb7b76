"""What a scored file amounts to: counts by group, and the shares of hate that follow from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import InputError
from ..files.scored import UNSCORED
from ..files.table import Row, Table
from ..members.configuration import LABELS
from ..text.profiles import MAX_CHARACTERS
from .grouping import Grouping, Key
from .labelled_sample import LabelledSample, outcome_of
from .shares import Share, corrected_share, flagged_share

MAX_GROUPS = 100_000
OTHERS = "(all others)"


class Figure(NamedTuple):
    group: tuple[str, ...]
    texts: int
    flagged: int
    estimate: Share
    labelled: int


class Summary:
    """Counts rows as they pass. By target, a group's texts are all that could have attacked it."""

    def __init__(self, grouping: Grouping, sample: LabelledSample | None = None, target: int | None = None) -> None:
        """`target` is the position of the group attacked among the grouping's columns."""
        self.grouping, self.sample, self.target = grouping, sample, target
        self.labels: Counter[str] = Counter()
        self.first_unscored: str | None = None
        # By group and `outcome_of`.
        self._counts: defaultdict[Key, Counter[str | None]] = defaultdict(Counter)

    def add(self, table: Table, rows: Iterable[tuple[Row, Any, Any]]) -> None:
        """Each row comes with its hate_label and its hate_target."""
        columns = self.grouping.find_in(table, self.target)
        for row, label, target in rows:
            if label == UNSCORED:
                self.first_unscored = self.first_unscored or table.where(row)
            elif label in LABELS:
                key, outcome = self.grouping.key(table, columns, row), outcome_of(label, target)
                if len(self._counts) >= MAX_GROUPS and key not in self._counts:
                    key = (OTHERS,) * len(key)
                self._counts[key][outcome] += 1
                if self.sample:
                    self.sample.notice(table, row, key, outcome)
            else:
                raise InputError(f"{table.where(row)}: {label!r:.40} is no label that `score` writes. Correct it.")
            self.labels[label] += 1

    def _figures(self, kept: Sequence[int]) -> Iterator[Figure]:
        def group_of(key: Key) -> tuple[str, ...]:
            values = self.grouping.settled(key)
            return tuple(values[position] for position in kept)

        counts: defaultdict[tuple[str, ...], Counter[str | None]] = defaultdict(Counter)
        for key, outcomes in self._counts.items():
            counts[group_of(key)] += outcomes
        found = {outcome for outcomes in counts.values() for outcome in outcomes if outcome}
        if self.sample and self.target in kept:
            found |= self.sample.targets
        for target in sorted(found) if self.target in kept else [None]:
            labelled, overall = self.sample.confusions(group_of if kept else None, target) if self.sample else ({}, ())
            for group, outcomes in counts.items():
                texts, own = outcomes.total(), labelled.get(group, (0, 0, 0, 0))
                flagged = outcomes[target] if target else texts - outcomes[None]
                estimate = corrected_share(flagged, texts, own, overall) if overall else flagged_share(flagged, texts)
                named = tuple(
                    str(target) if at == self.target else value for at, value in zip(kept, group, strict=True)
                )
                yield Figure(named, texts, flagged, estimate, sum(own))

    def figures(self, kept: Sequence[int] | None = None) -> list[Figure]:
        """By the grouping's columns, or by those at the positions `kept`."""
        self.grouping.check_dates()
        return sorted(self._figures(range(len(self.grouping.by)) if kept is None else kept))

    def overview(self) -> list[str]:
        lines = [f"Rows: {self.labels.total():,}."]
        for total in self.figures([]):
            lines[0] += f" Flagged as hate: {_flagged(total)}."
            if self.sample:
                lines.append(f"Share of hate, corrected for the model's errors: {_percent(total.estimate)}.")
        if self.first_unscored:
            lines.append(
                f"Kept but marked {UNSCORED!r}: {self.labels[UNSCORED]:,} with no text, or with over "
                f"{MAX_CHARACTERS:,} characters; the first is {self.first_unscored}."
            )
        return lines

    def group_lines(self) -> Iterator[str]:
        for figure in self.figures() if self.grouping.by else ():
            group = ", ".join(
                f"{name} = {value}" for name, value in zip(self.grouping.names, figure.group, strict=True)
            )
            corrected = f"; corrected by {figure.labelled:,} labelled: {_percent(figure.estimate)}"
            yield f"  {group}: {_flagged(figure)}{corrected * bool(self.sample)}"


def _percent(estimate: Share) -> str:
    return "{:.1%} (95% interval {:.1%} to {:.1%})".format(*estimate)


def _flagged(figure: Figure) -> str:
    return f"{figure.flagged:,} of {figure.texts:,}, {_percent(flagged_share(figure.flagged, figure.texts))}"
