"""Macro-F1 and its uncertainty, calibration error, and error rates."""

import numpy as np
from sklearn.calibration import calibration_curve

RESAMPLES = 2000
CALIBRATION_BINS = 10


def _macro_f1_of(counts: np.ndarray) -> np.ndarray:
    """From … × (true negatives, false positives, false negatives, true positives). An absent class doesn't count."""
    right = counts[..., [0, 3]]
    involved = 2 * right + counts[..., 1:3].sum(axis=-1, keepdims=True)
    return (2 * right / np.maximum(involved, 1)).sum(axis=-1) / (involved > 0).sum(axis=-1)


def confusion(labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """True negatives, false positives, false negatives, true positives."""
    return np.bincount(2 * labels.astype(int) + predicted, minlength=4)


def macro_f1(labels: np.ndarray, predicted: np.ndarray) -> float:
    return float(_macro_f1_of(confusion(labels, predicted)))


def _resample(counts: np.ndarray) -> np.ndarray:
    """Resampling texts only changes how many fall in each cell, so the cost doesn't grow with their number."""
    return np.random.RandomState(0).multinomial(counts.sum(), counts / counts.sum(), RESAMPLES)


def middle_95(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


def macro_f1_interval(labels: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """The 95% percentile bootstrap interval."""
    return middle_95(_macro_f1_of(_resample(confusion(labels, predicted))))


def paired_test(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """The first model's lead in macro-F1, with a paired bootstrap's 95% interval and two-sided p-value."""
    cells = _resample(np.bincount(4 * labels.astype(int) + 2 * first + second, minlength=8)).reshape(-1, 2, 2, 2)
    leads = _macro_f1_of(cells.sum(axis=3).reshape(-1, 4)) - _macro_f1_of(cells.sum(axis=2).reshape(-1, 4))
    low, high = middle_95(leads)
    p_value = min(1.0, 2 * (min((leads <= 0).sum(), (leads >= 0).sum()) + 1) / (RESAMPLES + 1))
    return {
        "lead": macro_f1(labels, first) - macro_f1(labels, second),
        "low": low,
        "high": high,
        "p_value": float(p_value),
    }


def reliability(labels: np.ndarray, probabilities: np.ndarray) -> list[tuple[float, float, int]]:
    """For each tenth of the probability range that has texts: their mean probability, their hate rate, their number."""
    seen, said = calibration_curve(labels, probabilities, pos_label=1, n_bins=CALIBRATION_BINS, strategy="uniform")
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], probabilities)
    return list(zip(said.tolist(), seen.tolist(), np.unique(bins, return_counts=True)[1].tolist(), strict=True))


def calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return sum(abs(said - seen) * count for said, seen, count in reliability(labels, probabilities)) / len(labels)


def error_rates(labels: np.ndarray, predicted: np.ndarray) -> dict[str, float | None]:
    passed, false_alarms, missed, caught = confusion(labels, predicted).tolist()
    return {
        "texts": len(labels),
        "accuracy": (passed + caught) / len(labels),
        "false_positive_rate": false_alarms / (passed + false_alarms) if passed + false_alarms else None,
        "false_negative_rate": missed / (missed + caught) if missed + caught else None,
    }
