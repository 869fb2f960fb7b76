import json
import shutil
import subprocess
import sys
import time

import datasets
import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from tiny import (
    CALM,
    HATE,
    ONE_FAMILY,
    RECIPE,
    ROOT,
    corpus,
    files_of,
    launch,
    make_encoder,
    read_csv,
    write_csv,
)
from transformers import pipeline

from hs_hub.members.encoders import fastest_dtype
from hs_hub.training import transformer_member
from hs_hub.training.corpora import read_corpora
from hs_hub.training.examples import Examples, balancing_weights
from hs_hub.training.recipe import load_recipe, recipe_names

FULL = ONE_FAMILY.replace("adapted_layers = 2", "repeat_rows = true").replace("6e-3", "2e-3")
SHARED = f"""{ONE_FAMILY}
[data.main]
typos = 0.3
context = 0.3
balance = "length"
[shared]
adapted_layers = 3
holdout = 0.25
stages = [{{ epochs = 1, learning_rate = 1e-2 }}, {{ epochs = 2, learning_rate = 1e-2 }}]
"""


def answers(folder):
    return [result["label"] for result in pipeline("haspeede-ensemble", model=str(folder))([HATE, CALM])]


def manifest(folder):
    return json.loads((folder / "config.json").read_text())


def test_the_paper_recipe_is_the_papers():
    recipe = load_recipe("paper")
    assert recipe.sizes == {"alb-single": 30, "db-single": 30, "db-mlp": 30}
    assert recipe.saved_vote.sample == {"db-single": 20, "db-mlp": 25, "alb-single": 30}
    assert [family.learning_rate for family in recipe.families.values()] == [6e-5, 6e-5, 5e-5]
    assert recipe.with_members(4).saved_vote.sample == {"db-single": 3, "db-mlp": 4, "alb-single": 4}
    moved = recipe.with_encoder("org/My.Encoder", None)
    assert moved.saved_vote.sample == {"my-encoder-single": 30, "my-encoder-single-2": 20, "my-encoder-mlp": 25}
    assert {family.text_profile for family in moved.families.values()} == {"cased-2"}


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_trains_on_haspeede_by_default(name):
    assert load_recipe(name).data["main"].sources == ["evalitahf/hatespeech_detection"]
    assert all(family.text_profile.endswith("-2") for family in load_recipe(name).all_families.values())


def test_out_of_bag_rows_are_those_that_the_seed_left_out(run, workshop):
    recipe = load_recipe(str(run.parent / "toy.toml"))
    examples = Examples(recipe, read_corpora(recipe, [str(workshop.data)]))
    left_out = []
    for name in ("tiny-mlp-00", "tiny-mlp-01"):
        seed = json.loads((run / "training" / f"{name}.json").read_text())["seed"]
        left_out.append([int(row["id"]) for row in read_csv(run / "training" / "out-of-bag" / f"{name}.csv")])
        assert left_out[-1] == np.flatnonzero(examples.bag(examples.rows(None), 1.0, seed) == 0).tolist()
        assert 0.25 < len(left_out[-1]) / 160 < 0.5
    assert left_out[0] != left_out[1]
    assert manifest(run)["about"]["out_of_bag"]["macro_f1"] > 0.9 and manifest(run)["hate"]["slope"] != 1
    assert {file.suffix for file in run.rglob("*") if file.is_file()} <= {
        ".json",
        ".safetensors",
        ".py",
        ".csv",
        ".lock",
    }


def test_repeated_texts_are_in_or_out_of_a_bag_together(tmp_path):
    rows = corpus(40)
    data = write_csv(tmp_path / "twice.csv", rows + [row | {"text": row["text"].upper()} for row in rows])
    recipe = load_recipe("quick")
    examples = Examples(recipe, read_corpora(recipe, [str(data)]))
    counts = examples.bag(examples.rows(None), 1.0, seed=1)
    assert counts[:40].tolist() == counts[40:].tolist() and 0 in counts


@pytest.mark.parametrize(
    ("balance", "kinds"), [("length", ("breve", "un testo lungo")), ("form", ("una nota URL", "una nota mia"))]
)
def test_balance_removes_the_shortcut(balance, kinds):
    second = np.arange(4000) >= 2000
    labels = (np.random.RandomState(0).rand(4000) < np.where(second, 0.6, 0.2)).astype(int)
    weights = balancing_weights(labels, [kinds[int(kind)] for kind in second], balance)
    for half in (second, ~second):
        assert np.average(labels[half], weights=weights[half]) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("recipe", "kind"), [(FULL, "camembert"), (FULL, "bert"), (ONE_FAMILY, "bert")], ids=["full", "full", "adapters"]
)
def test_a_run_on_a_local_encoder_outlives_it(workshop, tmp_path, recipe, kind):
    encoder = make_encoder(tmp_path / "private-encoder", kind)
    run = workshop.train(tmp_path / "run", recipe, "--members", 1, "--encoder", encoder)
    if recipe == FULL:
        name = "embeddings.word_embeddings.weight"
        trained = load_file(run / "members" / "private-encoder-mean-00" / "model.safetensors")[f"encoder.{name}"]
        assert (trained != load_file(encoder / "model.safetensors")[name]).any(dim=1).sum() == 17  # words, CLS, SEP
    shutil.rmtree(encoder)
    assert answers(run) == ["hate", "not_hate"]
    assert not any(str(tmp_path).encode() in content for content in files_of(run).values())


def test_rows_that_the_shared_stage_saw_are_never_out_of_bag(workshop, tmp_path):
    run = workshop.train(tmp_path / "run", SHARED)
    recipe = load_recipe(str(tmp_path / "toy.toml"))
    examples = Examples(recipe, read_corpora(recipe, [str(workshop.data)]))
    rows = [int(row["row"]) for file in (run / "training" / "out-of-bag").iterdir() for row in read_csv(file)]
    assert rows and examples.held_out[rows].all() and not examples.column("altered")[rows].any()
    assert answers(run) == answers(run / "members" / "tiny-mean-01") == ["hate", "not_hate"]
    before = manifest(run)
    for lost in ("shared.safetensors", "shared-stage-2.safetensors", "tiny-mean-00.json"):
        (run / "training" / lost).unlink()
    assert manifest(workshop.train(run, SHARED)) == before


def test_two_processes_train_the_members_that_one_does(workshop, run, tmp_path):
    precision = "bf16" if fastest_dtype(torch.device("cpu")) == torch.bfloat16 else "no"
    arguments = workshop.arguments(tmp_path / "run")[1:]
    printed = launch(2, tmp_path, "--mixed_precision", precision, ROOT / "train.py", *arguments)
    assert [sum(f"{rank}]:Trained" in line for line in printed.splitlines()) for rank in (0, 1)] == [3, 3]
    assert manifest(tmp_path / "run") == manifest(run)


def test_a_killed_run_keeps_its_members_and_ends_the_same(workshop, run, tmp_path, cli):
    arguments, first = workshop.arguments(tmp_path / "run"), tmp_path / "run" / "training" / "tiny-first-00.json"
    with subprocess.Popen([sys.executable, "-m", "hs_hub", *arguments]) as process:
        while not first.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "run" / "config.json").exists()
    assert "Trained tiny-first-00" not in cli(*arguments) and "Trained other-mean-01" in cli.out
    assert manifest(tmp_path / "run") == manifest(run)


def test_a_run_grows_and_mends_but_never_shrinks_or_mixes(workshop, run, tmp_path, cli):
    copy = shutil.copytree(run, tmp_path / "copy")
    arguments, before = workshop.arguments(copy), files_of(copy)
    assert "already has 2 members" in cli(*arguments, "--members", 1, fails=True)
    assert "different set of training data" in cli(*arguments, "--data", workshop.test_data, fails=True)
    with FileLock(copy / "training" / "process-1.lock"):
        assert "Another run is using" in cli(*arguments, fails=True)
    assert "different recipe.families.tiny-first.epochs" in cli(
        *workshop.arguments(copy, RECIPE.replace("epochs = 6", "epochs = 3")), fails=True
    )
    assert files_of(copy).items() >= before.items()
    (copy / "members" / "tiny-mlp-00" / "adapters.safetensors").write_bytes(b"damaged")
    assert cli(*workshop.arguments(copy), "--members", 3).count("Trained") == 4
    assert [members[:2] for members in manifest(copy)["families"].values()] == list(manifest(run)["families"].values())
    assert set(manifest(copy)["voting"]["sample"].values()) == {3}


def test_a_folder_with_other_files_is_left_alone(workshop, tmp_path, cli):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "config.json").write_text("mine")
    assert "holds files that no run left" in cli(*workshop.arguments(tmp_path / "notes"), fails=True)
    assert files_of(tmp_path / "notes") == {"config.json": b"mine"}


def test_the_plan_comes_first_and_names_quick(workshop, tmp_path, cli):
    plan = cli(*workshop.arguments(tmp_path / "run", "paper"), "--encoder", "tiny/bert", "--dry-run")
    assert all(part in plan for part in ("160 texts", "30 to train", "device: cpu", "disk: about", "--recipe quick"))
    assert not (tmp_path / "run").exists()


def test_a_collapsed_member_is_trained_again_with_a_new_seed(workshop, tmp_path, cli, monkeypatch):
    seeds, fit = [], transformer_member.fit

    def fit_but_spoil_the_first(context, member, *arguments, seed, **options):
        fit(context, member, *arguments, seed=seed, **options)
        member.head.bias.data += 0 if seeds else 1000
        seeds.append(seed)

    monkeypatch.setattr(transformer_member, "fit", fit_but_spoil_the_first)
    assert "it is discarded" in cli(*workshop.arguments(tmp_path / "run", ONE_FAMILY), "--members", 1)
    assert len(set(seeds)) == 2 and answers(tmp_path / "run") == ["hate", "not_hate"]


@pytest.mark.parametrize(
    ("recipe", "data", "message"),
    [
        (ONE_FAMILY, "text,hs\ncasa,1\nsole,\n", "line 3: the label in 'hs' is missing"),
        (ONE_FAMILY, "text,hs\ncasa,1\nsole,forse\n", "line 3: it is not clear whether 'forse'"),
        (ONE_FAMILY, "text,hs\ncasa,1\nsole,1\n", "has a single class"),
        (ONE_FAMILY, "", "is empty"),
        (ONE_FAMILY, "text,hs\n", "is empty"),
        (ONE_FAMILY, "text,hs\n" + "casa,1\ncasa,0\n" * 4, "collapsed to one answer"),
        (ONE_FAMILY + "epocs = 2", None, "unknown key 'families.tiny-mean.epocs'"),
        (ONE_FAMILY + "epochs = 0", None, "epochs: Input should be greater than 0"),
        (ONE_FAMILY + "[vote]\nsample = { tiny-mean = 3 }", None, "is 3, and it has 2 members"),
        (ONE_FAMILY + 'encoder = "tiny/absent"', None, "Can't get the encoder tiny/absent"),
        (ONE_FAMILY + "learning_rate = 1e30", None, "loss of tiny-mean-00 is not finite"),
        ("speedy", None, "no recipe 'speedy'"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_input_stops_with_one_message(workshop, tmp_path, cli, recipe, data, message):
    file = None if data is None else tmp_path / "data.csv"
    if file:
        file.write_text(data)
    assert message in cli(*workshop.arguments(tmp_path / "run", recipe, file), fails=True)
    assert not (tmp_path / "run" / "config.json").exists()


def test_a_run_that_finished_nothing_does_not_block_its_folder(workshop, tmp_path, cli):
    cli(*workshop.arguments(tmp_path / "run", ONE_FAMILY + "learning_rate = 1e30"), fails=True)
    assert answers(workshop.train(tmp_path / "run", ONE_FAMILY, "--members", 1)) == ["hate", "not_hate"]


def test_the_default_data_is_the_dev_split_on_the_hub(monkeypatch):
    def split(texts):
        features = datasets.Features(
            {"full_text": datasets.Value("string"), "hs": datasets.ClassLabel(names=["hate", "nothate"])}
        )
        return datasets.Dataset.from_dict({"full_text": texts, "hs": [0, 1]}, features)

    served = {"evalitahf/hatespeech_detection": {"test_all": split(["a", "b"]), "dev": split([HATE, CALM])}}
    monkeypatch.setattr(datasets, "load_dataset", served.__getitem__)
    corpora = read_corpora(load_recipe("quick"))
    (table,) = corpora.tables["main"]
    assert (table.texts, table.hate.tolist(), corpora.licence) == ([HATE, CALM], [1, 0], "cc-by-nc-sa-4.0")


def test_an_unreachable_data_set_is_named(cli, tmp_path):
    assert "org/absent is not a file or folder here" in cli("train", "--data", "org/absent", "-o", tmp_path, fails=True)
