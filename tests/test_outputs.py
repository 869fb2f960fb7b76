"""A recipe shaped like `bundled`: several corpora, a model's labels, all outputs, and heads on a shared adapter."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny import CALM, HATE, corpus, files_of, probabilities, read_csv, write_csv
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, pipeline

from hs_hub import Ensemble, HsHubError
from hs_hub.files.labels import target_labels
from hs_hub.members.outputs import TARGETS
from hs_hub.members.quantisation import has_int8
from hs_hub.training.adapters import adaptable, freeze_in_int8
from hs_hub.training.corpora import read_corpora
from hs_hub.training.examples import Examples
from hs_hub.training.hashed import content_hashes
from hs_hub.training.recipe import load_recipe
from hs_hub.training.shared_stage import stage_rows

RECIPE = """
model_labels = "model.tsv"
test_texts = "tests.tsv"
surroundings = "news"

[data.main]
model_weight = 0.25
asides = 0.3

[data.talk]
sources = ["talk.csv"]
labels = "toxicity"
where = { lang = "it" }

[data.news]
sources = ["news.tsv"]
labels = "harmless"
conll = true
passages = 20

[data.posts]
sources = ["posts.csv"]
labels = "none"

[shared]
adapted_layers = 3
holdout = 0.25
holdout_data = ["main", "talk"]
int8 = true
stages = [
    { epochs = 5, learning_rate = 1e-2, copies = "no", shuffle = true, dropout = 0.0 },
    { epochs = 5, learning_rate = 1e-2, copies = "instead", blend = 0.75, dropout = 0.0 },
]

[defaults]
count = 2
encoder = "tiny/bert"
max_tokens = 24
adapted_layers = 0
pooling = "mean"
toxicity = true
targets = true
epochs = 2
learning_rate = 3e-3
data = { main = 0.5, talk = 1.0 }
lexicon_weight = 1.0
lexicon_data = { main = 1.0, posts = 0.5 }
toxicity_lexicon = { talk = 2.0, main = 0.5 }

[families.mean]
stereotype = true
[families.attention]
pooling = "attention"
[families.mlp]
head = "mlp"

[vote]
data = ["main"]
"""
ROWS = corpus(160)


def labelled(row):
    """Texts with a train are toxic, and hate is against women if it has a cat."""
    target = "women" if "gatto" in row["text"] else "origin"
    return {"hs": row["hs"], "toxicity": int("treno" in row["text"]), "targets": target * row["hs"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    posts = [{"text": "libro feccia libro", "hs": 1}, {"text": "un testo che nessuno ha etichettato", "hs": 0}]
    known = [ROWS[0] | {"hs": 0}, *ROWS[1:], posts[0]]
    hashes = content_hashes(row["text"] for row in known)
    rows = [{"hash": key} | labelled(row) for key, row in zip(hashes, known, strict=True)]
    write_csv(folder / "model.tsv", rows, delimiter="\t")
    write_csv(folder / "tests.tsv", [{"hash": content_hashes([f"@anna {ROWS[1]['text'].upper()}!"])[0]}])
    talk = [
        {"comment_text": row["text"], "lang": "it", "toxic": labelled(row)["toxicity"]} for row in corpus(120, 3)[60:]
    ]
    write_csv(folder / "talk.csv", [*talk, {"comment_text": "hola", "lang": "es", "toxic": 0}])
    write_csv(folder / "posts.csv", posts)
    (folder / "news.tsv").write_text("Sole\tO\nmare\tO\ne\tO\npane\tO\n.\tO\nCasa\tO\nnuova\tO\n\nCena\tO\n!\tO\n")
    (folder / "toy.toml").write_text(RECIPE)
    return folder


@pytest.fixture(scope="module")
def trained(workshop, folder):
    return workshop.train(folder / "run", RECIPE)


@pytest.fixture(scope="module")
def recipe(folder):
    return load_recipe(str(folder / "toy.toml"))


@pytest.fixture(scope="module")
def examples(recipe, workshop):
    return Examples(recipe, read_corpora(recipe, [str(workshop.data)]))


def texts_of(examples, name):
    return [text for text, of in zip(examples.texts, examples.column("corpus"), strict=True) if of == name]


def test_each_corpus_teaches_what_it_labels(examples):
    assert texts_of(examples, "news") == ["Sole mare e pane.", "Casa nuova", "Cena!"]
    assert texts_of(examples, "posts") == ["libro feccia libro"] and "hola" not in examples.texts
    talk = examples.labels[examples.column("corpus") == "talk"]
    assert (talk[talk[:, 2] == 0, 0] == 0).all() and -1 in talk[talk[:, 2] == 1, 0] and (talk[:, 1] == -1).all()


def test_a_models_label_softens_the_corpuss_own_and_test_texts_stay_out(examples):
    assert (examples.texts[0], examples.labels[0, 0], examples.soft_labels[0, 0]) == (ROWS[0]["text"], 1, 0.75)
    assert not any(ROWS[1]["text"] in text for text in examples.texts)


def test_asides_occur_in_both_classes_and_a_stage_takes_them_instead(examples, recipe):
    altered = examples.column("altered")
    assert 0.3 < examples.labels[altered, 0].mean() < 0.7
    plain, replaced = (stage_rows(examples, stage) for stage in recipe.shared.stages)
    assert len(plain) == len(replaced) and not altered[plain].any() and altered[replaced].any()
    assert set(examples.column("group")[plain]) == set(examples.column("group")[replaced])


def test_the_shared_adapter_is_a_blend_of_its_stages(trained):
    first, second, final = (
        load_file(trained / "training" / f"shared{end}.safetensors") for end in ("-stage-1", "-stage-2", "")
    )
    name = "encoder.encoder.layer.2.output.LayerNorm.bias"
    assert not torch.equal(first[name], second[name])
    torch.testing.assert_close(final[name], 0.25 * first[name] + 0.75 * second[name])


@pytest.mark.parametrize("mode", ["full", "fast"])
def test_one_pass_gives_toxicity_and_targets(trained, mode):
    clf = pipeline("haspeede-ensemble", model=str(trained), mode=mode)
    women, origin = clf(["gatto odio gatto sole", "treno schifo treno mare"], details=True)
    assert women["toxicity_probability"] < 0.5 < origin["toxicity_probability"]
    assert [max(one["targets"], key=one["targets"].get) for one in (women, origin)] == ["women", "origin"]
    assert list(women["targets"]) == list(TARGETS) and women["label"] == origin["label"] == "hate"


def test_an_ensemble_without_them_gives_none(clf):
    (result,) = clf(HATE, details=True)
    assert result["targets"] is result["toxicity_probability"] is None


def test_score_adds_them(cli, trained, tmp_path):
    posts = write_csv(tmp_path / "posts.csv", [{"text": "gatto odio gatto sole"}, {"text": CALM}])
    cli("score", posts, "-o", tmp_path / "out.csv", "--add", "target", "toxicity", "--model", trained)
    hateful, calm = read_csv(tmp_path / "out.csv")
    assert (hateful["hate_target"], calm["hate_target"]) == ("women", "")
    assert float(hateful["toxicity_probability"]) < 0.5 < float(calm["toxicity_probability"])


def test_evaluate_scores_them_even_without_labels_of_hate(cli, trained, run, folder, tmp_path):
    test = write_csv(tmp_path / "test.csv", [{"text": row["text"]} | labelled(row) for row in corpus(120, seed=1)])
    both, toxic = json.loads(cli("evaluate", test, folder / "talk.csv", "--json", "--model", trained))
    assert both["targets"]["texts"] == 60 and both["targets"]["accuracy"] > 0.8
    assert min(both["toxicity"]["roc_auc"], toxic["toxicity"]["roc_auc"]) > 0.9 and not toxic["tasks"]
    assert "area under the ROC curve" in cli("evaluate", folder / "talk.csv", "--model", trained)
    assert "labelled only for toxicity" in cli("evaluate", folder / "talk.csv", "--model", run, fails=True)


@pytest.mark.parametrize(
    ("cell", "named"),
    [
        ("Ethnicity/ Origin: romani", ["roma"]),
        ("Ethnicity/ Origin: people of color", ["origin"]),
        ("trans people", ["lgbt"]),
        ("jews women", ["jews", "women"]),
    ],
)
def test_targets_are_read_as_corpora_name_them(cell, named):
    assert target_labels(cell) == [int(target in named) for target in TARGETS]
    assert set(target_labels("Christians")) == {-1}


def test_robustness_finds_what_a_profile_fails_to_undo(cli, workshop, trained, tmp_path):
    (sound,) = json.loads(cli("evaluate", workshop.test_data, "--robustness", "--json", "--model", trained))
    for change in ("wrapped in HTML", "in quotation marks", "look-alike letters"):
        assert sound["robustness"][change]["hate"] == sound["robustness"][change]["not_hate"] == 1
    old = workshop.train(tmp_path / "run", '[ngrams.words]\nmodel = "logreg"\ntext_profile = "cased"\n')
    printed = cli("evaluate", workshop.test_data, "--robustness", "--model", old)
    assert "missed" in next(line for line in printed.splitlines() if "look-alike" in line)


@pytest.mark.parametrize("name", ["mean-00", "attention-01", "mlp-00"])
def test_without_code_the_adapter_is_stored_once_and_members_still_load_alone(trained, tmp_path, name):
    Ensemble.from_pretrained(trained).save_pretrained(tmp_path / "small", code=False)
    assert [file for file in files_of(tmp_path / "small") if "shared" in file] == ["shared.safetensors"]
    clf, member = pipeline("haspeede-ensemble", model=str(tmp_path / "small")), tmp_path / "small" / "members" / name
    assert probabilities(clf) == pytest.approx(probabilities(pipeline("haspeede-ensemble", model=str(trained))))
    expected = clf.model.predict([HATE, CALM + " cena"]).logits[:, [one.name for one in clf.model.members].index(name)]
    tokens = AutoTokenizer.from_pretrained(member)([HATE, CALM + " cena"], padding=True, return_tensors="pt")
    with torch.no_grad():
        output = AutoModelForSequenceClassification.from_pretrained(member)(**tokens)
    ours = np.column_stack([output.logits[:, 1], output.toxicity_logits, output.target_logits])
    assert ours == pytest.approx(np.delete(expected, 1, axis=1), abs=0.1 if clf.dtype == torch.bfloat16 else 1e-4)
    clf.save_pretrained(tmp_path / "whole")
    alone = shutil.copytree(tmp_path / "whole" / "members" / name, tmp_path / "alone")
    assert pipeline("haspeede-ensemble", model=str(alone))(HATE)[0]["label"] == "hate"
    (tmp_path / "small" / "shared.safetensors").write_bytes(b"damaged")
    with pytest.raises(HsHubError, match=r"shared\.safetensors fails its checksum"):
        Ensemble.from_pretrained(tmp_path / "small")


def test_corpora_that_cannot_be_downloaded_are_named_before_anything_else(cli, tmp_path, hub):
    cli("train", "--recipe", "bundled", "-o", tmp_path / "run", fails=True)
    assert "request form at https://github.com/dnozza/ami2020" in cli.err and "HODI_2023" in cli.err
    assert not hub.log and not (tmp_path / "run").exists()


def test_a_family_that_does_not_vote_does_not_calibrate(workshop, tmp_path):
    words = '[ngrams.words]\nmodel = "logreg"\n'
    alone = workshop.train(tmp_path / "alone", words)
    beside = workshop.train(
        tmp_path / "beside", words + '[ngrams.idle]\nmodel = "bayes"\n[vote]\nsample = { words = 1 }'
    )
    assert Ensemble.from_pretrained(alone).config.hate == Ensemble.from_pretrained(beside).config.hate


@pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="int8 needs an x86 processor with AVX2")
def test_gradients_through_int8_point_the_same_way(workshop):
    base, gradients = AutoModel.from_pretrained(workshop.encoders["bert"]).requires_grad_(False).eval(), []
    for in_int8 in (False, True):
        torch.manual_seed(0)
        encoder = adaptable(base, layers=3, rank=2)
        if in_int8:
            freeze_in_int8(encoder)
        layer = encoder.encoder.layer[0]
        layer.output.dense(layer.intermediate(torch.randn(16, 32))).square().sum().backward()
        gradients.append(layer.intermediate.dense.lora_B["default"].weight.grad.flatten())
    assert 0.99 < torch.cosine_similarity(*gradients, dim=0) < 1
