"""The last step of a run: give the finished ensemble a student, unless it has one that it taught itself."""

import logging
import random
import time
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from humanize import naturaldelta
from safetensors.torch import save

from ..ensemble.configuration import EnsembleConfig
from ..ensemble.files import ensemble_code
from ..ensemble.loaded_members import Block, LoadedMembers
from ..ensemble.modeling import Ensemble
from ..members.files import MemberFiles
from ..members.packed import is_packed
from ..members.quantisation import has_int8
from ..members.remote_code import write_files
from ..members.storage import CONFIG, STUDENT, checksum, write_whole
from .augment import remixed
from .context import TrainingContext
from .examples import Examples, derive_seed
from .recipe import Distilling
from .student_fit import Teacher, fit_exit_thresholds, teach

logger = logging.getLogger(__name__)

FEWEST_ROWS = 100
TEXTS_A_ROW = 4
# One text in this many is kept from the student, to settle how far it is trusted.
KEPT_BACK = 6
INT8_TEXTS = 128
# The most that int8 may move a member's logits, as a share of their spread.
INT8_NOISE = 0.04


def _text_count(context: TrainingContext) -> int:
    """How many texts the student learns from; 0 for a run that gets none."""
    recipe, rows = context.recipe, len(context.examples.rows(context.recipe.student.data))
    return min(recipe.student.texts, TEXTS_A_ROW * rows) if recipe.families and rows >= FEWEST_ROWS else 0


def _remixes(
    examples: Examples, rows: np.ndarray, count: int, most_words: int, chance: random.Random
) -> dict[str, list[str]]:
    """By corpus. Members are surer of their training texts than of new ones, and remixes stand in for those."""
    corpora, remixes = examples.column("corpus")[rows], {}
    for corpus in np.unique(corpora).tolist():
        if texts := [text for row in rows[corpora == corpus] if (text := examples.texts[row]).strip()]:
            remixes[corpus] = [remixed(texts, most_words, chance) for _ in range(count * len(texts) // len(rows))]
    return remixes


def _split_remixes(
    context: TrainingContext, count: int, most_words: int, chance: random.Random
) -> tuple[list[str], dict[str, list[str]]]:
    examples = context.examples
    rows = examples.rows(context.recipe.student.data)
    kept_back = examples.column("group")[rows] % KEPT_BACK == 0
    taught = list(chain(*_remixes(examples, rows[~kept_back], count, most_words, chance).values()))
    trials = _remixes(examples, rows[kept_back], count // (KEPT_BACK - 1), most_words, chance)
    chance.shuffle(taught)
    return taught, trials


def _bears_int8(members: list[MemberFiles], texts: list[str]) -> bool:
    """Some encoders have a few huge activations, beside which int8 rounds the others away."""
    cpu = torch.device("cpu")

    def logits(member: MemberFiles, dtype: torch.dtype) -> np.ndarray:
        loaded = LoadedMembers([member], cpu, dtype)
        return Block(loaded, loaded.encode(texts, [member]), [member]).ask(member, np.arange(len(texts)))[:, 0]

    def is_steady(member: MemberFiles) -> bool:
        exact, rounded = logits(member, torch.float32), logits(member, torch.int8)
        return bool(np.sqrt(np.mean((rounded - exact) ** 2)) <= INT8_NOISE * exact.std())

    one_of_each_kind = {(member.reader_key, member.has_adapters): member for member in members}
    return has_int8(cpu) and bool(texts) and all(map(is_steady, one_of_each_kind.values()))


def _distil(context: TrainingContext, count: int) -> dict[str, Any] | None:
    """Write the student, and return its entry in the manifest."""
    start, examples, folder = time.monotonic(), context.examples, context.run.path
    ensemble = Ensemble.from_pretrained(folder)
    config = ensemble.config
    drawn = [ensemble.members[column] for column in np.unique(config.vote.draw(config.sizes))]
    transformers = [member for member in drawn if not member.is_ngram]
    # Exits need the layers of the packed path, and int8 is tried on that path alone.
    if not transformers or not all(is_packed(one.config.encoder_settings["model_type"]) for one in transformers):
        return None
    # The more layers it shares with the others, the less is run twice.
    host = max(transformers, key=lambda member: member.config.first_adapted_layer or 0)
    seed = derive_seed(examples.seed, "student")
    taught, trials = _split_remixes(context, count, host.config.max_tokens // 2, random.Random(seed))
    teacher = Teacher(ensemble.to(context.device), host)
    student = teach(teacher, taught, seed).half().float()  # as it will be stored
    if not fit_exit_thresholds(student, teacher, trials):
        return None
    write_whole(folder / STUDENT, save({key: tensor.half().cpu() for key, tensor in student.state_dict().items()}))
    bears_int8 = _bears_int8(transformers, teacher.readable(taught[:INT8_TEXTS]))
    logger.info("Distilled the student in %s.", naturaldelta(time.monotonic() - start))
    return {
        "checksum": checksum(folder / STUDENT),
        "teacher": config.fingerprint(),
        "host": host.name,
        "bears_int8": bears_int8,
        "recipe": context.recipe.student.model_dump(),
    }


def _is_current(config: EnsembleConfig, context: TrainingContext) -> bool:
    entry, file = config.taught_student, context.run.path / STUDENT
    return (
        entry is not None
        and Distilling(**entry.get("recipe", {})) == context.recipe.student
        and file.is_file()
        and checksum(file) == entry["checksum"]
    )


def texts_to_distil(context: TrainingContext, pending: dict[str, int]) -> int:
    """For the plan: 0 also for a finished run that has its student."""
    is_done = not any(pending.values()) and _is_current(EnsembleConfig(**context.run.finished_ensemble()), context)
    return 0 if is_done else _text_count(context)


def with_student(config: EnsembleConfig, context: TrainingContext) -> EnsembleConfig:
    """The folder holds a whole ensemble throughout, for a while without a student."""
    if _is_current(config, context):
        return config
    folder, config = context.run.path, replace(config, student=None)
    write_whole(folder / CONFIG, config.manifest())
    (folder / STUDENT).unlink(missing_ok=True)
    if count := _text_count(context):
        config = replace(config, student=_distil(context, count))
        write_files(ensemble_code(), folder)
        write_whole(folder / CONFIG, config.manifest())
    return config
