"""What margins mean, and how that is fitted on texts that the members had not seen."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

SMALLEST_SLOPE = 1e-3


@dataclass(frozen=True)
class Calibration:
    """What a margin means: a probability, by Platt scaling, and a label, by the threshold."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.0

    def probability(self, margins: np.ndarray) -> np.ndarray:
        return expit(self.slope * margins + self.intercept)

    def label_logits(self, margins: np.ndarray) -> np.ndarray:
        """Logits that are 0 at the threshold."""
        return self.slope * (margins - self.threshold)

    def confidence(self, margins: np.ndarray) -> np.ndarray:
        """The confidence in the label returned: 0.5 at the threshold."""
        return expit(np.abs(self.label_logits(margins)))


def fit_platt(margins: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> Calibration:
    """Platt scaling, with his smoothed targets, which keep the slope finite when the classes separate."""
    from scipy.optimize import minimize  # slow to import, and classifying never needs it

    share = np.ones(len(labels)) / len(labels) if weights is None else weights / weights.sum()
    positives = labels.sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = line[0] * margins + line[1]
        errors = share * (expit(logits) - targets)
        value = -share @ (targets * log_expit(logits) + (1 - targets) * log_expit(-logits))
        return value, np.array([errors @ margins, errors.sum()])

    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=[(SMALLEST_SLOPE, None), (None, None)]).x
    return Calibration(float(slope), float(intercept))


def threshold_curve(
    margins: np.ndarray, positive: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Precision, recall and macro-F1 at a threshold under each distinct margin. `positive` may hold probabilities."""
    distinct, place = np.unique(-margins, return_inverse=True)
    weights = np.ones(len(margins)) if weights is None else weights
    hits, flagged = np.bincount(place, weights * positive).cumsum(), np.bincount(place, weights).cumsum()
    positives, total = hits[-1], flagged[-1]
    rightly_passed = total - flagged - (positives - hits)
    negatives = 2 * total - flagged - positives  # true and predicted; none, if all texts are hate and flagged
    return {
        "threshold": -(distinct + np.append(distinct[1:], distinct[-1] + 1)) / 2,
        "precision": hits / flagged,
        "recall": hits / positives,
        "macro_f1": hits / (flagged + positives) + rightly_passed / np.where(negatives > 0, negatives, np.inf),
    }


def fit_calibration(
    margins: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None, threshold: float | None = None
) -> Calibration:
    """Without a `threshold`, take the one with the best expected macro-F1, which is steadier than the observed best."""
    if len(set(labels.tolist())) < 2 or np.ptp(margins) == 0:
        return Calibration(threshold=threshold or 0.0)
    fitted = fit_platt(margins, labels, weights)
    if threshold is None:
        curve = threshold_curve(margins, fitted.probability(margins), weights)
        threshold = float(curve["threshold"][curve["macro_f1"].argmax()])
    return Calibration(fitted.slope, fitted.intercept, threshold)
