"""The same checks on the processor and, where there is one, on the accelerator. Other tests keep to the processor."""

import json
import os

import joblib
import numpy as np
import pytest
import torch
from tiny import CALM, HATE, ONE_FAMILY, TEXTS, launch, probabilities, python
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

from hs_hub import Ensemble
from hs_hub.members.encoders import best_device

BEST = best_device().type
on_each_device = pytest.mark.parametrize("device", sorted({"cpu", BEST}))
PLACE = """import json, torch
from hs_hub.training.processes import Processes, training_device
processes, device = Processes(), training_device()
gpus = [str(torch.cuda.get_device_properties(gpu).uuid) for gpu in range(torch.cuda.device_count())]
print(json.dumps([processes.rank, processes.count, device.type, torch.get_num_threads(), gpus]))
processes.finish()
"""


def environment(device):
    return os.environ | {"ACCELERATE_USE_CPU": str(device == "cpu")}


@on_each_device
@pytest.mark.parametrize(("mode", "tolerance"), [("reference", 1e-3), ("full", 0.05), ("fast", 0.2)])
def test_each_mode_answers_as_the_processor_does(run, device, mode, tolerance):
    exact = probabilities(pipeline("haspeede-ensemble", model=str(run), mode="reference", device="cpu"))
    clf = pipeline("haspeede-ensemble", model=str(run), mode=mode, device=device)
    assert probabilities(clf, TEXTS[:2]) == pytest.approx(exact[:2], abs=tolerance)
    assert next(clf.model.loaded.member(clf.model.members[0]).head.parameters()).device.type == device


@pytest.mark.parametrize("device_map", sorted({"auto", BEST}))
def test_device_map_and_to_place_ensembles_and_members(run, device_map):
    ensemble = Ensemble.from_pretrained(run, device_map=device_map, dtype="float32")
    there = ensemble.predict(TEXTS).hate_probability
    assert ensemble.loaded.device.type == BEST and ensemble.to("cpu").loaded.device.type == "cpu"
    assert np.abs(ensemble.predict(TEXTS).hate_probability - there).max() < 1e-3
    folder = run / "members" / "tiny-first-00"
    member = AutoModelForSequenceClassification.from_pretrained(folder, device_map=device_map)
    batch = AutoTokenizer.from_pretrained(folder)([HATE, CALM], padding=True, return_tensors="pt")
    assert member(**batch.to(BEST)).logits.argmax(1).tolist() == [1, 0]


@on_each_device
def test_a_run_trains_there_and_answers_on_the_processor(workshop, tmp_path, device):
    arguments = workshop.arguments(tmp_path / "run", ONE_FAMILY)
    assert f"device: {device}" in python("-m", "hs_hub", *arguments, "--members", 1, env=environment(device))
    clf = pipeline("haspeede-ensemble", model=str(tmp_path / "run"), mode="fast", device="cpu")
    assert [result["label"] for result in clf([HATE, CALM])] == ["hate", "not_hate"]


def test_launched_processes_share_out_the_gpus_and_the_cores(tmp_path):
    (tmp_path / "place.py").write_text(PLACE)
    printed = launch(2, tmp_path, tmp_path / "place.py", env=environment(BEST))
    first, second = sorted(json.loads(line.partition(":")[2]) for line in printed.splitlines())
    threads = max(1, joblib.cpu_count(only_physical_cores=True) // 2)
    assert (first[:4], second[:4]) == ([0, 2, BEST, threads], [1, 2, BEST, threads])
    assert len(first[4] + second[4]) == 2 * min(1, torch.cuda.device_count())
    assert len({*first[4], *second[4]}) == min(2, torch.cuda.device_count())


def test_one_launched_process_takes_all_the_cores(tmp_path):
    (tmp_path / "place.py").write_text(PLACE)
    printed = python("-m", "accelerate.commands.launch", "--num_processes", 1, tmp_path / "place.py")
    assert json.loads(printed)[:4] == [0, 1, BEST, joblib.cpu_count(only_physical_cores=True)]
