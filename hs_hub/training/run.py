"""A training run, from recipe to ensemble. Every recipe goes through here."""

import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ..configuration_ensemble import EnsembleConfig
from ..errors import HsHubError
from ..evaluation.metrics import macro_f1
from ..units import duration, size
from .assemble import assemble, member_names
from .corpora import Corpora
from .distil import with_student
from .examples import Examples
from .ngram_member import train_ngram
from .plan import describe, estimate
from .processes import Processes, training_device
from .recipe import Recipe
from .run_folder import RunFolder
from .shared_stage import train_shared
from .transformer_member import train_transformer
from .workbench import Workbench

# These may change between runs in one folder: they say where things lie, how many members there are, or what
# is fitted on them afterwards.
MOVABLE: Any = {
    "name": True,
    "student": True,
    "model_labels": True,
    "test_texts": True,
    "data": {"__all__": {"sources", "recognise", "obtain"}},
    "families": {"__all__": {"count", "encoder", "revision"}},
    "vote": {"sample"},
}


def _identity(bench: Workbench) -> dict[str, Any]:
    recipe = bench.recipe
    return {
        # Without its defaults, so that a key added by a later release doesn't make an old run look different.
        "recipe": recipe.model_dump(mode="json", exclude=MOVABLE, exclude_defaults=True),
        "encoder": {name: bench.base(family).identity() for name, family in recipe.families.items()},
        "set of training data": bench.examples.fingerprint(),
    }


def _train_member(bench: Workbench, family: str, name: str, about: dict[str, Any]) -> None:
    start, recipe, examples = time.monotonic(), bench.recipe, bench.examples
    staged = bench.run.scratch / name
    if family in recipe.families:
        logits, seed = train_transformer(bench, recipe.families[family], name, staged, about)
    else:
        logits, seed = train_ngram(examples, recipe.ngrams[family], name, staged, about)
    bench.run.accept(name, staged, {"seed": seed}, examples, logits)
    unseen = ~np.isnan(logits[:, 0])
    score = (
        f", out-of-bag macro-F1 {macro_f1(examples.labels[unseen, 0], logits[unseen, 0] >= 0):.3f}"
        if unseen.any()
        else ""
    )
    print(f"Trained {name} in {duration(time.monotonic() - start)}{score}.", flush=True)


def _announce(bench: Workbench, corpora: Corpora, processes: int) -> list[tuple[str, str]]:
    """Print the plan, and return the members still to train."""
    run, names = bench.run, member_names(bench.recipe)
    pending = [(family, name) for family in names for name in names[family] if not run.is_finished(name)]
    counts = {family: sum(of == family for of, _ in pending) for family in names}
    cost = estimate(bench, counts)
    print(describe(bench, corpora, counts, cost, processes), flush=True)
    free = shutil.disk_usage(
        next(folder for folder in (run.path, *run.path.absolute().parents) if folder.exists())
    ).free
    if cost.disk + cost.scratch * processes > free:
        raise HsHubError(
            f"{run.path} has only {size(free)} free. Make room, or use fewer --members or another --output."
        )
    return pending


def train(
    recipe: Recipe, corpora: Corpora, output: Path, processes: Processes | None = None, *, dry_run: bool = False
) -> EnsembleConfig | None:
    """Train what `output` still lacks. Returns the ensemble's manifest, in the leading process."""
    processes, run = processes or Processes(), RunFolder(output)
    if run.started_with().get("format_version") == 1:
        recipe = recipe.with_first_profiles()
    bench = Workbench(recipe, Examples(recipe, corpora), run, training_device())
    if dry_run:
        if processes.leads:
            _announce(bench, corpora, processes.count)
        return None
    about = {"recipe": recipe.name, "licence": corpora.licence, "data": corpora.credits}
    identity, pending = _identity(bench), None
    with ExitStack() as stack:
        if processes.leads:
            stack.enter_context(run.held(processes.rank))
            run.begin(identity, recipe.sizes)
            pending = _announce(bench, corpora, processes.count)
            if recipe.shared and pending and not bench.shared_file.is_file():
                train_shared(bench, recipe.shared)
        pending, leaders_identity = processes.from_leader((pending, identity))
        if not processes.leads:
            if identity != leaders_identity:
                raise HsHubError(
                    f"Process {processes.rank} has another recipe or data than the first. Give all the same."
                )
            stack.enter_context(run.held(processes.rank))
        for family, name in pending[processes.rank :: processes.count]:
            _train_member(bench, family, name, about)
        processes.finish()
        if not processes.leads:
            return None
        config = with_student(assemble(recipe, bench.examples, run, about), bench)
        shutil.rmtree(run.scratch, ignore_errors=True)
        return config
