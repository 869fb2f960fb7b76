"""The share of hate in a group of texts, with a 95% interval."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..evaluation.metrics import middle_95

DRAWS = 4000
Z = 1.959964


class Share(NamedTuple):
    share: float
    low: float
    high: float


def flagged_share(flagged: int, texts: int) -> Share:
    """With Wilson's interval. It counts the model's false alarms, and not its misses."""
    centre, width = flagged + Z**2 / 2, Z * (flagged * (texts - flagged) / texts + Z**2 / 4) ** 0.5
    return Share(
        flagged / texts, max(0.0, (centre - width) / (texts + Z**2)), min(1.0, (centre + width) / (texts + Z**2))
    )


@lru_cache(maxsize=1 << 12)
def corrected_share(flagged: int, texts: int, sample: tuple[int, ...], overall: tuple[int, ...]) -> Share:
    """The flagged share, rectified by how often a random sample's flagged and passed texts are really hate.

    This is post-stratification on the verdict, which is what prediction-powered inference comes to for a yes-or-no
    prediction. Its usual interval shrinks to nothing when a small sample shows no error, so each rate is drawn from its
    posterior under Jeffreys' prior. `sample` is the group's own confusion counts. Those of all groups, `overall`, only
    place the share inside its interval where the group has no labelled text of one verdict.
    """
    counts, random = np.reshape(sample, (2, 2)), np.random.RandomState(0)  # label × verdict
    weights = random.beta(flagged + 0.5, texts - flagged + 0.5, DRAWS)
    rates = random.beta(counts[1] + 0.5, counts[0] + 0.5, (DRAWS, 2))
    low, high = middle_95((1 - weights) * rates[:, 0] + weights * rates[:, 1])
    known = np.where(counts.any(axis=0), counts, np.reshape(overall, (2, 2)) + 0.5)
    share = float(known[1] / known.sum(axis=0) @ [1 - flagged / texts, flagged / texts])
    return Share(share, min(low, share), max(high, share))
