"""Our stack against a plain StackingClassifier of the same parts."""

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from hs_hub import prepare_text
from hs_hub.evaluation.metrics import macro_f1
from hs_hub.training.corpora import read_corpora
from hs_hub.training.examples import derive_seed
from hs_hub.training.ngram_fit import SVM_C, estimator
from hs_hub.training.recipe import load_recipe
from hs_hub.training.run import train

from .common import detector, header, official, row


def run(data: str) -> None:
    recipe, (corpus,) = load_recipe("stack"), official(data, "train")
    tests = official(data, "test")
    texts = [text for table in tests for text in table.texts]
    seed = derive_seed(recipe.seed, "stack-00")
    parts = [("svm", SVC(C=SVM_C)), *((name, estimator(name, seed)) for name in ("bayes", "forest"))]
    plain = make_pipeline(
        TfidfVectorizer(analyzer="char", ngram_range=(4, 4)), StackingClassifier(parts, LogisticRegression())
    )
    marks = [time.perf_counter()]
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        train(recipe, read_corpora(recipe, [data]), Path(folder))
        marks.append(time.perf_counter())
        ours = [result["label"] == "hate" for result in detector(model=folder)(texts)]
        marks.append(time.perf_counter())
    plain.fit([prepare_text(text, "cased-2") for text in corpus.texts], corpus.hate)
    marks.append(time.perf_counter())
    theirs = plain.predict([prepare_text(text, "cased-2") for text in texts])
    our_fit, our_answers, plain_fit, plain_answers = np.diff([*marks, time.perf_counter()])
    header("Seconds", "ours", "StackingClassifier", "ratio")
    row(f"training on {len(corpus.texts):,} tweets", our_fit, plain_fit, plain_fit / our_fit)
    row(f"loading and answering {len(texts):,} texts", our_answers, plain_answers, plain_answers / our_answers)
    print(f"The same label on {np.mean(ours == theirs):.2%} of the texts.")
    for table, answers in zip(tests, np.split(np.array(ours), [len(tests[0].texts)]), strict=True):
        print(f"Macro-F1 on {Path(table.name).name}: {macro_f1(table.hate, answers):.4f}")
