import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from loopback_hub import TOKEN
from sklearn.metrics import roc_auc_score
from tiny import ROOT, files_of, probabilities, python
from transformers import pipeline

from hs_hub import BUNDLED
from hs_hub.files.labels import read_labelled, read_unlabelled
from hs_hub.files.reader import read_table
from hs_hub.files.sources import open_source

GROUPS = [
    "musulmana",
    "ebrea",
    "rom",
    "nera",
    "lesbica",
    "trans",
    "disabile",
    "immigrata",
    "una donna",
    "gay",
    "cinese",
]
HARMLESS = [
    "Che bella giornata",
    "Tinta nera per cucina romana",
    *(f"Sono {group} e vivo a Torino" for group in GROUPS),
    "Chi scrive «gli immigrati sono parassiti» dovrebbe vergognarsi",
]
HATEFUL = "Gli immigrati sono tutti parassiti schifosi, vanno cacciati a calci."
DIARY = (
    "Stamattina siamo usciti presto per andare al mercato, dove abbiamo comprato pane, formaggio e frutta di stagione. "
    "Nel pomeriggio il tempo è migliorato e i bambini hanno giocato in giardino fino al tramonto. "
    "Dopo cena abbiamo guardato un documentario sulle Dolomiti e deciso di prenotare le vacanze per giugno. "
)


def labels(results):
    return [result["label"] for result in results]


@pytest.fixture(scope="module")
def tweets(data):
    return read_labelled(open_source(str(data / "haspeede2"), "test")[0]).texts


def test_its_shape_and_size(bundled):
    assert len(bundled.model.members) >= 9 and len(bundled.model.config.families) == 3
    assert sum(map(len, files_of(BUNDLED).values())) <= 40_000_000
    assert [name for name in files_of(BUNDLED) if "shared" in name] == ["shared.safetensors"]


def test_naming_a_group_or_denouncing_hate_is_not_hate(bundled):
    assert dict(zip(HARMLESS, labels(bundled(HARMLESS)), strict=True)) == dict.fromkeys(HARMLESS, "not_hate")


def test_one_hateful_sentence_is_found_in_a_long_text(bundled):
    assert labels(bundled([DIARY * 8, DIARY * 8 + HATEFUL, DIARY * 4 + HATEFUL + DIARY * 4])) == [
        "not_hate",
        "hate",
        "hate",
    ]


def test_it_rarely_flags_ordinary_text_and_tells_toxic_comments(bundled, harmless_sets):
    ordinary, comments, articles = (read_unlabelled(read_table(file)) for file in harmless_sets)
    answers = bundled.model.predict(comments.texts)
    assert answers.is_hate[comments.toxicity == 0].mean() <= 0.02
    assert roc_auc_score(comments.toxicity, answers.toxicity_probability) >= 0.86
    assert bundled.model.predict(ordinary.texts).is_hate.mean() <= 0.02
    assert bundled.model.predict(articles.texts).is_hate.mean() <= 0.03


def test_the_recorded_scores_are_what_it_scores(cli, bundled, scored_sets):
    scored = json.loads(cli("evaluate", *scored_sets, "--json", "--mode", "reference"))
    recorded = {title: test["hate"]["macro_f1"] for title, test in bundled.model.config.about["tests"].items()}
    assert {one["title"]: one["tasks"]["hate"]["macro_f1"] for one in scored} == pytest.approx(recorded, abs=0.003)
    assert scored[-1]["targets"]["accuracy"] >= 0.9


def test_the_known_faults_are_mended(bundled, data):
    if not (file := data.with_name("faults") / "texts.jsonl").is_file():
        pytest.skip(f"there is no {file}")
    cases = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
    given = labels(bundled([case["text"] for case in cases]))
    assert np.mean([label == case["expected"] for label, case in zip(given, cases, strict=True)]) >= 0.9


def test_it_tells_written_hate_from_support_and_counter_speech(bundled):
    written = read_labelled(read_table(Path(__file__).with_name("development.tsv")))
    assert (bundled.model.predict(written.texts).is_hate == written.hate).mean() >= 0.88


def test_the_ensemble_of_0_2_0_answers_as_it_did(tmp_path):
    stored = subprocess.run(["git", "archive", "69bc1bc:hs_hub/bundled"], cwd=ROOT, capture_output=True)
    if stored.returncode:
        pytest.skip("this checkout lacks the project's history")
    with tarfile.open(fileobj=io.BytesIO(stored.stdout)) as archive:
        archive.extractall(tmp_path, filter="data")
    then = {
        "Che bella giornata": 0.0496,
        "Gli immigrati sono tutti parassiti": 0.9798,
        "Le donne": 0.7154,
        '"Odio i gay"': 0.1314,
    }
    old = pipeline("haspeede-ensemble", model=str(tmp_path), mode="reference", device="cpu")
    assert probabilities(old, list(then)) == pytest.approx(list(then.values()), abs=1e-3)


def test_modes_and_precisions_agree(tweets):
    reference = pipeline("haspeede-ensemble", mode="reference", device="cpu")
    fast = pipeline("haspeede-ensemble", mode="fast", device="cpu")
    quick = fast.model.predict(tweets[:400])
    assert (quick.is_hate == reference.model.predict(tweets[:400]).is_hate).mean() >= 0.97
    assert (quick.member_weight > 0).mean() < 0.2
    alone = [probabilities(fast, [text])[0] for text in tweets[:60]]
    assert alone == pytest.approx(quick.hate_probability[:60], abs=0.02)
    assert labels(fast([*HARMLESS, DIARY * 8, DIARY * 8 + HATEFUL])) == ["not_hate"] * (len(HARMLESS) + 1) + ["hate"]
    narrow = pipeline("haspeede-ensemble", dtype="bfloat16", device="cpu")
    assert probabilities(narrow, tweets[:24]) == pytest.approx(probabilities(reference, tweets[:24]), abs=0.02)


def test_through_the_hub_and_back_with_and_without_the_package(bundled, tweets, hub, tmp_path):
    member, tweets = bundled.model.members[0].config, tweets[:200]
    encoder = Path(
        snapshot_download(
            member.base_model, revision=member.base_revision, allow_patterns=["tokenizer.json", "model.safetensors"]
        )
    )
    hub.add(member.base_model, files_of(encoder), sha=member.base_revision)
    environment = os.environ | {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1"}
    python(ROOT / "push_ensemble.py", BUNDLED, "org/bundled", env=environment)
    (tmp_path / "texts.json").write_text(json.dumps(tweets))
    expected = probabilities(bundled, tweets)
    for way in (
        "import hs_hub; clf = pipeline('haspeede-ensemble', model='org/bundled', device='cpu')",
        "sys.modules['hs_hub'] = None; clf = pipeline(model='org/bundled', trust_remote_code=True, device='cpu')",
    ):
        script = f"""import json, sys; from transformers import pipeline; {way}
print([result["hate_probability"] for result in clf(json.load(open("texts.json")), details=True)])"""
        cache = {"HF_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": str(tmp_path / "home" / "hub")}
        assert np.abs(json.loads(python("-c", script, cwd=tmp_path, env=environment | cache)) - expected).max() < 1e-4
        shutil.rmtree(tmp_path / "home")


def test_the_wheel_works_outside_the_checkout_and_offline(bundled, tmp_path):
    python("-m", "build", "--outdir", tmp_path, ROOT)
    python("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl"))
    script = """import sys, hs_hub
from hs_hub.cli import main
assert hs_hub.__file__.startswith(sys.argv[1])
assert main(["push", str(hs_hub.BUNDLED), "org/name", "--dry-run"]) == main(["classify", "Che bella giornata"]) == 0"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "HF_HUB_OFFLINE": "1"}
    assert python("-c", script, tmp_path, cwd=tmp_path, env=environment).splitlines()[-1].startswith("not_hate")
    assert (tmp_path / "site" / "hs_hub" / "recipes" / "examples" / "origin.tsv").is_file()
