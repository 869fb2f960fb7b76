"""Fit a correction: it gives taught texts their labels, and leaves texts of other kinds their answers."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from ..ensemble.correction import BUCKETS

# The weight of each taught text against the pull towards no change: in the shift, and in the gate.
SHIFT_FIT = 20.0
GATE_FIT = 3.0
# An anchor's weight in the shift, as a share of a taught text's.
ANCHOR_WEIGHT = 0.05
GATE_STEEPNESS = 3.0
# With fewer taught texts, the gate is fitted as firmly as with this many, or it would stand half open everywhere.
FEWEST_GATE_TEXTS = 100


@dataclass(frozen=True)
class Answered:
    """Some texts as the correction reads them, and how far above the threshold the ensemble puts each."""

    features: sparse.csr_array
    margins: np.ndarray

    def take(self, rows: np.ndarray) -> Answered:
        return Answered(self.features[rows], self.margins[rows])


class _Regression:
    """Logistic regression with an offset, which scikit-learn's lacks. The vectors are centred and scaled."""

    def __init__(self, features: sparse.csr_array) -> None:
        self.ngrams, vectors = features[:, :BUCKETS], features[:, BUCKETS:-1].toarray()
        self.centre = vectors.mean(axis=0)
        self.spread = float(np.sqrt(vectors.var(axis=0).sum())) or 1.0
        self.dense = np.column_stack([(vectors - self.centre) / self.spread, np.ones(len(vectors))])

    def fit(
        self, targets: np.ndarray, weights: np.ndarray, offsets: np.ndarray | float = 0, gates: np.ndarray | float = 1
    ) -> np.ndarray:
        """The weights of the features as they came."""

        def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
            logits = offsets + gates * (self.ngrams @ line[:BUCKETS] + self.dense @ line[BUCKETS:])
            errors = gates * weights * (expit(logits) - targets)
            value = line @ line / 2 - weights @ (targets * log_expit(logits) + (1 - targets) * log_expit(-logits))
            return value, line + np.concatenate([errors @ self.ngrams, errors @ self.dense])

        line = minimize(loss, np.zeros(BUCKETS + self.dense.shape[1]), jac=True, method="L-BFGS-B", tol=1e-6).x
        line[BUCKETS:-1] /= self.spread
        line[-1] -= line[BUCKETS:-1] @ self.centre
        return line


def fit_correction(taught: Answered, labels: np.ndarray, anchors: Answered) -> np.ndarray:
    """1 × (gate, shift) × features.

    The old margin is an offset, so texts that were picked for their margins, as a queue's are, teach only where the
    ensemble errs. Their share of hate teaches nothing.
    """
    features, sizes = sparse.csr_array(sparse.vstack([taught.features, anchors.features])), [len(labels)]
    sizes.append(len(anchors.margins))
    regression, is_taught = _Regression(features), np.repeat([1, 0], sizes)
    balanced = np.repeat(GATE_FIT * max(len(labels), FEWEST_GATE_TEXTS) / np.array(sizes), sizes)
    gate = GATE_STEEPNESS * regression.fit(is_taught, balanced)
    shift = regression.fit(
        np.concatenate([labels, expit(anchors.margins)]),
        SHIFT_FIT * np.repeat([1, ANCHOR_WEIGHT], sizes),
        offsets=np.concatenate([taught.margins, anchors.margins]),
        gates=expit(features @ gate),
    )
    return np.array([[gate, shift]], dtype=np.float32)
