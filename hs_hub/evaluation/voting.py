"""Questions about the vote that saved logits answer without running a model."""

import numpy as np

from ..ensemble.vote import Vote
from .metrics import macro_f1, middle_95

SUBSETS = 40
MOST_SIZES = 12


def f1_by_size(
    logits: np.ndarray, labels: np.ndarray, method: str, threshold: float
) -> list[tuple[int, float, float, float]]:
    """For several numbers of members: the mean macro-F1 of random subsets of that size, and its 95% range."""
    members = logits.shape[1]
    rows = []
    for size in np.unique(np.geomspace(1, members, min(MOST_SIZES, 3 * members)).round().astype(int)).tolist():
        vote = Vote({"all": size}, method, runs=SUBSETS)
        scores = np.array(
            [macro_f1(labels, vote.margins(logits, one[None]) >= threshold) for one in vote.draw({"all": members})]
        )
        rows.append((size, float(scores.mean()), *middle_95(scores)))
    return rows
