import hashlib
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from huggingface_hub import ModelCard, constants
from loopback_hub import READ_TOKEN, TOKEN
from tiny import HATE, ROOT, TEXTS, edit_json, files_of, probabilities, python, read_csv
from transformers import AutoModelForSequenceClassification, pipeline

from hs_hub import HsHubError
from hs_hub.hub import retry


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.01)


@pytest.fixture
def name(request):
    return "org/" + re.sub(r"[\W_]+", "-", request.node.name)[5:50].strip("-")


def repos_of(hub, name):
    return {repo: found for repo, found in hub.repos.items() if repo == name or repo.startswith(f"{name}-")}


def writes(hub):
    return [
        path
        for method, path in hub.log
        if "/commit/" in path or path.startswith("/blob") or path.endswith(("/create", "/items"))
    ]


def load(name, tmp_path, **options):
    return pipeline(
        "haspeede-ensemble", model=name, device="cpu", model_kwargs={"cache_dir": tmp_path / "cache"}, **options
    )


def test_a_push_is_private_whole_and_repeatable(cli, hub, run, clf, workshop, name, tmp_path):
    cli("push", run, name)
    repos = repos_of(hub, name)
    collection = hub.collections[f"{name}-1"]
    assert len(repos) == 7 and all(repo.private for repo in repos.values()) and collection["private"]
    assert {item["id"] for item in collection["items"]} == repos.keys()
    assert [path for path in writes(hub) if "/commit/" in path][-1] == f"/api/models/{name}/commit/main"
    secrets = [TOKEN, str(workshop.folder), str(ROOT), *(row["text"] for row in read_csv(workshop.data))]
    for repo in repos.values():
        assert not {"seen.safetensors", "run.json"} & repo.files.keys()
        assert not any(secret.encode() in content for secret in secrets for content in repo.files.values())
    assert probabilities(load(name, tmp_path)) == pytest.approx(probabilities(clf), abs=1e-6)
    assert len(list((tmp_path / "cache").glob("models--*"))) == 9  # with both encoders
    hub.log.clear()
    cli("push", run, name)
    assert writes(hub) == []
    cli("push", run, name, "--public")
    assert not any(repo.private for repo in repos.values()) and not collection["private"] and writes(hub) == []


def test_a_dry_run_asks_the_hub_nothing(cli, hub, run):
    hub.log.clear()
    lines = cli("push", run, "org/dry", "--dry-run").splitlines()
    assert re.fullmatch(r" +[\d,]+ bytes  org/dry-tiny-first-00", lines[0]) and "7 private repositories" in lines[-1]
    assert hub.log == []
    assert "NAMESPACE/NAME" in cli("push", run, "dry", "--dry-run", fails=True)


def test_private_work_never_enters_a_public_repository(cli, hub, run, name):
    hub.add(f"{name}-other-mean-01", {})
    assert f"{name}-other-mean-01 is public" in cli("push", run, name, fails=True)
    assert "holds another model (bert)" in cli("push", run, "tiny/bert", "--public", fails=True)
    assert writes(hub) == []


def test_a_single_member_is_pushed_privately_too(hub, run, name, tmp_path):
    member = AutoModelForSequenceClassification.from_pretrained(run / "members" / "tiny-first-00")
    member.push_to_hub(name)
    assert hub.repos[name].private and load(name, tmp_path)(HATE)[0]["label"] == "hate"
    hub.add(f"{name}-open", {})
    with pytest.raises(HsHubError, match="open is public"):
        member.push_to_hub(f"{name}-open")
    with pytest.raises(HsHubError, match="Call its push_to_hub"):
        member.save_pretrained(tmp_path / "saved", push_to_hub=True)
    assert not hub.repos[f"{name}-open"].files


@pytest.mark.parametrize(
    ("token", "message"), [("", "hf auth login"), ("hf_wrong", "hf auth login"), (READ_TOKEN, "write access")]
)
def test_a_missing_token_or_right_gets_one_line(cli, run, monkeypatch, token, message):
    monkeypatch.setenv("HF_TOKEN", token)
    assert message in cli("push", run, "org/refused", fails=True) and len(cli.err.splitlines()) == 1


def test_rate_limits_and_server_errors_are_waited_out(cli, hub, run, clf, name, tmp_path):
    faults = {
        "/api/repos/create": [429, 429],
        f"/api/models/{name}/commit/main": [500, "cut"],
        "/api/collections": [503],
    }
    hub.fault = lambda method, path: faults[path].pop() if faults.get(path) else None
    cli("push", run, name)
    assert not any(faults.values()) and "answered 429; waiting" in cli.err and "did not answer; waiting" in cli.err
    assert probabilities(load(name, tmp_path)) == pytest.approx(probabilities(clf), abs=1e-6)


def test_a_proxys_error_page_is_waited_out(cli, hub, run, name):
    pages = [503]
    hub.fault = lambda method, path: pages.pop() if pages and path == "/api/validate-yaml" else None
    cli("push", run, name)
    assert not pages and "waiting" in cli.err and hub.repos[name].files


def push_with_xet(run, name, tmp_path):
    environment = os.environ | {"HF_HUB_DISABLE_XET": "0", "HF_XET_CACHE": str(tmp_path)}
    command = [sys.executable, ROOT / "push_ensemble.py", run, name]
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=120)


def test_a_push_goes_through_xet(hub, run, clf, name, tmp_path):
    # The stand-in doesn't rebuild files from Xet's chunks, so it knows them beforehand by their hashes.
    hub.blobs |= {hashlib.sha256(content).hexdigest(): content for content in files_of(run).values()}
    assert push_with_xet(run, name, tmp_path).returncode == 0
    assert sum("/xorbs/" in path for _, path in hub.log) >= len(repos_of(hub, name)) == 7
    assert not any("/lfs/" in path for _, path in hub.log)
    assert probabilities(load(name, tmp_path)) == pytest.approx(probabilities(clf), abs=1e-6)


@pytest.mark.parametrize("refused", ["/xet-write-token/", "/xorbs/"])
def test_xets_refusal_is_not_waited_out(hub, run, name, tmp_path, refused):
    hub.fault = lambda method, path: 403 if refused in path else None
    done = push_with_xet(run, name, tmp_path)
    assert done.returncode == 1 and "You may not write" in done.stderr.splitlines()[-1]


def test_a_cut_push_leaves_the_old_ensemble_and_goes_on_later(cli, hub, run, clf, name, tmp_path, workshop):
    cli("push", run, name)
    first = hub.repos[name].head
    other = workshop.train(tmp_path / "other", "seed = 1\n" + (run.parent / "toy.toml").read_text())
    hub.fault = lambda method, path: "cut" if "other-mean-00/commit" in path else None
    assert "Run the command again" in cli("push", other, name, "--wait", 0.001, fails=True)
    assert probabilities(load(name, tmp_path)) == pytest.approx(probabilities(clf), abs=1e-6)
    hub.fault = lambda method, path: None
    hub.log.clear()
    cli("push", other, name)
    assert sum("/commit/" in path for path in writes(hub)) == 3
    assert probabilities(load(name, tmp_path)) != pytest.approx(probabilities(clf), abs=1e-6)
    assert probabilities(load(name, tmp_path, revision=first)) == pytest.approx(probabilities(clf), abs=1e-6)


def test_tokens_offline_mode_and_damaged_members(hub, run, clf, name, tmp_path, monkeypatch):
    clf.push_to_hub(name)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(OSError):
        load(name, tmp_path)
    load(name, tmp_path, token=READ_TOKEN).save_pretrained(tmp_path / "saved")
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        hub.log.clear()
        for source in (name, str(tmp_path / "saved")):
            assert probabilities(load(source, tmp_path)) == pytest.approx(probabilities(clf), abs=1e-6)
        assert hub.log == []
    hub.repos[f"{name}-tiny-mlp-01"].files["adapters.safetensors"] += b" "
    with pytest.raises(HsHubError, match="tiny-mlp-01 is damaged"):
        load(name, tmp_path / "second", token=TOKEN)
    del hub.repos[f"{name}-tiny-mlp-00"]
    with pytest.raises(HsHubError, match="member tiny-mlp-00 from"):
        load(name, tmp_path / "third", token=TOKEN)


def test_a_saved_folder_uploaded_as_one_repository_loads(hub, clf, name, tmp_path):
    clf.save_pretrained(tmp_path / "saved")
    hub.add(name, files_of(tmp_path / "saved"))
    assert probabilities(load(name, tmp_path)) == pytest.approx(probabilities(clf), abs=1e-6)
    assert (
        AutoModelForSequenceClassification.from_pretrained(name, subfolder="members/tiny-mlp-00").config.mlp_size == 50
    )


def test_with_the_package_no_code_from_the_repository_runs(hub, clf, name):
    clf.push_to_hub(name)
    for repo in repos_of(hub, name).values():
        repo.files.update({file: b"raise SystemExit('the code ran')" for file in repo.files if file.endswith(".py")})
    for loaded in (pipeline("haspeede-ensemble", model=name), pipeline(model=name, trust_remote_code=True)):
        assert loaded(HATE)[0]["label"] == "hate"


def test_without_the_package_the_repositorys_code_gives_the_same(clf, run, name, tmp_path):
    clf.push_to_hub(name)
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["hs_hub", "peft", "datasets", "evaluate", "accelerate", "openpyxl", "stop_words"]))
import pytest
from transformers import AutoModelForSequenceClassification as Auto, AutoTokenizer, pipeline
member = "{name}-tiny-first-00"
with pytest.raises(ValueError):
    Auto.from_pretrained(member, trust_remote_code=False)
for source in (member, sys.argv[1]):
    batch = AutoTokenizer.from_pretrained(source, trust_remote_code=True)("{HATE}", return_tensors="pt")
    assert Auto.from_pretrained(source, trust_remote_code=True)(**batch).logits.argmax() == 1
pipeline(model="{name}", trust_remote_code=True).save_pretrained("saved")
stock = pipeline("text-classification", model="{name}", trust_remote_code=True)
assert [result["label"] for result in stock(["{HATE}", "casa"])] == ["hate", "not_hate"]
for source in ("{name}", "saved"):
    clf = pipeline(model=source, trust_remote_code=True, device="cpu")
    print([result["hate_probability"] for result in clf({TEXTS!a}, details=True)])"""
    environment = os.environ | {"HF_HOME": str(tmp_path / "home")}
    printed = python("-c", script, run / "members" / "tiny-first-00", cwd=tmp_path, env=environment).splitlines()
    assert [json.loads(line) for line in printed] == [pytest.approx(probabilities(clf), abs=1e-4)] * 2


def test_cards_are_valid_measured_and_their_snippets_run(cli, hub, run, workshop, name, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    edit_json(copy / "config.json", lambda config: config["about"].update(data=["<img src=x> [a](b) {{ 7 * 7 }}"]))
    (summary,) = json.loads(cli("evaluate", workshop.test_data, "--model", copy, "--record", "--json"))
    cli("push", copy, name)
    for repo, snippets in ((name, 2), (f"{name}-tiny-mlp-00", 3)):
        card = ModelCard(hub.repos[repo].files["README.md"].decode())
        assert card.data.license == "unknown" and "tiny/bert" in card.data.base_model and card.data.eval_results
        assert r"\<img src=x\> \[a\](b) {{ 7 \* 7 }}" in card.text and "tweet-preprocessor" in card.text
        code = re.findall(r"```python\n(.*?)```", card.text, re.DOTALL)
        assert len(code) == snippets
        for snippet in code:
            exec(snippet, {})
    result, second, *_ = ModelCard(hub.repos[name].files["README.md"].decode()).data.eval_results
    assert (result.task_name, second.task_name) == ("Hate speech", "Stereotype")
    assert result.metric_value == round(summary["tasks"]["hate"]["macro_f1"], 4)


def test_ninety_members(cli, hub, run, name, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")

    def multiply(config):
        for family, members in config["families"].items():
            for number in range(2, 30):
                members.append(members[number % 2] | {"name": f"{family}-{number:02}"})
                shutil.copytree(copy / "members" / members[number % 2]["name"], copy / "members" / members[-1]["name"])
        config["voting"]["sample"] = dict(zip(config["families"], (20, 25, 30), strict=True))

    edit_json(copy / "config.json", multiply)
    cli("push", copy, name)
    assert len(repos_of(hub, name)) == len(hub.collections[f"{name}-1"]["items"]) == 91
    assert probabilities(load(name, tmp_path)) == pytest.approx(probabilities(load(str(copy), tmp_path)), abs=1e-6)
