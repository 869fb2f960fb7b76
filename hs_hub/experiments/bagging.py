"""Fontana and Attardi's tables, and the comparison of votes that they left open. All read saved logits."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..ensemble.vote import METHODS, Vote
from ..errors import InputError
from ..evaluation.metrics import macro_f1, macro_f1_interval, paired_test
from ..evaluation.voting import f1_by_size
from ..training.recipe import Recipe, TransformerFamily, Voting
from .folds import HeldOut

Rows = list[dict[str, Any]]
# The paper's grid goes in steps of 5 members up to 30.
STEPS = 6
MOST_SAMPLES = 20_000


def _predict(fold: HeldOut, vote: Vote) -> np.ndarray:
    return vote.margins(fold.logits, vote.draw(fold.config.sizes)) >= fold.threshold


def _mean_f1(folds: Sequence[HeldOut], vote: Vote) -> float:
    return float(np.mean([macro_f1(fold.labels, _predict(fold, vote)) for fold in folds]))


def single_members(folds: Sequence[HeldOut]) -> dict[str, list[float]]:
    """Each family's macro-F1 for one member alone: every member on every fold."""
    scores: dict[str, list[float]] = {}
    for fold in folds:
        families = [family for family, size in fold.config.sizes.items() for _ in range(size)]
        for family, logits in zip(families, fold.logits.T, strict=True):
            scores.setdefault(family, []).append(macro_f1(fold.labels, logits >= 0))
    return scores


def protocol_table(folds: Sequence[HeldOut], split: HeldOut) -> Rows:
    alone, on_split = single_members(folds), single_members([split])
    rows: Rows = [
        {
            "model": f"one member of {family}",
            "cross-validation": np.mean(scores),
            "20% split": np.mean(on_split[family]),
        }
        for family, scores in alone.items()
    ]
    vote = split.config.vote
    return [
        *rows,
        {"model": "the vote", "cross-validation": _mean_f1(folds, vote), "20% split": _mean_f1([split], vote)},
    ]


def rate_grid(recipe: Recipe, rates: Sequence[float], hidden_sizes: Sequence[int]) -> Recipe:
    """A recipe with a one-member family for each cell of the search."""
    if not recipe.families:
        raise InputError(f"Recipe {recipe.name} has no transformer family to search. Try `hs-hub experiment ngrams`.")
    cells: dict[str, TransformerFamily] = {}
    for name, family in recipe.families.items():
        own_rates = rates or [family.learning_rate * factor for factor in (0.5, 1, 2)]
        for rate, size in itertools.product(own_rates, hidden_sizes if family.head == "mlp" else [family.mlp_size]):
            cells[f"{name}-{len(cells)}"] = family.model_copy(
                update={"count": 1, "learning_rate": rate, "mlp_size": size}
            )
    return recipe.model_copy(update={"families": cells, "ngrams": {}, "vote": Voting()})


def rate_table(grid: Recipe, folds: Sequence[HeldOut]) -> Rows:
    scores = single_members(folds)
    return [
        {
            "family": name.rpartition("-")[0],
            "learning rate": f"{cell.learning_rate:g}",
            "hidden size": cell.mlp_size if cell.head == "mlp" else "",
            "macro-F1": np.mean(scores[name]),
            "standard deviation": np.std(scores[name]),
        }
        for name, cell in grid.families.items()
    ]


def triple_table(folds: Sequence[HeldOut]) -> Rows:
    """Every sample on the grid, each family alone among them, best first."""
    sizes, vote = folds[0].config.sizes, folds[0].config.vote
    counts = [sorted({math.ceil(size * step / STEPS) for step in range(STEPS + 1)}) for size in sizes.values()]
    if math.prod(map(len, counts)) > MOST_SAMPLES:
        raise InputError(f"{len(sizes)} families make over {MOST_SAMPLES:,} samples to search. Use fewer families.")
    samples = [dict(zip(sizes, triple, strict=True)) for triple in itertools.product(*counts) if any(triple)]
    rows = [sample | {"macro-F1": _mean_f1(folds, replace(vote, sample=sample))} for sample in samples]
    return sorted(rows, key=lambda row: -row["macro-F1"])


def vote_table(folds: Sequence[HeldOut]) -> Rows:
    """The three votes over all held-out texts, drawing the paper's shares of each family."""
    sizes = folds[0].config.sizes
    vote = folds[0].config.vote
    if vote.sample == sizes:  # runs that all draw everyone would make sampling and pooling the same
        vote = replace(vote, sample={family: math.ceil(size * 2 / 3) for family, size in sizes.items()})
    labels = np.concatenate([fold.labels for fold in folds])
    predicted = {
        method: np.concatenate([_predict(fold, replace(vote, method=method)) for fold in folds]) for method in METHODS
    }
    rows = []
    for method, answers in predicted.items():
        test = paired_test(labels, answers, predicted["sampled"])
        rows.append(
            {
                "vote": method,
                "drawn": "+".join(map(str, vote.sample.values())),
                "macro-F1": macro_f1(labels, answers),
                "95% interval": "{:.3f} to {:.3f}".format(*macro_f1_interval(labels, answers)),
                "lead over sampled": "{lead:+.4f} ({low:+.4f} to {high:+.4f})".format(**test)
                if method != "sampled"
                else "",
            }
        )
    return rows


def size_table(folds: Sequence[HeldOut]) -> Rows:
    logits = np.concatenate([fold.logits - fold.threshold for fold in folds])
    labels = np.concatenate([fold.labels for fold in folds])
    curves = zip(f1_by_size(logits, labels, "pooled", 0), f1_by_size(logits, labels, "soft", 0), strict=True)
    cell = "{:.4f} ({:.3f} to {:.3f})"
    return [
        {"members": hard[0], "majority": cell.format(*hard[1:]), "soft": cell.format(*soft[1:])}
        for hard, soft in curves
    ]
