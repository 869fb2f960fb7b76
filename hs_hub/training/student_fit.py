"""Teach a student the ensemble's margins."""

import hashlib
import math
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..ensemble.modeling import blocks
from ..ensemble.student import PREDICTED_ERROR, Student
from ..members.encoders import shallow_copy
from ..members.outputs import HATE, TARGETS
from ..members.packed import Packed, run_layers
from ..members.storage import whole_file
from ..progress import progress
from .adapters import adaptable, trained_adapters
from .context import TrainingContext
from .fit import CHECKPOINT_SECONDS, trained_weights
from .teacher import Teacher, TeacherBatch

EXIT_SPACING = 2
# Each block of texts is learnt at least this many times and then dropped, so no hidden states pile up.
PASSES = 3
ENCODER_PASSES = 2
FEWEST_STEPS = 200
BATCH_TOKENS = 800
ENCODER_BATCH_TOKENS = 1200
LEARNING_RATES = {"exits": 2e-3, "encoder": 1e-3, "lexicon": 2e-2}
WARMUP_STEPS = 50
OUTPUT_WEIGHTS = (1.0, 0.3, 0.3, *[0.06] * len(TARGETS))


def _new_student(context: TrainingContext, teacher: Teacher, own: dict[str, Any] | None) -> Student:
    """With an encoder of the settings `own`, whose adapters learn too, as then does the lexicon."""
    settings = own or teacher.host.config.encoder_settings
    layers = range(0, settings["num_hidden_layers"] + 1, EXIT_SPACING)
    student = teacher.new_student(settings["hidden_size"], layers)
    if own:
        whole = shallow_copy(context.pretrained(context.recipe.student))
        student.encoder = adaptable(whole, whole.config.num_hidden_layers, context.recipe.student.rank).eval()
        del student.encoder.encoder.layer[layers[-1] :]
        student.lexicon.requires_grad_(True)
    return student.to(context.device)


def _exit_inputs(student: Student, taught: TeacherBatch, batch: list[int], dtype: torch.dtype) -> Iterator[Packed]:
    if student.encoder is None:
        with torch.no_grad():
            inputs = [states.take(batch) for states in taught.stops.values()]
        yield from inputs
        return
    yield (packed := taught.stops[0].take(batch))
    for start, stop in pairwise(student.layers):
        # Float16 would need its gradients scaled.
        with torch.autocast(packed.hidden.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            packed = run_layers(student.encoder, packed, start, stop)
        yield packed


def _loss(guesses: Tensor, margins: Tensor) -> Tensor:
    """Of exits × windows × (OUTPUTS, predicted error)."""
    errors, predicted = (guesses[..., :PREDICTED_ERROR] - margins).nan_to_num(), guesses[..., PREDICTED_ERROR]
    misses = nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none")
    # The predicted error learns the size of the error, without excusing it.
    surprise = predicted.log() + (errors[..., HATE].detach() / predicted) ** 2 / 2
    return (misses @ misses.new_tensor(OUTPUT_WEIGHTS) + surprise / 2).mean()


def _optimiser(student: Student) -> torch.optim.Optimizer:
    groups = [
        {"params": learning, "peak": LEARNING_RATES[name], "weight_decay": 0.05 * (name == "exits")}
        for name, part in student.named_children()
        if (learning := [weights for weights in part.parameters() if weights.requires_grad])
    ]
    return torch.optim.AdamW(groups, fused=True)


def _batches(student: Student, taught: TeacherBatch, share: float, seed: int) -> list[list[int]]:
    """The steps on a block that is `share` of all the texts."""
    tokens, passes = (ENCODER_BATCH_TOKENS, ENCODER_PASSES) if student.encoder else (BATCH_TOKENS, PASSES)
    batches, random = list(taught.windows.batches(taught.known, tokens)), np.random.RandomState(seed)
    passes = max(passes, math.ceil(FEWEST_STEPS * share / max(1, len(batches))))
    return [batches[number] for _ in range(passes) for number in random.permutation(len(batches))]


def teach(
    context: TrainingContext, teacher: Teacher, own: dict[str, Any] | None, texts: list[str], seed: int
) -> Student:
    """Train a new student, going on from its last checkpoint if it has one."""
    torch.manual_seed(seed)
    student = _new_student(context, teacher, own)
    optimiser, steps, done = _optimiser(student), 0, 0
    learning = [weights for group in optimiser.param_groups for weights in group["params"]]
    task = teacher.ensemble.config.fingerprint() + repr(context.recipe.student.teaching)
    checkpoint = context.run.checkpoints / f"student-{hashlib.sha256(task.encode()).hexdigest()[:12]}.pt"
    if checkpoint.is_file():
        weights, state, steps, done = torch.load(checkpoint, map_location="cpu")
        student.load_state_dict(weights, strict=False)
        optimiser.load_state_dict(state)
    saved = time.monotonic()
    for block in blocks(progress(texts[done:], "Student", len(texts), initial=done)):
        taught = teacher.ask(block, student)
        batches = _batches(student, taught, len(block) / len(texts), (seed + done) % 2**32)
        for number, batch in enumerate(batches):
            steps += 1
            left = 1 - (done + len(block) * number / len(batches)) / len(texts)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * min(steps / WARMUP_STEPS, left)
            optimiser.zero_grad()
            inputs = zip(_exit_inputs(student, taught, batch, context.dtype), student.layers, strict=True)
            guesses = torch.stack([student(packed, layer) for packed, layer in inputs])
            _loss(guesses, torch.from_numpy(taught.margins[batch]).to(context.device)).backward()
            nn.utils.clip_grad_norm_(learning, 1.0)
            optimiser.step()
        done += len(block)
        if time.monotonic() - saved >= CHECKPOINT_SECONDS:
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            with whole_file(checkpoint) as file:
                torch.save([trained_weights(student), optimiser.state_dict(), steps, done], file)
            saved = time.monotonic()
    return student.eval()


def stored_weights(student: Student) -> dict[str, Tensor]:
    own = {key: tensor.half().cpu() for key, tensor in student.state_dict().items() if not key.startswith("encoder.")}
    adapters = trained_adapters(student.encoder) if student.encoder else {}
    return own | {f"encoder.{key}": tensor for key, tensor in adapters.items()}
