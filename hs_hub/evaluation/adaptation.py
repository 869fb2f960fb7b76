"""Fit an ensemble's threshold and probabilities to another domain, with no training."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from ..errors import InputError
from ..files.labels import Labelled
from ..files.seen import reading_hashes
from ..training.calibration import fit_calibration, threshold_curve
from ..vote import Calibration

FEWEST_TEXTS = 100
FEWEST_OF_A_CLASS = 10
FOLDS = 5


@dataclass(frozen=True)
class Goal:
    """The best macro-F1, unless a precision or a recall of hate is named."""

    precision: float | None = None
    recall: float | None = None

    def fit(self, margins: np.ndarray, labels: np.ndarray) -> Calibration:
        calibration = fit_calibration(margins, labels)
        curve = threshold_curve(margins, labels)
        if self.recall is not None:
            return replace(calibration, threshold=float(curve["threshold"][curve["recall"] >= self.recall].max()))
        if self.precision is not None:
            # A fold may fall short of what all the texts reach; its best is then what gets measured.
            enough = curve["precision"] >= min(self.precision, curve["precision"].max())
            return replace(calibration, threshold=float(curve["threshold"][enough].min()))
        return calibration


def check_sample(data: Labelled) -> None:
    distinct = data.hate[np.unique(reading_hashes(data.texts), return_index=True)[1]]
    if len(data.texts) < FEWEST_TEXTS or np.bincount(distinct, minlength=2).min() < FEWEST_OF_A_CLASS:
        raise InputError(
            f"{data.name} has {len(data.texts)} texts ({data.mapping}). Calibration needs at least {FEWEST_TEXTS}, "
            f"with {FEWEST_OF_A_CLASS} different ones of each class. Label more."
        )


def adapt(data: Labelled, margins: np.ndarray, goal: Goal) -> tuple[Calibration, np.ndarray, np.ndarray]:
    """The calibration from all texts, and each text's label and probability as fitted on the other folds."""
    best = threshold_curve(margins, data.hate)["precision"].max()
    if goal.precision is not None and best < goal.precision:
        raise InputError(
            f"No threshold reaches a precision of {goal.precision} on {data.name}. Ask for {best:.2f} or less."
        )
    predicted, probabilities = np.zeros(len(margins), dtype=bool), np.zeros(len(margins))
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
    for train, test in folds.split(margins, data.hate, reading_hashes(data.texts)):
        fitted = goal.fit(margins[train], data.hate[train])
        predicted[test], probabilities[test] = margins[test] >= fitted.threshold, fitted.probability(margins[test])
    return goal.fit(margins, data.hate), predicted, probabilities
