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
from ..ensemble.loaded_members import BLANK_LOGIT, Block, LoadedMembers
from ..ensemble.modeling import Ensemble
from ..errors import InputError
from ..members.files import MemberFiles
from ..members.packed import is_packed
from ..members.quantisation import has_int8
from ..members.remote_code import write_files
from ..members.storage import CONFIG, STUDENT, TOKENIZER, WEIGHTS, checksum, write_whole
from .augment import remixed
from .context import TrainingContext
from .examples import Examples, derive_seed
from .exit_thresholds import fit_exit_thresholds
from .recipe import USAGE_KEYS, Distilling
from .student_fit import stored_weights, teach
from .teacher import Teacher

logger = logging.getLogger(__name__)

FEWEST_ROWS = 100
# Exits alone learn no more from further remixes of a row. An encoder does.
TEXTS_A_ROW = 4
ENCODER_TEXTS_A_ROW = 16
# A share of the rows, up to a number, is kept from the student, to settle how far it is trusted.
KEPT_BACK = 6
MOST_KEPT_BACK = 3000
MOST_TRIALS = 8000
INT8_TEXTS = 128
# The most that int8 may move a member's logits, as a share of their spread.
INT8_NOISE = 0.04


def _text_count(context: TrainingContext) -> int:
    """How many texts the student learns from; 0 for a run that gets none."""
    student = context.recipe.student
    rows = len(context.examples.rows(student.data))
    most = rows * (ENCODER_TEXTS_A_ROW if student.encoder else TEXTS_A_ROW)
    return min(student.texts, most) if context.recipe.families and rows >= FEWEST_ROWS else 0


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
    kept_back = examples.column("group")[rows] % max(KEPT_BACK, len(rows) // MOST_KEPT_BACK) == 0
    kept_back |= examples.held_out[rows]
    taught = list(chain(*_remixes(examples, rows[~kept_back], count, most_words, chance).values()))
    trials = _remixes(examples, rows[kept_back], min(count // (KEPT_BACK - 1), MOST_TRIALS), most_words, chance)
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
        exact, rounded = exact[exact != BLANK_LOGIT], rounded[exact != BLANK_LOGIT]
        return bool(np.sqrt(np.mean((rounded - exact) ** 2)) <= INT8_NOISE * exact.std())

    one_of_each_kind = {(member.reader_key, member.has_adapters): member for member in members}
    return has_int8(cpu) and bool(texts) and all(map(is_steady, one_of_each_kind.values()))


def _student_encoder(context: TrainingContext) -> dict[str, Any] | None:
    """The manifest's entry for an encoder of the student's own."""
    student = context.recipe.student
    if student.encoder is None:
        return None
    base = context.base(student)
    if not (base.pinned_revision and is_packed(base.settings["model_type"])):
        raise InputError(
            f"The student's encoder {student.encoder} is no BERT, XLM-R or CamemBERT on the Hub with {WEIGHTS} and "
            f"{TOKENIZER}. Name one that is, or leave out `encoder` under [student]."
        )
    depth = base.settings["num_hidden_layers"]
    settings = base.settings | {"num_hidden_layers": min(student.layers or depth, depth)}
    return {"repo": base.source, "revision": base.commit, "checksum": base.pinned_checksum, "settings": settings}


def _host_families(context: TrainingContext) -> list[str]:
    """The voting families whose tokens the student can read."""
    recipe = context.recipe
    families = [name for name in recipe.families if recipe.saved_vote.sample.get(name)]
    if _student_encoder(context) is None:
        return families
    own = checksum(context.base(recipe.student).tokenizer_path)
    if alike := [name for name in families if checksum(context.base(recipe.families[name]).tokenizer_path) == own]:
        return alike
    raise InputError(
        f"The student's encoder {recipe.student.encoder} has the {TOKENIZER} of no family that votes. "
        "Name one that has, or leave out `encoder` under [student]."
    )


def _distil(context: TrainingContext, count: int) -> dict[str, Any] | None:
    """Write the student, and return its entry in the manifest."""
    start, folder = time.monotonic(), context.run.path
    ensemble = Ensemble.from_pretrained(folder)
    config = ensemble.config
    drawn = [ensemble.members[column] for column in np.unique(config.vote.draw(config.sizes))]
    transformers = [member for member in drawn if not member.is_ngram]
    # Exits need the layers of the packed path, and int8 is tried on that path alone.
    if not transformers or not all(is_packed(one.config.encoder_settings["model_type"]) for one in transformers):
        return None
    hosts = {entry["name"] for family in _host_families(context) for entry in config.families[family]}
    # The more layers it shares with the others, the less is run twice.
    host = max((one for one in drawn if one.name in hosts), key=lambda one: one.config.first_adapted_layer or 0)
    seed, encoder = derive_seed(context.examples.seed, "student"), _student_encoder(context)
    taught, trials = _split_remixes(context, count, host.config.max_tokens // 2, random.Random(seed))
    teacher = Teacher(ensemble.to(context.device), host)
    student = teach(context, teacher, encoder and encoder["settings"], taught, seed)
    if not fit_exit_thresholds(student, teacher, trials):
        return None
    write_whole(folder / STUDENT, save(stored_weights(student)))
    bears_int8 = _bears_int8(transformers, taught[:INT8_TEXTS])
    logger.info("Distilled the student in %s.", naturaldelta(time.monotonic() - start))
    return {
        "checksum": checksum(folder / STUDENT),
        "teacher": config.fingerprint(),
        "host": host.name,
        "encoder": encoder,
        "bears_int8": bears_int8,
        "recipe": context.recipe.student.teaching,
    }


def _is_current(config: EnsembleConfig, context: TrainingContext) -> bool:
    entry, file, wanted = config.taught_student, context.run.path / STUDENT, context.recipe.student
    return (
        entry is not None
        and Distilling(**entry.get("recipe", {})).teaching == wanted.teaching
        and file.is_file()
        and checksum(file) == entry["checksum"]
    )


def texts_to_distil(context: TrainingContext, pending: dict[str, int]) -> int:
    """For the plan: 0 also for a finished run that has its student."""
    is_done = not any(pending.values()) and _is_current(EnsembleConfig(**context.run.finished_ensemble()), context)
    if is_done or not (count := _text_count(context)):
        return 0
    _host_families(context)  # refuses an unfit encoder now, and not after hours of training
    return count


def with_student(config: EnsembleConfig, context: TrainingContext) -> EnsembleConfig:
    """The folder holds a whole ensemble throughout, for a while without a student."""
    folder, entry = context.run.path, config.student
    if not _is_current(config, context):
        config = replace(config, student=None)
        write_whole(folder / CONFIG, config.manifest())
        (folder / STUDENT).unlink(missing_ok=True)
        entry = _distil(context, count) if (count := _text_count(context)) else None
    if entry:
        entry = {key: value for key, value in entry.items() if key not in USAGE_KEYS} | context.recipe.student.usage
    if entry != config.student:
        config = replace(config, student=entry)
        write_files(ensemble_code(), folder)
        write_whole(folder / CONFIG, config.manifest())
    return config
