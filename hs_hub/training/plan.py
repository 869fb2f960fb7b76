"""What a run is about to do, and roughly what that costs."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..encoders import fastest_dtype
from ..units import duration, size
from .corpora import Corpora
from .distil import texts_to_distil
from .recipe import Recipe, Stage, TransformerFamily
from .shared_stage import stage_rows
from .workbench import Workbench, reading_of

# The share of a device's matrix speed that training in small batches reaches.
EFFICIENCY = {"cpu": 0.6}
ACCELERATOR_EFFICIENCY = 0.05
NGRAM_BYTES_A_ROW = 3000
LONG_RUN_SECONDS = 3 * 3600


@dataclass
class Cost:
    operations: float = 0
    shared_operations: float = 0  # what more processes don't divide
    disk: float = 0
    scratch: float = 0


def _speed(device: torch.device) -> float:
    """Operations a second, from a moment of matrix products."""
    size = 768 if device.type == "cpu" else 4096
    matrix = torch.ones(size, size, device=device, dtype=fastest_dtype(device))
    best = math.inf
    for _ in range(8):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        best = min(best, time.perf_counter() - start)
    return 2 * size**3 / best * EFFICIENCY.get(device.type, ACCELERATOR_EFFICIENCY)


def estimate(bench: Workbench, pending: dict[str, int]) -> Cost:
    """`pending` is the number of members still to train in each family."""
    cost, examples, shared = Cost(), bench.examples, bench.recipe.shared
    frozen: dict[object, float] = {}
    cost.disk = NGRAM_BYTES_A_ROW * len(examples.texts) * sum(pending[name] for name in bench.recipe.ngrams)
    for name, family in bench.recipe.families.items():
        if not pending[name]:
            continue
        settings = bench.base(family).settings
        width, depth = settings["hidden_size"], settings["num_hidden_layers"]
        layer = _layer_weights(settings)
        whole = 4 * (depth * layer + width * settings["vocab_size"])
        tokens = _tokens(bench, family, examples.rows(family.data))
        seen = family.draws if family.repeat_rows else 1 - math.exp(-family.draws)
        first = bench.first_layer(family, family.adapted_layers)
        passes = 3 if family.adapted_layers is None else 2  # frozen weights need no gradient
        each = 2 * layer * (depth - first) * tokens * (passes * family.epochs * seen + math.exp(-family.draws))
        cost.operations += pending[name] * each
        if family.adapted_layers is None:
            cost.disk += pending[name] * whole
            continue
        frozen[reading_of(family)] = max(frozen.get(reading_of(family), 0), 2 * layer * first * tokens)
        adapted = family.rank * (depth - first) + (shared.rank * shared.adapted_layers if shared else 0)
        cost.disk += pending[name] * (36 * width * adapted + (600_000 if family.lexicon_weight else 100_000))
        cost.disk += 0 if bench.base(family).commit else whole / len(bench.recipe.families)
        cost.scratch += 2 * width * tokens
        if shared and not bench.shared_file.is_file() and not cost.shared_operations:
            below = bench.first_layer(family, shared.adapted_layers)
            stages: list[Stage] = shared.stages
            cost.shared_operations = sum(
                2
                * layer
                * _tokens(bench, family, stage_rows(examples, stage))
                * (below + 2 * (depth - below) * stage.epochs)
                for stage in stages
            )
    cost.shared_operations += sum(frozen.values()) + _student_operations(bench, texts_to_distil(bench, pending))
    return cost


def _layer_weights(settings: dict[str, Any]) -> int:
    """Each costs two operations a token."""
    return int(4 * settings["hidden_size"] ** 2 + 2 * settings["hidden_size"] * settings["intermediate_size"])


def _student_operations(bench: Workbench, count: int) -> float:
    """The whole ensemble answers each of the student's texts."""
    recipe, rows = bench.recipe, bench.examples.rows(bench.recipe.student.data)
    if not count:
        return 0
    own, shared = 0.0, {}
    for family in recipe.families.values():
        settings, first = bench.base(family).settings, bench.first_layer(family, family.adapted_layers)
        each_layer = 2 * _layer_weights(settings) * count * _tokens(bench, family, rows) / len(rows)
        own += each_layer * family.count * (settings["num_hidden_layers"] - first)
        shared[reading_of(family)] = each_layer * first
    return own + sum(shared.values())


def _tokens(bench: Workbench, family: TransformerFamily, rows: np.ndarray) -> int:
    windows = bench.windows(family).ids
    return sum(len(windows[window]) for window in bench.window_of(family, rows))


def _family_line(recipe: Recipe, name: str) -> str:
    if name in recipe.ngrams:
        return f"{recipe.ngrams[name].model} on n-grams"
    family = recipe.families[name]
    trained = {None: "fully fine-tuned", 0: "no layers of its own"}.get(
        family.adapted_layers, f"adapters on the upper {family.adapted_layers} layers"
    )
    return f"{family.encoder}, {trained}, {family.head} head, {family.epochs:g} epochs"


def describe(bench: Workbench, corpora: Corpora, pending: dict[str, int], cost: Cost, processes: int) -> str:
    recipe, device = bench.recipe, bench.device
    seconds = (cost.operations / max(1, min(processes, sum(pending.values()))) + cost.shared_operations) / _speed(
        device
    )
    lines = [f"Plan for recipe {recipe.name}, into {bench.run.path}"]
    lines += [
        f"  data {corpus}: {table.name}, {len(table.texts):,} texts; {table.mapping}"
        for corpus, tables in corpora.tables.items()
        for table in tables
    ]
    if recipe.shared:
        lines.append(
            f"  shared adapter: the upper {recipe.shared.adapted_layers} layers, {len(recipe.shared.stages)} stages"
        )
    lines += [
        f"  family {name}: {count} members, {pending[name]} to train; {_family_line(recipe, name)}"
        for name, count in recipe.sizes.items()
    ]
    if texts := texts_to_distil(bench, pending):
        lines.append(f"  student for mode fast: {texts:,} texts, once the members are finished")
    time_needed = f"about {duration(seconds)}" if recipe.families else "a few minutes at most"
    lines.append(f"  time: {time_needed} on {device.type}, in {processes} process{'es' * (processes > 1)}")
    lines.append(f"  disk: about {size(cost.disk)}, and {size(cost.scratch * processes)} more while it runs")
    if device.type == "cpu" and (seconds > LONG_RUN_SECONDS or recipe.name == "paper"):
        lines.append(f"Without a GPU this would take about {duration(seconds)}. `--recipe quick` is made for a laptop.")
    return "\n".join(lines)
