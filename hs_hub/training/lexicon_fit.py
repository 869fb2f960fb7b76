"""Fit a member's lexicon: a logistic regression on its tokens, weighted by their rarity."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from torch.nn.utils.rnn import pad_sequence

from ..members.lexicon import lexicon_features

LEXICON_SIZE = 131_071  # a prime; each output in float16 makes a quarter of a megabyte
REGULARISATION = 1 / 3


def lexicon_matrix(windows: Sequence[tuple[int, ...]]) -> sparse.csr_array:
    if not windows:
        return sparse.csr_array((0, LEXICON_SIZE))
    ids = pad_sequence([torch.tensor(window) for window in windows], batch_first=True, padding_value=-1)
    buckets, values = (part.numpy() for part in lexicon_features(ids, ids >= 0, LEXICON_SIZE))
    places = values.nonzero()[0].astype(np.int32), buckets[values > 0].astype(np.int32)
    return sparse.csr_array((values[values > 0].astype(float), places), shape=(len(windows), LEXICON_SIZE))


def fit_lexicon(matrix: sparse.csr_array, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The buckets' weights and the bias of one output, whose `labels` are probabilities."""
    # A row counts as positive and as negative, each by its probability.
    positive, negative = np.flatnonzero(labels > 0), np.flatnonzero(labels < 1)
    if not (len(positive) and len(negative)):
        return np.zeros(LEXICON_SIZE), 0.0
    texts_with = np.bincount(matrix.indices, minlength=LEXICON_SIZE)
    rarity = np.where(texts_with > 1, np.log((1 + len(labels)) / (1 + texts_with)) + 1, 0)
    rarity /= max(np.sqrt((matrix.power(2) @ rarity**2).mean()), 1e-9)  # rows of about unit length, as in TF-IDF
    rows, classes = np.concatenate([positive, negative]), np.repeat([1, 0], [len(positive), len(negative)])
    model = LogisticRegression(alpha=REGULARISATION, solver="newton-cg", tol=1e-6)
    shares = np.where(classes, labels[rows], 1 - labels[rows])
    model.fit((matrix @ sparse.diags_array(rarity))[rows], classes, weights[rows] * shares)
    return model.coef_[0] * rarity, float(model.intercept_[0])
