"""The votes of Fontana and Attardi. Each gives one margin a text; a text is hate when that reaches the threshold."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..errors import InputError

METHODS = ("sampled", "pooled", "soft")
MAX_RUNS = 1000


def upper_median(values: np.ndarray) -> np.ndarray:
    """Along the last axis. It reaches a threshold exactly when ceil(n / 2) of the values do, so ties go to hate."""
    return np.sort(values, axis=-1)[..., values.shape[-1] // 2]


def _check_count(name: str, value: object, low: int, high: int, why: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not low <= value <= high:
        raise InputError(f"{name} is {value!r}{why}. Use a whole number from {low} to {high}.")


@lru_cache
def _draw(families: tuple[tuple[str, int, int], ...], runs: int, seed: int) -> np.ndarray:
    """From each family's name, size and sample. It is cached, as seeding is slow beside a short text in `fast`."""
    columns, first = [], 0
    for family, size, sample in families:
        # RandomState's stream is frozen across NumPy releases; Generator's is not.
        random = np.random.RandomState([seed, zlib.crc32(family.encode())])
        columns.append([first + random.permutation(size)[:sample] for _ in range(runs)])
        first += size
    return np.concatenate(columns, axis=1)


@dataclass(frozen=True)
class Vote:
    """How members are drawn and counted.

    Attributes:
        sample: How many members each run draws from each family. A family not named takes no part.
        method: `sampled` is the paper's Algorithm 1, a majority of the runs' majorities. `pooled` is the majority of
            all draws, and `soft` their mean logit.
        runs: How many times members are drawn.
        seed: Fixes the draws, which are the same for every text.
    """

    sample: dict[str, int]
    method: str = "sampled"
    runs: int = 5
    seed: int = 0

    def check(self, sizes: Mapping[str, int]) -> None:
        """Refuse a vote that families of these sizes can't hold."""
        if self.method not in METHODS:
            raise InputError(f"There is no vote {self.method!r}. Choose one of: {', '.join(METHODS)}.")
        _check_count("runs", self.runs, 1, MAX_RUNS)
        _check_count("seed", self.seed, 0, 2**32 - 1)
        if not isinstance(self.sample, Mapping):
            raise InputError(f"sample is {self.sample!r}. Give a number of members for each family, as {dict(sizes)}.")
        for family, count in self.sample.items():
            if family not in sizes:
                raise InputError(f"The sample names a family {family!r}. The families are: {', '.join(sizes)}.")
            _check_count(f"The sample of {family}", count, 0, sizes[family], f", and it has {sizes[family]} members")
        if not any(self.sample.values()):
            raise InputError("The sample draws no member. Give at least one family a number above 0.")

    def draw(self, sizes: Mapping[str, int]) -> np.ndarray:
        """Runs × drawn: members' columns, numbered through the families in the order of `sizes`."""
        self.check(sizes)
        families = tuple((family, size, self.sample.get(family, 0)) for family, size in sizes.items())
        return _draw(families, self.runs, self.seed).copy()

    def margins(self, logits: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """One margin for each row of a texts × members array."""
        drawn = logits[:, draws]  # texts × runs × drawn
        if self.method == "sampled":
            return upper_median(upper_median(drawn))
        pooled = drawn.reshape(len(logits), draws.size)
        return upper_median(pooled) if self.method == "pooled" else pooled.mean(axis=1)

    def settled(self, logits: np.ndarray, draws: np.ndarray, threshold: float) -> np.ndarray:
        """Which texts' labels the members not yet asked (NaN) can no longer change."""
        lowest, highest = (self.margins(np.nan_to_num(logits, nan=bound), draws) for bound in (-np.inf, np.inf))
        return (lowest >= threshold) | (highest < threshold)

    def margins_of_present(self, logits: np.ndarray) -> np.ndarray:
        """Margins from the members that have a logit for a text, as out of bag, where too few are left to draw from."""
        if self.method == "soft":
            return np.nanmean(logits, axis=1)
        middle = np.count_nonzero(~np.isnan(logits), axis=1, keepdims=True) // 2
        return np.take_along_axis(np.sort(logits, axis=1), middle, axis=1)[:, 0]  # NaN sorts last
