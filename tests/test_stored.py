"""What earlier releases saved. Each archive holds a run, what it was trained from, and the answers it gave then."""

import json
import tarfile
from pathlib import Path

import pytest
from tiny import files_of, probabilities
from transformers import pipeline


@pytest.mark.parametrize("archive", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def test_a_stored_run_answers_as_it_did_and_is_taken_up_again(archive, cli, tmp_path, monkeypatch):
    with tarfile.open(archive) as stored:
        stored.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    expected, members = json.loads(Path("expected.json").read_text()), files_of(Path("run/members"))

    def answers(mode, **options):
        return probabilities(
            pipeline("haspeede-ensemble", model="run", mode=mode, device="cpu", **options), list(expected)
        )

    assert answers("reference") == pytest.approx(list(expected.values()), abs=1e-4)
    assert (answers("fast") > 0.5).tolist() == [probability > 0.5 for probability in expected.values()]
    if had_student := Path("run/student.safetensors").exists():
        assert answers("fast", dtype="float32") == pytest.approx(json.loads(Path("fast.json").read_text()), abs=1e-3)
    printed = cli("train", "--recipe", "toy.toml", "--data", "toy.csv", "-o", "run")
    assert (
        "Trained" not in printed
        and ("Distilled" in printed) != had_student
        and files_of(Path("run/members")) == members
    )
    assert answers("reference") == pytest.approx(list(expected.values()), abs=1e-4)
    assert "Trained" in cli("train", "--recipe", "toy.toml", "--data", "toy.csv", "-o", "run", "--members", 3)
    profiles = {json.loads(file.read_text()).get("text_profile") for file in Path("run/members").glob("*/config.json")}
    assert profiles <= {None, "cased", "lower"}
