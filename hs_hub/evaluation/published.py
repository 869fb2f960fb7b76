"""Macro-F1 of the systems of HaSpeeDe 2 (Sanguinetti et al., EVALITA 2020) that this project compares with."""

import os
from dataclasses import replace

from ..files.labels import Labelled

# The official test sets, by their numbers of texts, hateful texts and stereotypes.
OFFICIAL_SETS = {(1263, 622, 569): "tweets", (500, 181, 175): "headlines"}
BOTH_SETS = tuple(map(sum, zip(*OFFICIAL_SETS, strict=True)))
# Other test sets, by a column of theirs and their size.
OTHER_SETS = (
    ("misogynous", 1000, "AMI 2020, misogyny"),
    ("homotransphobic", 638, "HODI, our split"),
    ("mentioned group", 695, "MuLTa-Telegram"),
    ("mhc_case_id", 1835, "Italian HateCheck, half"),
)
# Each column's winner is here, but not every entry below it.
PUBLISHED: dict[tuple[str, str], dict[str, float]] = {
    ("hate", "tweets"): {
        "TheNorth": 0.8088,
        "CHILab": 0.7893,
        "Fontana and Attardi": 0.7803,
        "da Silva and Roman, stack": 0.7491,
        "Linear SVM baseline": 0.7212,
        "da Silva and Roman, logistic regression": 0.7057,
        "Majority baseline": 0.3366,
    },
    ("hate", "headlines"): {
        "CHILab": 0.7744,
        "TheNorth": 0.6710,
        "Fontana and Attardi": 0.6546,
        "da Silva and Roman, stack": 0.6328,
        "da Silva and Roman, logistic regression": 0.6212,
        "Linear SVM baseline": 0.6210,
        "Majority baseline": 0.3894,
    },
    ("stereotype", "tweets"): {
        "TheNorth": 0.7719,
        "CHILab": 0.7615,
        "Linear SVM baseline": 0.7149,
        "Majority baseline": 0.3546,
    },
    ("stereotype", "headlines"): {
        "CHILab": 0.7203,
        "TheNorth": 0.6854,
        "Linear SVM baseline": 0.6688,
        "Majority baseline": 0.3939,
    },
}


def _counts(data: Labelled) -> tuple[int, int, int]:
    return len(data.texts), int(data.hate.sum()), int((data.stereotype == 1).sum())


def official_set(data: Labelled) -> str | None:
    return OFFICIAL_SETS.get(_counts(data))


def unpooled(data: Labelled) -> list[Labelled]:
    """The official tweets and headlines apart, if `data` is one after the other; otherwise `data` as it is."""
    stem, suffix = os.path.splitext(data.name)  # noqa: PTH122  # it may be a Hub id
    for size, _, _ in OFFICIAL_SETS if _counts(data) == BOTH_SETS else ():
        parts = {official_set(part): part for part in map(data.take, (range(size), range(size, len(data.texts))))}
        if None not in parts:
            return [replace(parts[name], name=f"{stem}-{name}{suffix}") for name in OFFICIAL_SETS.values()]
    return [data]


def known_title(data: Labelled) -> str | None:
    """A public test set's name, which that of its file may not give away."""
    if test_set := official_set(data):
        return f"HaSpeeDe 2 {test_set}"
    if _counts(data) == BOTH_SETS:
        return "HaSpeeDe 2 tweets and headlines, pooled"
    columns = data.records[0].keys()
    return next((title for mark, size, title in OTHER_SETS if mark in columns and size == len(data.texts)), None)


def standing(task: str, test_set: str, score: float) -> str:
    """Where a score would have stood in 2020."""
    published = PUBLISHED[task, test_set]
    above = [f"{name} ({figure:.4f})" for name, figure in published.items() if figure > round(score, 4)]
    if not above:
        winner, figure = next(iter(published.items()))
        return f"rank 1 on the 2020 leaderboard, whose winner was {winner} ({figure:.4f})"
    return f"rank {len(above) + 1} of {len(published) + 1} among the 2020 systems on record here, behind {above[-1]}"
