"""Fit an ensemble's threshold and probabilities to another domain, with no training."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from ..ensemble.calibration import Calibration, fit_calibration, threshold_curve
from ..ensemble.modeling import Ensemble
from ..errors import InputError
from ..evaluation.metrics import calibration_error, macro_f1, macro_f1_interval
from ..evaluation.run import introduce
from ..files.decisions import DECIDED_AT
from ..files.labels import Labelled, LabelOptions, read_labelled
from ..files.reader import read_table
from ..files.seen import reading_hashes
from ..files.table import ReadOptions
from ..members.storage import check_new_folder

logger = logging.getLogger(__name__)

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


class Predictions(NamedTuple):
    """The answers on some labelled texts, and the calibration that goes with them."""

    labels: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    calibration: Calibration


def _refitted(data: Labelled, margins: np.ndarray, goal: Goal) -> Predictions:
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
    return Predictions(data.hate, predicted, probabilities, goal.fit(margins, data.hate))


def _no_worse(data: Labelled, goal: Goal, old: Predictions, new: Predictions) -> Predictions:
    """`new`, but with the old threshold or the old probabilities where those are the better or the safer."""
    by_label = by_probability = new
    if goal == Goal() and macro_f1(data.hate, new.predicted) < macro_f1(data.hate, old.predicted):
        logger.info("The threshold stays, as a new one did worse in cross-validation.")
        by_label = old
    if data.skipped or DECIDED_AT in data.records[0]:
        logger.info("The probabilities stay, as the labelled rows of a queue are not a random sample.")
        by_probability = old
    elif calibration_error(data.hate, new.probabilities) > calibration_error(data.hate, old.probabilities):
        logger.info("The probabilities stay, as new ones did worse in cross-validation.")
        by_probability = old
    calibration = replace(by_probability.calibration, threshold=by_label.calibration.threshold)
    return Predictions(data.hate, by_label.predicted, by_probability.probabilities, calibration)


def calibrate(
    file: str,
    output: Path,
    model: str = "bundled",
    *,
    mode: str = "full",
    device: str | None = None,
    precision: float | None = None,
    recall: float | None = None,
    reading: ReadOptions | None = None,
    labels: LabelOptions | None = None,
) -> tuple[Predictions, Predictions]:
    """Write the recalibrated ensemble. Returns its answers before and, cross-validated, after."""
    check_new_folder(output)
    data = read_labelled(read_table(file, reading), labels, skip_blank=True)
    check_sample(data)
    ensemble = Ensemble.from_pretrained(model, device_map=device or "auto").with_settings(mode)
    introduce(data, ensemble)
    answers = ensemble.predict(data.texts, everyone=True)  # in mode fast, margins are exact only near the old threshold
    goal, before = (
        Goal(precision, recall),
        Predictions(data.hate, answers.is_hate, answers.hate_probability, answers.calibration),
    )
    after = _no_worse(data, goal, before, _refitted(data, answers.margins, goal))
    config = ensemble.config.without_results(hate=asdict(after.calibration))
    estimate = {
        "texts": len(data.texts),
        "macro_f1": macro_f1(data.hate, after.predicted),
        "interval": macro_f1_interval(data.hate, after.predicted),
    }
    config.about["tests"] = {"Calibration texts, cross-validated": {"hate": estimate}}
    Ensemble(config, ensemble.members, ensemble.folder).save_pretrained(output)
    return before, after
