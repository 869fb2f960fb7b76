"""`adapt`, and the rule that it shares with `calibrate`: write nothing worse."""

import json
import re

import numpy as np
import pytest
from tiny import CALM, HATE, corpus, files_of, probabilities, python, write_csv
from transformers import pipeline

from hs_hub import Ensemble, HsHubError
from hs_hub.training import adaptation, recalibration


def policy(word, count, seed):
    """A site that also calls a text with `word` hate."""
    return [row | {"hs": int(row["hs"] or word in row["text"])} for row in corpus(count, seed)]


def accuracy(model, rows, mode="full"):
    answers = Ensemble.from_pretrained(model).with_settings(mode).predict([row["text"] for row in rows])
    return np.mean(answers.is_hate == [row["hs"] for row in rows])


@pytest.fixture(scope="module", autouse=True)
def few_anchors():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adaptation, "ANCHORS", 200)
        yield


@pytest.fixture(scope="module")
def adapted(run, tmp_path_factory, few_anchors):
    folder = tmp_path_factory.mktemp("adapted")
    rows = [*policy("gatto", 100, 4), {"id": 0, "text": "casa di Zampaglione 3331234567", "hs": 0, "stereotype": 0}]
    adaptation.adapt([str(write_csv(folder / "site.csv", rows))], folder / "model", str(run))
    return folder / "model"


@pytest.mark.parametrize("mode", ["full", "fast", "reference"])
def test_every_mode_follows_the_policy_on_new_texts(run, adapted, mode):
    unseen = policy("gatto", 200, 5)
    assert accuracy(run, unseen, mode) < 0.88 and accuracy(adapted, unseen, mode) > 0.93
    assert accuracy(adapted, policy("gatto", 100, 4), mode) >= 0.95


def test_texts_of_another_kind_keep_their_answers(run, adapted):
    others = ["Domani il consiglio comunale discute il bilancio.", "Quanto costa un biglietto per Verona?", "", "123"]
    old, new = (probabilities(pipeline("haspeede-ensemble", model=str(model)), others) for model in (run, adapted))
    assert new == pytest.approx(old, abs=0.1) and (new[2:] == old[2:]).all()


def test_it_can_be_adapted_again_and_keeps_both_lessons(cli, adapted, tmp_path):
    def both(count, seed):
        return [row | {"hs": int(row["hs"] or "cena" in row["text"])} for row in policy("gatto", count, seed)]

    blank = [row | {"hs": " "} for row in corpus(7)]
    printed = cli(
        "adapt", write_csv(tmp_path / "more.csv", both(120, 6) + blank), "--model", adapted, "-o", tmp_path / "b"
    )
    before, after = map(float, re.findall(r"macro-F1 ([\d.]+)", printed))
    assert after > before and "7 rows without a label were skipped" in cli.err
    assert accuracy(tmp_path / "b", both(200, 7)) > 0.9


def test_it_is_published_without_the_sites_words_and_runs_without_the_package(cli, hub, adapted, tmp_path):
    cli("push", adapted, "org/adapted")
    sent = b"".join(file for name, repo in hub.repos.items() if "adapted" in name for file in repo.files.values())
    assert not re.search(b"zampaglione|3331234567", sent, re.IGNORECASE)
    assert b"adapted to one site" in hub.repos["org/adapted"].files["README.md"]
    script = """import sys; sys.modules["hs_hub"] = None
from transformers import pipeline
print(pipeline(model="org/adapted", trust_remote_code=True)("sole gatto pane", details=True)[0]["hate_probability"])"""
    (here,) = probabilities(pipeline("haspeede-ensemble", model=str(adapted)), ["sole gatto pane"])
    assert float(python("-c", script, cwd=tmp_path)) == pytest.approx(here, abs=1e-4) and here > 0.5


def test_a_damaged_correction_is_an_error(adapted, tmp_path):
    Ensemble.from_pretrained(adapted).save_pretrained(tmp_path)
    (tmp_path / "correction.safetensors").write_bytes(b"damaged")
    with pytest.raises(HsHubError, match=r"The correction .* fails its checksum"):
        Ensemble.from_pretrained(tmp_path)


def test_a_queue_of_confirmed_hate_does_not_raise_other_texts(cli, run, clf, tmp_path):
    flagged = [row for row in corpus(80, seed=8) if row["hs"]]
    cli("adapt", write_csv(tmp_path / "queue.csv", flagged), "--model", run, "-o", tmp_path / "ours")
    calm = [row["text"] for row in corpus(80, seed=9) if not row["hs"]]
    ours = pipeline("haspeede-ensemble", model=str(tmp_path / "ours"))
    assert probabilities(ours, calm).mean() < probabilities(clf, calm).mean() + 0.05


def test_ngram_ensembles_and_single_members_adapt_too(cli, run, workshop, tmp_path):
    data = write_csv(tmp_path / "site.csv", policy("gatto", 80, 4))
    for number, model in enumerate([workshop.train(tmp_path / "logreg", "logreg"), run / "members" / "tiny-mlp-00"]):
        cli("adapt", data, "--model", model, "-o", tmp_path / str(number))
        assert accuracy(tmp_path / str(number), policy("gatto", 80, 4)) >= 0.95


def test_adapt_writes_nothing_worse_and_refuses_what_it_cannot_learn_from(cli, run, tmp_path, monkeypatch):
    def refusal(rows):
        return cli("adapt", write_csv(tmp_path / "a.csv", rows), "--model", run, "-o", tmp_path / "no", fails=True)

    assert "There are 2 different labelled texts" in refusal([{"text": text, "hs": 1} for text in (HATE, CALM) * 20])
    assert "no label in 'hs' yet" in refusal([row | {"hs": ""} for row in corpus(30)])
    own_answers = [{"text": row["text"], "hate_label": "hate", "hate_probability": 0.9} for row in corpus(30)]
    assert "has no label column" in refusal(own_answers)
    monkeypatch.setattr(adaptation, "_cross_validated", lambda taught, *_: -taught.margins)
    assert "would lower macro-F1" in refusal(corpus(40)) and not (tmp_path / "no").exists()


def test_calibrate_keeps_a_threshold_that_it_cannot_better(cli, run, tmp_path, monkeypatch):
    fit = recalibration.fit_calibration
    monkeypatch.setattr(recalibration, "fit_calibration", lambda margins, labels: fit(margins, labels, threshold=50))
    (tmp_path / "ours" / ".partial-killed").mkdir(parents=True)
    cli("calibrate", write_csv(tmp_path / "a.csv", corpus(120, seed=2)), "--model", run, "-o", tmp_path / "ours")
    thresholds = {Ensemble.from_pretrained(model).config.threshold for model in (run, tmp_path / "ours")}
    assert "The threshold stays" in cli.out and len(thresholds) == 1
    assert not any(name.startswith(".") for name in files_of(tmp_path / "ours"))


def test_calibrate_skips_blank_rows_and_takes_no_probabilities_from_a_queue(cli, run, tmp_path):
    rows = policy("gatto", 120, 2) + [row | {"hs": ""} for row in corpus(30)]
    cli("calibrate", write_csv(tmp_path / "a.csv", rows), "--model", run, "--recall", 0.95, "-o", tmp_path / "ours")
    old, new = (json.loads((model / "config.json").read_text())["hate"] for model in (run, tmp_path / "ours"))
    assert "30 rows without a label were skipped" in cli.err and "not a random sample" in cli.out
    assert new["threshold"] < old["threshold"] and new | {"threshold": 0} == old | {"threshold": 0}
