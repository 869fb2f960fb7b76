import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from tiny import CALM, HATE, ONE_FAMILY, corpus, probabilities, write_csv
from transformers import pipeline

from hs_hub.evaluation.metrics import calibration_error, macro_f1, macro_f1_interval, paired_test
from hs_hub.evaluation.published import standing
from hs_hub.training import ngram_fit
from hs_hub.training.recalibration import Goal


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1))
def test_macro_f1_is_scikit_learns(pairs):
    labels, predicted = np.array(pairs).T
    assert macro_f1(labels, predicted) == pytest.approx(f1_score(labels, predicted, average="macro"))


def test_intervals_and_the_paired_test():
    random = np.random.RandomState(0)
    labels = random.rand(1000) < 0.5
    good, poor = (labels ^ (random.rand(1000) < errors) for errors in (0.2, 0.3))
    low, high = macro_f1_interval(labels, good)
    assert high - low == pytest.approx(2 * 1.96 * (0.2 * 0.8 / 1000) ** 0.5, rel=0.15)
    test = paired_test(labels, good, poor)
    assert 0 < test["low"] < test["lead"] < test["high"] and test["p_value"] < 0.01
    assert paired_test(labels, good, good) == {"lead": 0, "low": 0, "high": 0, "p_value": 1}


def test_calibration_error_and_standing():
    assert calibration_error(np.array([1, 0, 0, 0]), np.array([1.0, 1.0, 0.1, 0.1])) == pytest.approx(0.3)
    assert standing("hate", "tweets", 0.81).startswith("rank 1 on")
    assert standing("hate", "tweets", 0.785).startswith("rank 3 of 8") and "CHILab" in standing("hate", "tweets", 0.785)


def test_evaluate_with_slices_a_rival_predictions_and_a_report(cli, run, hub, workshop, tmp_path):
    script = f"{HATE} <script>alert(1)</script>\todio"
    rows = [
        (HATE, 1, "<b>a"),
        (CALM, 1, "<b>a"),
        (script, 0, "b"),
        (CALM, 0, "b"),
        (corpus(160)[-1]["text"].upper() + "\u200b", 0, "b"),
    ]
    data = write_csv(tmp_path / "a.csv", [dict(zip(("text", "label", "group"), row, strict=True)) for row in rows])
    rival = workshop.train(tmp_path / "rival", "majority")  # it calls every text hate
    outputs = ["--report", tmp_path / "report.html", "--predictions", tmp_path / "run.tsv"]
    (summary,) = json.loads(
        cli("evaluate", data, "--model", run, "--by", "Group", "--against", rival, "--json", *outputs)
    )
    hate = summary["tasks"]["hate"]
    assert hate["classes"]["hate"] == {"precision": 0.5, "recall": 0.5, "f1": 0.5, "texts": 2}
    assert hate["macro_f1"] == pytest.approx((0.5 + 2 / 3) / 2)
    assert (hate["against"]["model"], hate["against"]["macro_f1"]) == (str(rival), pytest.approx(2 / 7))
    assert hate["against"]["lead"] == pytest.approx(hate["macro_f1"] - 2 / 7)
    assert summary["slices"]["group"]["b"]["false_positive_rate"] == pytest.approx(1 / 3)
    assert summary["slices"]["group"]["<b>a"]["false_negative_rate"] == 0.5
    assert "1 of these 5 texts were in the training data" in cli.err and "1 = hate (2)" in cli.err
    assert [line.split("\t")[::2] for line in (tmp_path / "run.tsv").read_text().splitlines()][1:3] == [
        ["3", "0"],
        ["4", "1"],
    ]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 3 and "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
    assert all(words in page for words in ("Mode full", "at the threshold", "perfect calibration", "Lead over rival"))
    assert "already exists" in cli("evaluate", data, "--model", run, *outputs, fails=True)
    hub.log.clear()
    assert "Task B, stereotype: macro-F1" in cli("evaluate", workshop.test_data, "--model", run) and hub.log == []


def test_the_report_in_fast_says_what_it_leaves_out(cli, run, tmp_path):
    data = write_csv(tmp_path / "a.csv", [{"text": f"{CALM} " * 40, "hs": 1}, {"text": HATE, "hs": 1}])
    cli("evaluate", data, "--model", run, "--mode", "fast", "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Mode fast" in page and "There is no chart" in page and re.search(r"\w ?…", page)


def test_predictions_stay_text_and_damaged_hashes_are_named(cli, run, tmp_path):
    data, copy = write_csv(tmp_path / "a.csv", [{"id": "=A1", "text": "=casa()", "hs": 0}]), tmp_path / "run"
    cli("evaluate", data, "--model", shutil.copytree(run, copy), "--predictions", tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text().startswith("'=A1\t'=casa()\t")
    (copy / "seen.safetensors").write_bytes((copy / "seen.safetensors").read_bytes()[:-3])
    assert "seen.safetensors is damaged" in cli("evaluate", data, "--model", copy, fails=True)


def test_calibrate_writes_an_ensemble_that_meets_its_goal(cli, run, clf, tmp_path):
    # This newsroom also calls a quarter of the harmless texts hate.
    rows = [row | {"hs": int(row["hs"] or row["id"] % 4 == 0)} for row in corpus(120, seed=2)]
    data = write_csv(tmp_path / "ours.csv", rows)
    assert "After, cross-validated" in cli("calibrate", data, "--model", run, "--recall", 0.95, "-o", tmp_path / "ours")
    (summary,) = json.loads(cli("evaluate", data, "--model", tmp_path / "ours", "--json"))
    assert summary["tasks"]["hate"]["classes"]["hate"]["recall"] >= 0.95
    assert probabilities(pipeline("haspeede-ensemble", model=str(tmp_path / "ours")), [CALM]) > probabilities(
        clf, [CALM]
    )
    cli("push", tmp_path / "ours", "org/calibrated")
    few = write_csv(tmp_path / "few.csv", rows[:99])
    same = write_csv(tmp_path / "same.csv", [row | {"text": CALM} for row in rows])
    assert "10 different ones" in cli("calibrate", same, "--model", run, "-o", tmp_path / "no", fails=True)
    assert "needs at least 100" in cli("calibrate", few, "--model", run, "-o", tmp_path / "no", fails=True)


def test_goals_take_the_most_useful_threshold_that_meets_them():
    margins, labels = np.array([5.0, 4, 3, 2, 1, 0]), np.array([1, 1, 0, 1, 0, 0])
    assert Goal(precision=0.75).fit(margins, labels).threshold == 1.5
    assert Goal(recall=0.6).fit(margins, labels).threshold == 3.5


def test_the_official_tweets_and_headlines_are_never_scored_as_one(cli, run, tmp_path):
    def rows(size, hateful, stereotypes):
        return [{"text": "casa", "hs": int(row < hateful), "stereotype": int(row < stereotypes)} for row in range(size)]

    def titles(rows):
        printed = cli("evaluate", write_csv(tmp_path / "test_all.csv", rows), "--model", run, "--json")
        return [(summary["title"], summary["texts"]) for summary in json.loads(printed)]

    tweets, headlines = rows(1263, 622, 569), rows(500, 181, 175)
    apart = [("HaSpeeDe 2 tweets", 1263), ("HaSpeeDe 2 headlines", 500)]
    assert titles(tweets + headlines) == titles(headlines + tweets) == apart
    assert titles(tweets[:9] + headlines + tweets[9:]) == [("HaSpeeDe 2 tweets and headlines, pooled", 1763)]


def test_the_first_papers_experiments(cli, workshop, tmp_path):
    recipe = workshop.arguments(tmp_path / "x", ONE_FAMILY + '[families.tiny-mlp]\nhead = "mlp"')[1:5]
    assert "no held-out predictions" in cli("experiment", "votes", tmp_path / "lab", fails=True)
    assert "| the vote | " in cli("experiment", "folds", tmp_path / "lab", *recipe, "--folds", 2)
    assert "Trained" not in cli("experiment", "folds", tmp_path / "lab", *recipe, "--folds", 2)
    target = shutil.copytree(tmp_path / "lab" / "split", tmp_path / "target")
    cli("experiment", "triples", tmp_path / "lab", "--save", target)
    _, _, best, *others = (tmp_path / "lab" / "triples.md").read_text().splitlines()
    sample = json.loads((target / "config.json").read_text())["voting"]["sample"]
    assert len(others) == 7 and best.startswith(f"| {sample['tiny-mean']} | {sample['tiny-mlp']} |")
    assert all(
        part in cli("experiment", "votes", tmp_path / "lab") for part in ("| pooled |", "| soft |", "| members |")
    )
    cli("experiment", "rates", tmp_path / "lab", *recipe, "--folds", 2, "--rates", 0.01, "--hidden-sizes", 16, 32)
    assert "| tiny-mlp | 0.01 | 32 |" in cli.out


def test_the_second_papers_grid(cli, workshop, tmp_path, monkeypatch):
    monkeypatch.setattr(ngram_fit, "TREES", 5)
    cli("experiment", "ngrams", tmp_path, "--data", workshop.data, "--folds", 2)
    rows = (tmp_path / "ngrams.md").read_text().splitlines()[2:]
    assert len(rows) == 12 and all(float(row.split("|")[5]) > 0.8 for row in rows)
