"""Fit what margins mean, from margins of texts that the members had not seen."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from ..vote import Calibration

SMALLEST_SLOPE = 1e-3


def fit_platt(margins: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> Calibration:
    """Platt scaling, with his smoothed targets, which keep the slope finite when the classes separate."""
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
    return {
        "threshold": -(distinct + np.append(distinct[1:], distinct[-1] + 1)) / 2,
        "precision": hits / flagged,
        "recall": hits / positives,
        "macro_f1": hits / (flagged + positives) + rightly_passed / (2 * total - flagged - positives),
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
