"""The columns that scoring adds, and their values for a block of texts."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cachetools import LRUCache

from ..choices import EXTRAS
from ..ensemble.explanation import explain
from ..ensemble.modeling import Ensemble
from ..members.configuration import LABELS
from ..members.outputs import TARGETS

CACHED_TEXTS = 50_000

Results = list[list[Any]]
Scorer = Callable[[list[str]], Results]


def added_columns(extras: Sequence[str], prefix: str = "") -> dict[str, type]:
    columns = [("hate_label", str), ("hate_probability", float), *(EXTRAS[extra] for extra in extras)]
    return {prefix + name: kind for name, kind in columns}


def score_texts(ensemble: Ensemble, extras: Sequence[str], texts: list[str]) -> Results:
    output = ensemble.predict(texts)
    is_hate = output.is_hate.tolist()

    def votes() -> list[str]:
        hate, asked = np.sum(list(output.votes.values()), axis=0)
        return [f"{some} of {total}" for some, total in zip(hate, asked, strict=True)]  # Excel reads 7/9 as a date

    def words() -> list[str | None]:
        # Explaining costs many times as much as scoring, so it is kept for rows that a person will read.
        wanted = output.is_hate | output.needs_review
        return [
            " ".join(word["word"] for word in explain(ensemble, text, True, output.vote)) if want else None
            for text, want in zip(texts, wanted, strict=True)
        ]

    def targets() -> list[str | None]:
        likeliest = output.target_probabilities.argmax(axis=1)
        return [TARGETS[target] if hate else None for target, hate in zip(likeliest, is_hate, strict=True)]

    lacking = [None] * len(texts)
    makers: dict[str, Callable[[], Any]] = {
        "stereotype": lambda: output.stereotype_probability.round(4).tolist() if output.has("stereotype") else lacking,
        "toxicity": lambda: output.toxicity_probability.round(4).tolist() if output.has("toxicity") else lacking,
        "target": lambda: targets() if output.has("targets") else lacking,
        "votes": votes,
        "review": lambda: output.needs_review.tolist(),
        "words": words,
    }
    columns = [[LABELS[hate] for hate in is_hate], output.hate_probability.round(4).tolist()]
    return [list(row) for row in zip(*columns, *(makers[extra]() for extra in extras), strict=True)]


class Cached:
    """Spares repeated texts, such as retweets. It keeps the latest results under hashes, so its size is bounded."""

    def __init__(self, scorer: Scorer, size: int = CACHED_TEXTS) -> None:
        self.scorer = scorer
        self._results: LRUCache[bytes, list[Any]] = LRUCache(size)

    def __call__(self, texts: list[str]) -> Results:
        keys = [hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest() for text in texts]
        known = {key: self._results[key] for key in keys if key in self._results}
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
            known.update(zip(new, self.scorer(list(new.values())), strict=True))
        self._results.update((key, known[key]) for key in keys)
        return [known[key] for key in keys]
