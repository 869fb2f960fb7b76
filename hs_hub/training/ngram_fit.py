"""Fit the second paper's models with scikit-learn, and take out the arrays that predict."""

import math
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import BernoulliNB
from sklearn.svm import SVC, LinearSVC
from stop_words import get_stop_words

from ..members.ngrams import Arrays, share_to_logit
from .recipe import NgramFamily

SVM_C = 2.0
TREES = 150
FOLDS = 5
# A kernel matrix of this many rows takes 0.8 GB. A larger corpus is dealt out to several SVMs, which are averaged.
KERNEL_ROWS = 10_000

Folds = list[tuple[np.ndarray, np.ndarray]]


def feature_settings(family: NgramFamily) -> dict[str, Any]:
    baseline = [["word", 1, 1], ["char", 2, 5]]
    return {
        "ngrams": baseline if family.model == "svm" else [[family.analyzer, family.n, family.n]],
        "tfidf": family.tfidf,
        "stop_words": sorted(get_stop_words("it")) if family.stop_words else [],
        "count_features": family.count_features,
    }


def estimator(model: str, seed: int) -> Any:
    if model == "forest":
        return RandomForestClassifier(TREES, random_state=seed, n_jobs=-1)
    if model == "bayes":
        return BernoulliNB()
    return LinearSVC(random_state=seed) if model == "svm" else LogisticRegression(solver="newton-cg")


def _logits(fitted: Any, matrix: Any) -> np.ndarray:
    if isinstance(fitted, RandomForestClassifier):
        return share_to_logit(fitted.predict_proba(matrix)[:, 1])
    if isinstance(fitted, BernoulliNB):
        return np.diff(fitted.predict_joint_log_proba(matrix), axis=1)[:, 0]
    return fitted.decision_function(matrix)


def _arrays(fitted: Any) -> Arrays:
    if isinstance(fitted, BernoulliNB):
        present = fitted.feature_log_prob_
        absent = np.log1p(-np.exp(present))
        bias = np.diff(fitted.class_log_prior_ + absent.sum(axis=1))
        return {"bayes.weights": np.diff(present - absent, axis=0)[0], "bayes.bias": bias}
    if isinstance(fitted, RandomForestClassifier):
        trees = [tree.tree_ for tree in fitted.estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]], dtype=np.int32)
        # A leaf's children are -1, so they come out below the leaf itself, which ends the walk.
        columns = {
            "left": [(tree.children_left + root).astype(np.int32) for tree, root in zip(trees, roots, strict=True)],
            "right": [(tree.children_right + root).astype(np.int32) for tree, root in zip(trees, roots, strict=True)],
            "feature": [tree.feature.astype(np.int32) for tree in trees],
            "cut": [tree.threshold for tree in trees],
            "share": [tree.value[:, 0, 1] for tree in trees],
        }
        return {f"forest.{name}": np.concatenate(parts) for name, parts in columns.items()} | {"forest.roots": roots}
    return {"weights": fitted.coef_[0], "bias": fitted.intercept_}


def _fit_kernel_svm(matrix: Any, labels: np.ndarray, folds: Folds) -> tuple[Arrays, np.ndarray]:
    """Each part's kernel is one matrix product, and serves its SVM and all of that SVM's folds."""
    gamma = 1 / (matrix.shape[1] * (matrix.multiply(matrix).mean() - matrix.mean() ** 2))
    parts = math.ceil(len(labels) / KERNEL_ROWS)
    by_class = np.argsort(labels, kind="stable")
    held_out, weights, bias = np.zeros(len(labels)), np.zeros(len(labels)), np.zeros(1)
    for rows in (np.sort(by_class[part::parts]) for part in range(parts)):
        kernel, classes = rbf_kernel(matrix[rows], gamma=gamma), labels[rows]
        for _, test in folds:
            out = np.isin(rows, test)
            fold = SVC(C=SVM_C, kernel="precomputed").fit(kernel[np.ix_(~out, ~out)], classes[~out])
            held_out[rows[out]] = fold.decision_function(kernel[np.ix_(out, ~out)])
        svm = SVC(C=SVM_C, kernel="precomputed").fit(kernel, classes)
        weights[rows[svm.support_]] = svm.dual_coef_[0] / parts
        bias += svm.intercept_ / parts
    vectors = matrix[weights != 0]
    stored = {
        "data": vectors.data,
        "indices": vectors.indices,
        "indptr": vectors.indptr,
        "weights": weights[weights != 0],
    }
    return {
        f"svm.{name}": array for name, array in (stored | {"bias": bias, "gamma": np.array([gamma])}).items()
    }, held_out


def held_out_logits(model: str, matrix: Any, labels: np.ndarray, folds: Folds, seed: int) -> np.ndarray:
    logits = np.full(len(labels), np.nan)
    for train, test in folds:
        logits[test] = _logits(estimator(model, seed).fit(matrix[train], labels[train]), matrix[test])
    return logits


def grouped_folds(labels: np.ndarray, groups: np.ndarray) -> Folds:
    """Stratified folds of the distinct texts; a repeat or a copy goes where its first occurrence does."""
    first = np.sort(np.unique(groups, return_index=True)[1])
    tests = (np.isin(groups, groups[first[test]]) for _, test in StratifiedKFold(FOLDS).split(first, labels[first]))
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]


def fit_model(model: str, matrix: Any, labels: np.ndarray, seed: int, groups: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """The arrays for `predict_logits`, and each row's logit from a fold that had not seen it."""
    if model == "majority":
        prior = np.log([labels.mean() / (1 - labels.mean())])
        return {"weights": np.zeros(matrix.shape[1]), "bias": prior}, np.repeat(prior, len(labels))
    folds = grouped_folds(labels, groups)
    if model != "stack":
        return _arrays(estimator(model, seed).fit(matrix, labels)), held_out_logits(model, matrix, labels, folds, seed)
    arrays, margins = _fit_kernel_svm(matrix, labels, folds)
    opinions = np.stack([margins, np.zeros_like(margins), np.zeros_like(margins)], axis=1)
    for column, part in enumerate(("bayes", "forest"), start=1):
        arrays |= _arrays(estimator(part, seed).fit(matrix, labels))
        for train, test in folds:
            opinions[test, column] = (
                estimator(part, seed).fit(matrix[train], labels[train]).predict_proba(matrix[test])[:, 1]
            )
    combiner = LogisticRegression().fit(opinions, labels)
    return arrays | _arrays(combiner), combiner.decision_function(opinions)
