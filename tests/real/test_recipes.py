import json
import shutil

import pytest
from tiny import write_csv
from transformers import AutoTokenizer, BertConfig, BertModel, pipeline

from hs_hub.files.labels import read_labelled
from hs_hub.files.sources import open_source


@pytest.fixture
def corpus(data):
    return read_labelled(*open_source(str(data / "haspeede2"), "train"))


def balanced_sample(corpus, path, count):
    rows = [
        {"text": text, "hs": int(label)}
        for text, label in zip(corpus.texts, corpus.hate, strict=True)
        if len(text) < 90
    ]
    return write_csv(
        path, [row for label in (0, 1) for row in [row for row in rows if row["hs"] == label][: count // 2]]
    )


def test_every_official_row_is_read(data, corpus):
    tests = [read_labelled(table) for table in open_source(str(data / "haspeede2"), "test")]
    assert [len(table.texts) for table in (corpus, *tests)] == [6839, 1263, 500]


@pytest.mark.parametrize("encoder", ["google-bert/bert-base-multilingual-cased", "distilbert/distilbert-base-uncased"])
def test_paper_scaled_down_on_real_encoders(cli, corpus, tmp_path, encoder):
    sample = balanced_sample(corpus, tmp_path / "sample.csv", 64)
    cli(
        "train",
        "--encoder",
        encoder,
        "--members",
        1,
        "--data",
        sample,
        "-o",
        tmp_path / "run",
    )
    (summary,) = json.loads(cli("evaluate", sample, "--model", tmp_path / "run", "--json"))
    assert summary["tasks"]["hate"]["macro_f1"] > 0.6
    shutil.rmtree(tmp_path / "run")


def test_paper_scaled_down_on_albertos_shape_and_vocabulary(cli, data, corpus, tmp_path):
    config = json.loads((data / "alberto" / "config.json").read_text()) | {"num_hidden_layers": 1}
    BertModel(BertConfig(**config)).save_pretrained(tmp_path / "alberto")
    (tmp_path / "alberto" / "config.json").write_text(json.dumps(config))  # without model_type, as published
    shutil.copy(data / "alberto" / "vocab.txt", tmp_path / "alberto")
    sample = balanced_sample(corpus, tmp_path / "sample.csv", 480)
    cli("train", "--encoder", tmp_path / "alberto", "--members", 1, "--data", sample, "-o", tmp_path / "run")
    (result,) = pipeline("haspeede-ensemble", model=str(tmp_path / "run"))("Però", details=True)
    assert result["votes"].keys() == {"alberto-single", "alberto-single-2", "alberto-mlp"}
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "run" / "members" / "alberto-mlp-00")
    tokens = tokenizer.convert_ids_to_tokens(tokenizer("Però, 300 @anna!").input_ids)
    assert tokens == ["[CLS]", "però", "<", "##number", "##>", "<", "##user", "##>", "!", "[SEP]"]
    shutil.rmtree(tmp_path / "run")


@pytest.mark.parametrize(
    ("recipe", "tweets", "headlines"),
    [("logreg", 0.7057, 0.6212), ("svm", 0.7212, 0.6210), ("majority", 0.3366, 0.3894)],
)
def test_ngram_recipes_reach_their_published_scores(cli, data, tmp_path, recipe, tweets, headlines):
    cli("train", "--recipe", recipe, "--data", data / "haspeede2", "-o", tmp_path)
    scores = [
        one["tasks"]["hate"]["macro_f1"]
        for one in json.loads(cli("evaluate", data / "haspeede2", "--model", tmp_path, "--json"))
    ]
    assert scores[0] >= tweets - 0.015 and scores[1] >= headlines - 0.025
    assert recipe != "majority" or scores == pytest.approx([tweets, headlines], abs=1.1e-4)  # published cut off
