"""Each feature from the start of a new process to its end, at the usual size and at ten times that."""

import csv
import os
import runpy
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hs_hub import BUNDLED, Ensemble
from hs_hub.files.labels import Labelled
from hs_hub.members.files import MemberFiles

from .common import header, official, peak_bytes, row

TEXTS = 1000
PREPARE = """import csv, hs_hub, sys
for row in csv.DictReader(open(sys.argv[1], encoding="utf-8")): hs_hub.prepare_text(row["text"], "undisguised-2")"""


def _table(path: Path, tweets: Labelled, rows: int) -> Path:
    """Past the tweets' number they come round again, rotated by a word, so that no text repeats."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "hs"])
        for number in range(rows):
            turn, tweet = divmod(number, len(tweets.texts))
            words = tweets.texts[tweet].split()
            writer.writerow([" ".join(words[turn:] + words[:turn]), tweets.hate[tweet]])
    return path


def _ensemble(folder: Path, copies: int) -> Path:
    """The bundled ensemble with each member several times over."""
    bundled = Ensemble.from_pretrained(BUNDLED)
    families = {
        family: [entry | {"name": f"{entry['name']}-{copy}"} for entry in entries for copy in range(copies)]
        for family, entries in bundled.config.families.items()
    }
    members = [MemberFiles(f"{one.name}-{copy}", one.folder) for one in bundled.members for copy in range(copies)]
    voting = bundled.config.voting | {"sample": {family: len(entries) for family, entries in families.items()}}
    Ensemble(replace(bundled.config, families=families, voting=voting, student=None), members).save_pretrained(folder)
    return folder


def _commands(folder: Path, tweets: Labelled, times: int) -> dict[str, list[object]]:
    folder.mkdir()
    table, model = _table(folder / "in.csv", tweets, TEXTS * times), _ensemble(folder / "model", times)
    ours, fast = ["-m", "hs_hub"], ["--mode", "fast"]
    return {
        f"prepare_text, {TEXTS:,} tweets": ["-c", PREPARE, table],
        f"score, fast, {TEXTS:,} tweets": [*ours, "score", table, "-o", folder / "out.csv", *fast],
        f"evaluate with a report, fast, {TEXTS:,} tweets": [*ours, "evaluate", table, "--report", folder / "a", *fast],
        f"calibrate, fast, {TEXTS:,} tweets": [*ours, "calibrate", table, "-o", folder / "calibrated", *fast],
        "explain, a text of one tweet": [*ours, "explain", " ".join(tweets.texts[:times])],
        "load and classify, 9 members": [*ours, "classify", "Ciao", "--model", model],
        "push to a Hub on loopback, 9 members": [*ours, "push", model, f"org/times-{times}"],
    }


def _measure(command: list[object], env: dict[str, str] | None = None) -> tuple[float, float]:
    start = time.perf_counter()
    peak = peak_bytes(*command, env=env)
    return time.perf_counter() - start, peak / 1e9


def run(data: str) -> None:
    tweets = official(data, "test")[0]
    stand_in = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "loopback_hub.py"))
    hub = os.environ | {"HF_ENDPOINT": stand_in["Hub"]().url, "HF_TOKEN": stand_in["TOKEN"], "HF_HUB_DISABLE_XET": "1"}
    header("Command", "seconds", "peak GB", "ten times the size: seconds", "peak GB")
    for statement in ("from transformers import pipeline", "import hs_hub"):
        row(statement, *_measure(["-c", statement]), "", "")
    with TemporaryDirectory() as folder:
        usual, large = (_commands(Path(folder, str(times)), tweets, times) for times in (1, 10))
        for name in usual:
            env = hub if "push" in usual[name] else None
            row(name, *_measure(usual[name], env), *_measure(large[name], env))
