import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from tiny import CALM, HATE, ONE_FAMILY, PLAIN, corpus, probabilities
from transformers import pipeline

from hs_hub.members.ngrams import Features, predict_logits
from hs_hub.training import ngram_fit
from hs_hub.training.recipe import NgramFamily

DISTINCT = np.arange(200)


@pytest.fixture(autouse=True)
def small_forests(monkeypatch):
    monkeypatch.setattr(ngram_fit, "TREES", 15)


@pytest.fixture(scope="module")
def noisy():
    rows, features = corpus(200), Features(ngram_fit.feature_settings(NgramFamily(model="stack")))
    labels = np.array([row["hs"] for row in rows]) ^ (np.random.RandomState(0).rand(200) < 0.2)
    texts, unseen = [row["text"] for row in rows], [row["text"] for row in corpus(100, seed=1)]
    matrix = features(texts, fit=True)
    stock = TfidfVectorizer(analyzer="char", ngram_range=(4, 4)).fit(texts)
    assert abs(Features(features.settings, features.arrays)(unseen) - stock.transform(unseen)).max() < 1e-12
    return matrix, labels, features(unseen)


@pytest.mark.parametrize("model", ["logreg", "svm", "bayes", "forest"])
def test_arrays_predict_as_the_estimator_does(noisy, model):
    matrix, labels, unseen = noisy
    logits = predict_logits(model, unseen, ngram_fit.fit_model(model, matrix, labels, 0, DISTINCT)[0])
    assert ((logits >= 0) == ngram_fit.estimator(model, 0).fit(matrix, labels).predict(unseen)).all()


def test_the_stack_is_scikit_learns(noisy):
    matrix, labels, unseen = noisy
    parts = [("svm", SVC(C=2)), *((name, ngram_fit.estimator(name, 0)) for name in ("bayes", "forest"))]
    stock = StackingClassifier(parts, LogisticRegression()).fit(matrix, labels).decision_function(unseen)
    assert predict_logits(
        "stack", unseen, ngram_fit.fit_model("stack", matrix, labels, 0, DISTINCT)[0]
    ) == pytest.approx(stock, abs=0.02)


@pytest.mark.parametrize("model", ["logreg", "stack"])
def test_a_repeated_text_is_never_judged_by_a_fold_that_saw_it(noisy, model):
    twice, labels = np.tile(DISTINCT, 2), np.random.RandomState(1).randint(2, size=200)
    for train, test in ngram_fit.grouped_folds(labels[twice], twice):
        assert not set(twice[train]) & set(twice[test])
    _, held_out = ngram_fit.fit_model(model, noisy[0][twice], labels[twice], 0, twice)
    assert ((held_out >= 0) == labels[twice]).mean() < 0.62  # the labels are random


def test_a_large_corpus_never_makes_a_large_kernel(noisy, monkeypatch):
    shapes, kernel = [], ngram_fit.rbf_kernel
    monkeypatch.setattr(ngram_fit, "KERNEL_ROWS", 70)
    monkeypatch.setattr(
        ngram_fit, "rbf_kernel", lambda matrix, gamma: shapes.append(matrix.shape[0]) or kernel(matrix, gamma=gamma)
    )
    logits = predict_logits("stack", noisy[2], ngram_fit.fit_model("stack", *noisy[:2], 0, DISTINCT)[0])
    assert shapes == [67, 67, 66] and ((logits >= 0) == (np.arange(100) < 50)).mean() > 0.8


def test_preprocessing_drops_stop_words_and_adds_three_counts():
    family = NgramFamily(model="logreg", analyzer="word", n=1, tfidf=False, stop_words=True, count_features=True)
    matrix = Features(ngram_fit.feature_settings(family))(["Della casa!!", "casa della casa di?"], fit=True)
    assert matrix.toarray().tolist() == [[1, 0.5, 1, 0], [2, 1, 0, 1]]


@pytest.mark.parametrize("recipe", ["stack", "logreg", "svm"])
def test_recipes_train_load_and_publish_like_any_other(workshop, cli, tmp_path, recipe):
    run = workshop.train(tmp_path / "run", recipe)
    assert load_file(run / "members" / f"{recipe}-00" / "model.safetensors")
    clf = pipeline("haspeede-ensemble", model=str(run))
    long = " ".join(PLAIN * 30)
    results = clf([HATE, CALM, "", long, long + " odio schifo feccia" * 8])
    assert [result["label"] for result in results] == ["hate", "not_hate", "not_hate", "not_hate", "hate"]
    if recipe != "logreg":
        assert "--allow-training-texts" in cli("push", run, "org/stack", fails=True)
    cli("push", run, f"org/{recipe}", *["--allow-training-texts"] * (recipe != "logreg"))
    assert probabilities(pipeline("haspeede-ensemble", model=f"org/{recipe}")) == pytest.approx(probabilities(clf))
    assert pipeline("haspeede-ensemble", model=f"org/{recipe}-{recipe}-00")(HATE)[0]["label"] == "hate"


def test_majority_gives_one_answer(workshop, cli, tmp_path):
    (summary,) = json.loads(
        cli("evaluate", workshop.test_data, "--json", "--model", workshop.train(tmp_path / "run", "majority"))
    )
    assert summary["tasks"]["hate"]["macro_f1"] == pytest.approx(1 / 3)


def test_both_kinds_of_family_vote_together(workshop, tmp_path):
    run = workshop.train(tmp_path / "run", ONE_FAMILY + '[ngrams.words]\nmodel = "logreg"')
    (result,) = pipeline("haspeede-ensemble", model=str(run))(HATE, details=True)
    assert result["votes"]["words"] == {"hate": 1, "asked": 1} and 0 < result["stereotype_probability"] < 1
