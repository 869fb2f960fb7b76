"""Fit a member's lexicon: a logistic regression on its tokens, weighted by their rarity."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from torch.nn.utils.rnn import pad_sequence

from ..members.lexicon import Lexicon, lexicon_features

LEXICON_SIZE = 131_071  # a prime; each output in float16 makes a quarter of a megabyte
INVERSE_REGULARISATION = 3.0


def lexicon_matrix(windows: Sequence[tuple[int, ...]]) -> sparse.csr_array:
    ids = pad_sequence([torch.tensor(window) for window in windows], batch_first=True, padding_value=-1)
    buckets, values = (part.numpy() for part in lexicon_features(ids, ids >= 0, LEXICON_SIZE))
    places = values.nonzero()[0].astype(np.int32), buckets[values > 0].astype(np.int32)
    return sparse.csr_array((values[values > 0].astype(float), places), shape=(len(windows), LEXICON_SIZE))


def fit_lexicon(windows: Sequence[tuple[int, ...]], labels: np.ndarray, weights: np.ndarray, scale: float) -> Lexicon:
    """`labels` (probabilities) and `weights` are rows × outputs; `scale` is the lexicon's say beside the head."""
    lexicon = Lexicon(LEXICON_SIZE, labels.shape[1])
    if not windows:
        return lexicon
    matrix = lexicon_matrix(windows)
    texts_with = np.bincount(matrix.indices, minlength=LEXICON_SIZE)
    rarity = np.where(texts_with > 1, np.log((1 + len(windows)) / (1 + texts_with)) + 1, 0)
    rarity /= max(np.sqrt((matrix.power(2) @ rarity**2).mean()), 1e-9)  # rows of about unit length, as in TF-IDF
    matrix = matrix @ sparse.diags_array(rarity)
    for output, (column, weight) in enumerate(zip(labels.T, weights.T, strict=True)):
        # A row counts as positive and as negative, each by its probability.
        positive, negative = np.flatnonzero(column > 0), np.flatnonzero((column >= 0) & (column < 1))
        if len(positive) and len(negative):
            rows, classes = np.concatenate([positive, negative]), np.repeat([1, 0], [len(positive), len(negative)])
            model = LogisticRegression(C=INVERSE_REGULARISATION, solver="liblinear", random_state=0)
            model.fit(matrix[rows], classes, weight[rows] * np.where(classes, column[rows], 1 - column[rows]))
            lexicon.weight[:, output] = torch.from_numpy(scale * model.coef_[0] * rarity).half()
            lexicon.bias[output] = scale * model.intercept_[0]
    return lexicon
