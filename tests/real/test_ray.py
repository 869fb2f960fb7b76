import os
import subprocess
import sys
import time

import psutil
from tiny import corpus, read_csv, write_csv


def busy_workers(parent):
    for child in parent.children(recursive=True):
        try:
            title = " ".join(child.cmdline())
        except psutil.Error:
            continue
        if title.startswith("ray::") and "_Worker" in title and title.strip().endswith("submit"):
            yield child


def test_ray_gives_the_single_process_result_though_a_worker_is_killed(cli, tmp_path):
    model = tmp_path / "model"
    cli("train", "--recipe", "logreg", "--data", write_csv(tmp_path / "toy.csv", corpus(100)), "-o", model)
    files = [write_csv(tmp_path / f"{seed}.csv", corpus(rows, seed)) for seed, rows in ((1, 15_000), (2, 50))]
    cli("score", *files, "--model", model, "-o", tmp_path / "alone")
    command = [
        sys.executable,
        "-m",
        "hs_hub",
        "score",
        *files,
        "--model",
        model,
        "-o",
        tmp_path / "ray",
        "--ray",
        "--workers",
        "1",
    ]
    with psutil.Popen(command, env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}, stdin=subprocess.DEVNULL) as job:
        while not (workers := list(busy_workers(job))):
            assert job.poll() is None, "the job ended before a worker was seen scoring"
            time.sleep(0.02)
        workers[0].kill()
        assert job.wait() == 0
    for file in files:
        assert read_csv(tmp_path / "ray" / file.name) == read_csv(tmp_path / "alone" / file.name)
