"""A training run, from recipe to ensemble. Every recipe goes through here."""

import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from humanize import naturaldelta
from transformers import TrainerCallback

from ..ensemble.configuration import EnsembleConfig
from ..errors import HsHubError
from ..evaluation.metrics import macro_f1
from ..files.labels import LabelOptions
from ..files.table import ReadOptions
from .assemble import assemble, member_names
from .base_encoder import BaseEncoder
from .context import TrainingContext
from .corpora import Corpora, read_corpora
from .distil import with_student
from .examples import Examples
from .ngram_member import train_ngram
from .plan import check_room, describe
from .processes import Processes, training_device
from .recipe import Recipe, load_recipe
from .run_folder import RunFolder
from .shared_stage import train_shared
from .transformer_member import train_transformer

logger = logging.getLogger(__name__)

# These may change between runs in one folder: they say where things lie, how many members there are, or what
# is fitted on them afterwards.
MOVABLE: Any = {
    "name": True,
    "student": True,
    "trainer": {"report_to", "logging_steps", "logging_strategy", "eval_strategy", "eval_steps"},
    "model_labels": True,
    "test_texts": True,
    "data": {"__all__": {"sources", "recognise", "obtain"}},
    "families": {"__all__": {"count", "encoder", "revision"}},
    "vote": {"sample"},
}


def _identity(context: TrainingContext) -> dict[str, Any]:
    recipe = context.recipe
    return {
        # Without its defaults, so that a key added by a later release doesn't make an old run look different.
        "recipe": recipe.model_dump(mode="json", exclude=MOVABLE, exclude_defaults=True),
        "encoder": {name: context.base(family).identity() for name, family in recipe.families.items()},
        "set of training data": context.examples.fingerprint(),
    }


def _train_member(context: TrainingContext, family: str, name: str, about: dict[str, Any]) -> None:
    start, recipe, examples = time.monotonic(), context.recipe, context.examples
    staged = context.run.scratch / name
    if family in recipe.families:
        logits, seed = train_transformer(context, recipe.families[family], name, staged, about)
    else:
        logits, seed = train_ngram(examples, recipe.ngrams[family], name, staged, about)
    context.run.accept(name, staged, {"seed": seed}, examples, logits)
    unseen = ~np.isnan(logits[:, 0])
    score = (
        f", out-of-bag macro-F1 {macro_f1(examples.labels[unseen, 0], logits[unseen, 0] >= 0):.3f}"
        if unseen.any()
        else ""
    )
    logger.info("Trained %s in %s%s.", name, naturaldelta(time.monotonic() - start), score)


def _announce(context: TrainingContext, corpora: Corpora, processes: int) -> list[tuple[str, str]]:
    """Log the plan, and return the members still to train."""
    run, names = context.run, member_names(context.recipe)
    pending = [(family, name) for family in names for name in names[family] if not run.is_finished(name)]
    counts = {family: sum(of == family for of, _ in pending) for family in names}
    logger.info(describe(context, corpora, counts, processes))
    check_room(context, counts)
    return pending


def train(
    recipe: Recipe,
    corpora: Corpora,
    output: Path,
    processes: Processes | None = None,
    *,
    dry_run: bool = False,
    callbacks: Sequence[TrainerCallback] = (),
) -> EnsembleConfig | None:
    """Train what `output` still lacks. `callbacks` go to the `Trainer` of each stage and member.

    Returns:
        The ensemble's manifest, in the leading process.
    """
    processes, run = processes or Processes(), RunFolder(output)
    if run.started_with().get("format_version") == 1:
        recipe = recipe.with_first_profiles()
    context = TrainingContext(recipe, Examples(recipe, corpora), run, training_device(), callbacks)
    if dry_run:
        if processes.leads:
            _announce(context, corpora, processes.count)
        return None
    about = {"recipe": recipe.name, "licence": corpora.licence, "data": corpora.credits}
    identity, pending = _identity(context), None
    with ExitStack() as stack:
        if processes.leads:
            stack.enter_context(run.held(processes.rank))
            run.begin(identity, recipe.sizes)
            pending = _announce(context, corpora, processes.count)
            if recipe.shared and pending and not context.shared_file.is_file():
                train_shared(context, recipe.shared)
        pending, leaders_identity = processes.from_leader((pending, identity))
        if not processes.leads:
            if identity != leaders_identity:
                raise HsHubError(
                    f"Process {processes.rank} has another recipe or data than the first. Give all the same."
                )
            stack.enter_context(run.held(processes.rank))
        for family, name in pending[processes.rank :: processes.count]:
            _train_member(context, family, name, about)
        processes.finish()
        if not processes.leads:
            return None
        config = with_student(assemble(recipe, context.examples, run, about), context)
        for folder in (run.scratch, run.checkpoints):
            shutil.rmtree(folder, ignore_errors=True)
        return config


def recipe_and_data(
    recipe: str,
    data: Sequence[str] = (),
    *,
    members: int | None = None,
    encoder: str | None = None,
    reading: ReadOptions | None = None,
    labels: LabelOptions | None = None,
) -> tuple[Recipe, Corpora]:
    """A recipe by its name or file, as the options of `hs-hub train` change it, and its corpora."""
    loaded = load_recipe(recipe)
    if members is not None:
        loaded = loaded.with_members(members)
    corpora = read_corpora(loaded, data, reading, labels)
    if encoder:
        loaded = loaded.with_encoder(encoder, BaseEncoder.find(encoder, None).own_profile)
    return loaded, corpora


def train_recipe(
    recipe: str,
    output: Path | None = None,
    *,
    dry_run: bool = False,
    callbacks: Sequence[TrainerCallback] = (),
    **options: Any,
) -> tuple[Path, EnsembleConfig | None]:
    """`hs-hub train`, with the `options` of `recipe_and_data`. Returns the run's folder, and what `train` does."""
    processes = Processes()  # before anything can start CUDA or read the launcher's variables
    loaded, corpora = recipe_and_data(recipe, **options)
    output = output or Path("runs", loaded.name)
    return output, train(loaded, corpora, output, processes, dry_run=dry_run, callbacks=callbacks)
