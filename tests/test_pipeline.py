import json
import os
import shutil

import numpy as np
import pandas
import pytest
import torch
from datasets import Dataset
from tiny import CALM, HATE, PLAIN, TEXTS, edit_json, probabilities, python
from transformers import pipeline
from transformers.pipelines.pt_utils import KeyDataset

from hs_hub import HsHubError
from hs_hub.ensemble.loaded_members import Block
from hs_hub.ensemble.modeling import BLOCK_CHARACTERS, blocks


def load(folder, **options):
    return pipeline("haspeede-ensemble", model=str(folder), **{"device": "cpu"} | options)


def labels(results):
    return [result["label"] for result in results]


def test_results_are_shaped_as_stock_text_classification(clf):
    (result,) = clf(HATE)
    assert result.keys() == {"label", "score"} and result["label"] == "hate" and result["score"] > 0.5
    assert labels(clf([CALM, HATE])) == ["not_hate", "hate"]
    assert labels(clf(CALM, top_k=None)) == ["not_hate", "hate"]
    (both,) = clf([HATE], top_k=None)
    assert labels(both) == ["hate", "not_hate"] and both[0]["score"] + both[1]["score"] == pytest.approx(1)
    assert labels(clf({"text": HATE, "text_pair": None}, truncation=True)) == ["hate"]


def test_details(clf):
    hate, calm = clf([HATE, CALM + " gatto gatto"], details=True)
    assert hate["votes"] == {family: {"hate": 2, "asked": 2} for family in ("tiny-first", "tiny-mlp", "other-mean")}
    assert hate["hate_probability"] > 0.5 > calm["hate_probability"]
    assert hate["stereotype_probability"] < calm["stereotype_probability"]
    assert json.loads(json.dumps(hate)) == hate


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        iter,
        np.array,
        lambda texts: (text for text in texts),
        lambda texts: pandas.Series(texts, index=range(len(texts), 0, -1)),
        lambda texts: Dataset.from_dict({"text": texts})["text"],
        lambda texts: KeyDataset(Dataset.from_dict({"text": texts}), "text"),
    ],
)
def test_any_container_gives_one_result_a_text(clf, wrap):
    assert labels(clf(wrap(TEXTS), batch_size=2)) == labels(clf(TEXTS))
    assert clf([]) == []


def test_a_generator_is_read_lazily(clf):
    texts = iter([HATE, CALM, None])
    assert next(clf(texts, batch_size=2))["label"] == "hate"
    assert list(texts) == [None]


@pytest.mark.parametrize(
    ("options", "tolerance"), [({"mode": "reference"}, 1e-4), ({"mode": "fast"}, 0.02), ({"dtype": "bfloat16"}, 0.02)]
)
def test_a_result_does_not_depend_on_its_neighbours(run, clf, options, tolerance):
    other = load(run, **options)
    alone = [probabilities(other, [text])[0] for text in TEXTS]
    assert probabilities(other) == pytest.approx(alone, abs=tolerance)
    assert labels(other(TEXTS)) == labels(clf(TEXTS))


@pytest.mark.parametrize("text", ["", "   ", "https://example.org/odio", "@odio"])
def test_a_text_without_words_is_not_hate(clf, text):
    assert labels(clf(text)) == ["not_hate"]


def test_half_an_emoji_harms_nothing(clf):
    assert probabilities(clf, [HATE + " \ud83d", CALM]) == pytest.approx(probabilities(clf, [HATE, CALM]), abs=0.02)


def test_long_texts_are_read_to_their_end(clf):
    harmless = " ".join(np.random.RandomState(0).choice(PLAIN, 400))
    assert labels(clf([harmless, f"{harmless} odio schifo feccia"])) == ["not_hate", "hate"]


def test_blocks_are_bounded_in_characters():
    assert [len(block) for block in blocks(["a" * (BLOCK_CHARACTERS // 2)] * 5)] == [2, 2, 1]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([CALM, None], {}, "position 1 is None"),
        (pandas.Series([CALM, CALM, float("nan")]), {}, "position 2 is nan"),
        (None, {}, "is None, not a string"),
        (pandas.DataFrame({"text": [CALM]}), {}, "Pass its column"),
        ([CALM, "a" * 100_001], {}, "position 1 has 100,001 characters"),
        (CALM, {"sample": {"tiny-mlp": 3}}, "tiny-mlp is 3, and it has 2 members"),
        (CALM, {"votes": "soft"}, "no option 'votes'"),
    ],
)
def test_bad_calls_name_their_cause(clf, inputs, options, message):
    with pytest.raises(HsHubError, match=message):
        clf(inputs, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "turbo"}, "no mode 'turbo'"),
        ({"device": "cuda:99"}, "device 'cuda:99'"),
        ({"mode": "reference", "dtype": torch.bfloat16}, "float32"),
    ],
)
def test_bad_settings_name_their_cause(run, options, message):
    with pytest.raises(HsHubError, match=message):
        load(run, **options)


def test_each_drawn_member_runs_once_however_many_runs_draw_it(clf, monkeypatch):
    asked, ask = [], Block.ask
    monkeypatch.setattr(Block, "ask", lambda block, files, rows: asked.append(files.name) or ask(block, files, rows))
    (result,) = clf(HATE, sample={"tiny-mlp": 1}, runs=40, details=True)
    assert asked == ["tiny-mlp-00", "tiny-mlp-01"]
    assert result["votes"]["tiny-first"] == {"hate": 0, "asked": 0}


def test_members_that_do_not_fit_in_memory_take_turns(run, clf):
    frugal = load(run, memory_limit=0)
    assert not frugal.model.loaded.resident
    assert probabilities(frugal) == pytest.approx(probabilities(clf), abs=1e-6)


def test_the_threshold_moves_the_score_but_not_the_probability(run, clf, tmp_path):
    edit_json(
        shutil.copytree(run, tmp_path / "copy") / "config.json", lambda config: config["hate"].update(threshold=50)
    )
    moved = load(tmp_path / "copy")
    assert labels(moved(HATE)) == ["not_hate"]
    assert probabilities(moved) == pytest.approx(probabilities(clf))


def test_a_saved_pipeline_works_offline_in_a_new_process(run, tmp_path):
    saved = load(run, vote="soft")
    saved.save_pretrained(tmp_path / "saved")
    script = f"""
import sys, hs_hub, transformers
assert not {{"fastapi", "ray", "peft", "datasets"}} & set(sys.modules)
clf = transformers.pipeline("haspeede-ensemble", model=sys.argv[1], device="cpu")
print([result["hate_probability"] for result in clf({TEXTS!a}, details=True)])"""
    printed = python("-c", script, tmp_path / "saved", env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert json.loads(printed) == pytest.approx(probabilities(saved), abs=1e-4)
    assert str(run) not in (tmp_path / "saved" / "config.json").read_text()
    with pytest.raises(HsHubError, match="not empty"):
        saved.save_pretrained(tmp_path / "saved")


def test_classify_command(cli, run):
    assert cli("classify", HATE, "\x1b[2Jsole", "--model", run).split()[0] == "hate"
    assert "\x1b" not in cli.out
    assert labels(json.loads(cli("classify", HATE, CALM, "--json", "--model", run))) == ["hate", "not_hate"]
    assert "Can't get the model org/absent" in cli("classify", HATE, "--model", "org/absent", fails=True)
