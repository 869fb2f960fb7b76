"""The columns that scoring adds, and their values for a block of texts."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..configuration_member import LABELS
from ..explanation import explain
from ..judge import Judge
from ..outputs import TARGETS

UNSCORED = "unscored"
CACHED_TEXTS = 50_000
EXTRAS: dict[str, tuple[str, type]] = {
    "stereotype": ("stereotype_probability", float),
    "toxicity": ("toxicity_probability", float),
    "target": ("hate_target", str),
    "votes": ("hate_votes", str),
    "review": ("review", bool),
    "words": ("top_words", str),
}

Results = list[list[Any]]
Scorer = Callable[[list[str]], Results]


def added_columns(extras: Sequence[str], prefix: str = "") -> dict[str, type]:
    columns = [("hate_label", str), ("hate_probability", float), *(EXTRAS[extra] for extra in extras)]
    return {prefix + name: kind for name, kind in columns}


def score_texts(judge: Judge, extras: Sequence[str], texts: list[str]) -> Results:
    verdicts = judge(texts)
    is_hate = verdicts.is_hate.tolist()

    def votes() -> list[str]:
        hate, asked = np.sum(list(verdicts.votes.values()), axis=0)
        return [f"{some} of {total}" for some, total in zip(hate, asked, strict=True)]  # Excel reads 7/9 as a date

    def words() -> list[str | None]:
        # Explaining costs many times as much as scoring, so it is kept for rows that a person will read.
        wanted = verdicts.is_hate | verdicts.needs_review
        return [
            " ".join(word["word"] for word in explain(judge, text, True, verdicts.vote)) if want else None
            for text, want in zip(texts, wanted, strict=True)
        ]

    def targets() -> list[str | None]:
        likeliest = verdicts.target_probabilities.argmax(axis=1)
        return [TARGETS[target] if hate else None for target, hate in zip(likeliest, is_hate, strict=True)]

    lacking = [None] * len(texts)
    makers: dict[str, Callable[[], Any]] = {
        "stereotype": lambda: (
            verdicts.stereotype_probability.round(4).tolist() if verdicts.has("stereotype") else lacking
        ),
        "toxicity": lambda: verdicts.toxicity_probability.round(4).tolist() if verdicts.has("toxicity") else lacking,
        "target": lambda: targets() if verdicts.has("targets") else lacking,
        "votes": votes,
        "review": lambda: verdicts.needs_review.tolist(),
        "words": words,
    }
    columns = [[LABELS[hate] for hate in is_hate], verdicts.hate_probability.round(4).tolist()]
    return [list(row) for row in zip(*columns, *(makers[extra]() for extra in extras), strict=True)]


class Cached:
    """Spares repeated texts, such as retweets. It keeps the latest results under hashes, so its size is bounded."""

    def __init__(self, scorer: Scorer, size: int = CACHED_TEXTS) -> None:
        self.scorer = scorer
        self.size = size
        self._results: OrderedDict[bytes, list[Any]] = OrderedDict()

    def __call__(self, texts: list[str]) -> Results:
        keys = [hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest() for text in texts]
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in self._results}
        if new:
            self._results.update(zip(new, self.scorer(list(new.values())), strict=True))
        results = [self._results[key] for key in keys]
        for key in keys:
            self._results.move_to_end(key)
        while len(self._results) > self.size:
            self._results.popitem(last=False)
        return results
