"""Da Silva and Roman's grid: three models, by n, TF-IDF and preprocessing."""

import itertools
from typing import Any

import numpy as np

from ..evaluation.metrics import macro_f1
from ..files.labels import Labelled
from ..members.ngrams import Features
from ..progress import progress
from ..text.profiles import prepare_text
from ..training.ngram_fit import estimator, feature_settings
from ..training.recipe import NgramFamily
from .folds import SPLIT, partitions

MODELS = ("forest", "logreg", "bayes")


def grid_table(data: Labelled, folds: int, analyzer: Any) -> list[dict[str, Any]]:
    """Cross-validated macro-F1 on 90% of the texts; each fold learns its own vocabulary."""
    texts = np.array([prepare_text(text, "cased-2") for text in data.texts], dtype=object)
    parts = [rows for name, rows in partitions(data, 0.1, folds, seed=0).items() if name != SPLIT]
    rows = []
    for prepared, tfidf, n in progress(list(itertools.product((False, True), (True, False), (3, 4, 5))), "Grid"):
        family = NgramFamily(
            model="logreg", analyzer=analyzer, n=n, tfidf=tfidf, stop_words=prepared, count_features=prepared
        )
        scores: dict[str, list[float]] = {model: [] for model in MODELS}
        for train, test in parts:
            features = Features(feature_settings(family))
            seen, unseen = features(texts[train].tolist(), fit=True), features(texts[test].tolist())
            for model in MODELS:
                scores[model].append(
                    macro_f1(data.hate[test], estimator(model, 0).fit(seen, data.hate[train]).predict(unseen))
                )
        settings = {"preprocessing": "yes" if prepared else "no", "TF-IDF": "yes" if tfidf else "no", "n": n}
        rows.append(settings | {model: np.mean(values) for model, values in scores.items()})
    return rows
