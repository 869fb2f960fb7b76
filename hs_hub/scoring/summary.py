"""What a scored file amounts to."""

from collections import Counter
from typing import Any

import numpy as np

from ..evaluation.metrics import RESAMPLES, confusion, middle_95
from ..files.table import Row, Table, is_blank, lookup
from ..text.profiles import MAX_CHARACTERS
from .columns import UNSCORED

MAX_GROUPS = 1000
OTHERS = "(all others)"


class Summary:
    def __init__(self, by: str | None = None) -> None:
        self.by = by
        self.labels: Counter[str] = Counter()
        self.groups: dict[str, Counter[str]] = {}
        self.first_unscored: str | None = None

    def add(self, table: Table, rows: list[Row], results: list[list[Any]]) -> None:
        column = self.by and table.column(self.by, "--by")
        for row, (label, *_) in zip(rows, results, strict=True):
            self.labels[label] += 1
            if label == UNSCORED and self.first_unscored is None:
                self.first_unscored = table.where(row)
            if column:
                group = "(none)" if is_blank(value := lookup(row.record, column)) else str(value)[:100]
                group = group if group in self.groups or len(self.groups) < MAX_GROUPS else OTHERS
                self.groups.setdefault(group, Counter())[label] += 1

    @property
    def share_flagged(self) -> float:
        return _share(self.labels)

    def lines(self) -> list[str]:
        lines = [f"Rows: {self.labels.total():,}. Flagged as hate: {_flagged(self.labels)}."]
        if self.first_unscored:
            lines.append(
                f"Kept but marked {UNSCORED!r}: {self.labels[UNSCORED]:,} with no text, or with over "
                f"{MAX_CHARACTERS:,} characters; the first is {self.first_unscored}."
            )
        return lines + [f"  {self.by} = {group}: {_flagged(counts)}" for group, counts in sorted(self.groups.items())]


def _share(counts: Counter[str]) -> float:
    return counts["hate"] / max(1, counts["hate"] + counts["not_hate"])


def _flagged(counts: Counter[str]) -> str:
    return f"{counts['hate']:,} of {counts['hate'] + counts['not_hate']:,} ({_share(counts):.1%})"


def corrected_share(flagged: float, labels: np.ndarray, predicted: np.ndarray) -> tuple[float, float, float]:
    """The share of hate and its 95% interval, from how often a random sample's flagged and passed texts are hate."""
    passed, false_alarms, missed, caught = confusion(labels, predicted) + 0.5  # Jeffreys' prior
    random = np.random.RandomState(0)
    shares = flagged * random.beta(caught, false_alarms, RESAMPLES) + (1 - flagged) * random.beta(
        missed, passed, RESAMPLES
    )
    return float(np.median(shares)), *middle_95(shares)
