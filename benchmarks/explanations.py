"""Are explanations faithful, and how long do they take?"""

import random
import time

import numpy as np

from hs_hub.ensemble.explanation import word_spans

from .common import detector, distinct, header, official, row

TWEETS = 200
WORDS = 3


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in sorted(spans, reverse=True):
        text = f"{text[:start]} {text[end:]}"
    return text


def run(data: str) -> None:
    clf, chance = detector(), random.Random(0)
    tweets = distinct(official(data, "test")[0].texts, 500)
    flagged = [text for text, is_hate in zip(tweets, clf.model.predict(tweets).is_hate, strict=True) if is_hate][
        :TWEETS
    ]
    times, top, at_random = [], [], []
    for text in flagged:
        start = time.perf_counter()
        words = clf(text, explain=True)[0]["explanation"]
        times.append(time.perf_counter() - start)
        top.append(_without(text, [(word["start"], word["end"]) for word in words[:WORDS]]))
        spans = word_spans(text)
        at_random.append(_without(text, chance.sample(spans, min(WORDS, len(spans)))))
    before, without_top, without_any = (
        clf.model.predict(texts).hate_probability.mean() for texts in (flagged, top, at_random)
    )
    header(f"{len(flagged)} flagged tweets", "fall without the top 3 words", "without 3 at random", "ratio")
    row(
        "probability of hate",
        f"{before - without_top:.3f}",
        f"{before - without_any:.3f}",
        (before - without_top) / (before - without_any),
    )
    print(f"Seconds a tweet: median {np.median(times):.2f}, longest {max(times):.2f}.")
