"""The texts, the clock and the table that all benchmarks use."""

import random
import time
from collections.abc import Callable
from typing import Any, Literal

from transformers import pipeline

from hs_hub import TASK
from hs_hub.files.labels import Labelled, read_labelled
from hs_hub.files.sources import open_source


def detector(**options: Any) -> Any:
    return pipeline(TASK, **options)  # type: ignore[call-overload]  # its overloads list only the stock tasks


def official(data: str, purpose: Literal["train", "test"]) -> list[Labelled]:
    return [read_labelled(table) for table in open_source(data, purpose)]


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


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
