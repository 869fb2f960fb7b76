"""The texts, the clock and the table that all benchmarks use."""

import random
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import psutil
from transformers import pipeline

from hs_hub import TASK
from hs_hub.files.labels import Labelled, read_labelled, read_unlabelled
from hs_hub.files.reader import read_table
from hs_hub.files.sources import open_source


def detector(**options: Any) -> Any:
    return pipeline(TASK, **options)  # type: ignore[call-overload]  # its overloads list only the stock tasks


def official(data: str, purpose: Literal["train", "test"]) -> list[Labelled]:
    return [read_labelled(table) for table in open_source(data, purpose)]


def beside(data: str, name: str) -> list[Labelled]:
    """A test set that lies beside the folder `data`, as docs/development.md lists them."""
    return official(str(Path(data).absolute().parent / name), "test")


def unlabelled(data: str, name: str) -> Labelled:
    """A file without labels for hate that lies beside the folder `data`."""
    return read_unlabelled(read_table(Path(data).absolute().parent / name))


def distinct(texts: list[str], count: int) -> list[str]:
    return random.Random(0).sample(sorted(set(texts)), count)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rate(classify: Callable[[list[str]], Any], texts: list[str]) -> float:
    """Texts a second, after a warm-up."""
    classify(["Un testo di prova #perscaldarsi 🙂"] * 2)
    return len(texts) / seconds(lambda: classify(texts))


def peak_bytes(*arguments: object, env: dict[str, str] | None = None) -> int:
    """The most memory that a new interpreter holds while it runs."""
    process, peak = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, env=env), 0
    while True:
        peak = max(peak, process.memory_info().rss)
        try:
            if process.wait(0.05):
                raise RuntimeError(f"{arguments} failed")
            return peak
        except psutil.TimeoutExpired:
            continue


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
