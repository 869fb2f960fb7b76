"""How often the corrected intervals of `summarise` hold the true share, in simulated groups."""

import numpy as np

from hs_hub.evaluation.metrics import confusion
from hs_hub.scoring.shares import corrected_share

from .common import header, row

TEXTS = 5000
TRIALS = 2000
LABELLED = (5, 30, 100, 300)
# The true share, the share of hate that is found, and that of other texts which is flagged.
GROUPS = ((0.29, 0.7, 0.06), (0.05, 0.9, 0.11), (0.12, 0.45, 0.02), (0.02, 0.7, 0.02))


def _trial(random: np.random.RandomState, group: tuple[float, float, float], labelled: int) -> tuple[bool, float]:
    share, found, false_alarms = group
    labels = random.rand(TEXTS) < share
    flagged = random.rand(TEXTS) < np.where(labels, found, false_alarms)
    sample = tuple(confusion(labels[:labelled], flagged[:labelled]).tolist())
    _, low, high = corrected_share(int(flagged.sum()), TEXTS, sample, sample)
    return low <= share <= high, high - low


def run(_: str) -> None:
    random = np.random.RandomState(1)
    header("True share", "hate found", "false alarms", *(f"{count} labelled: coverage (width)" for count in LABELLED))
    for group in GROUPS:
        means = (np.mean([_trial(random, group, count) for _ in range(TRIALS)], axis=0) for count in LABELLED)
        row(*(f"{rate:.0%}" for rate in group), *(f"{covered:.1%} ({width:.2f})" for covered, width in means))
