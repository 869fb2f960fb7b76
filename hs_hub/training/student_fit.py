"""Teach a student the ensemble's margins, and measure how far each exit can be trusted."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from ..ensemble.loaded_members import Block
from ..ensemble.modeling import Ensemble, blocks
from ..ensemble.output import EnsembleOutput
from ..ensemble.student import PREDICTED_ERROR, Student, is_long
from ..members.files import MemberFiles
from ..members.hidden_states import States
from ..members.outputs import FURTHER_OUTPUTS, HATE, OUTPUTS, STEREOTYPE, TARGETS, TOXICITY
from ..progress import progress

EXIT_SPACING = 2
# Each block of texts is learnt at least this many times and then dropped, so no hidden states pile up.
PASSES = 3
FEWEST_STEPS = 200
BATCH_TOKENS = 800
LEARNING_RATE = 2e-3
WARMUP_STEPS = 50
OUTPUT_WEIGHTS = (1.0, 0.3, 0.3, *[0.06] * len(TARGETS))
# An exit is sure of a text that lies further from the threshold than this share of its errors reach.
# A strict threshold costs less with short windows, the first figure, than with long ones.
ERRORS_COVERED = (0.995, 0.98)
LOWEST_EXIT_THRESHOLD = 2.0
FEWEST_TRIALS = 20


@dataclass(frozen=True)
class TeacherBatch:
    stops: Mapping[int, States]
    margins: np.ndarray  # windows × OUTPUTS, the ensemble's; NaN for an output that it lacks


class Teacher:
    """An ensemble that also shows the hidden states of one member, the student's host."""

    def __init__(self, ensemble: Ensemble, host: MemberFiles) -> None:
        self.ensemble = ensemble
        self.host = host
        self.columns = np.unique(ensemble.config.vote.draw(ensemble.config.sizes))
        self.members = [ensemble.members[column] for column in self.columns]
        self.layers = range(0, host.config.encoder_settings["num_hidden_layers"] + 1, EXIT_SPACING)

    def readable(self, texts: list[str]) -> list[str]:
        """The texts that are one window, so that the ensemble's margin is that window's."""
        windows = self.ensemble.loaded.readers[self.host.reader_key].read(texts)
        return [text for text, own in zip(texts, windows.of_text, strict=True) if len(own) == 1]

    def batches(self, texts: Iterable[str]) -> Iterator[TeacherBatch]:
        ensemble, vote = self.ensemble, self.ensemble.config.vote
        for some in filter(None, map(self.readable, blocks(texts))):
            block = Block(ensemble.loaded, ensemble.encode(some, vote), self.members, self.host, self.layers)
            logits = ensemble.ask_members(block, np.arange(len(some)), vote, self.columns, stop_early=False)
            verdicts = EnsembleOutput(
                logits, np.zeros((len(some), PREDICTED_ERROR + 1)), np.ones(len(some)), ensemble.config, vote
            )
            windows = block.windows[self.host.reader_key]
            margins, places = np.full((len(windows.ids), len(OUTPUTS)), np.nan, np.float32), np.ravel(windows.of_text)
            further = (columns for output, columns in FURTHER_OUTPUTS.items() if verdicts.has(output))
            for column in chain([HATE], *further):
                margins[places, column] = verdicts.margins_of(column)
            yield TeacherBatch(block.stops, margins)

    def new_student(self) -> Student:
        """It starts with the mean lexicon of the members that read as its host does."""
        size, width = self.host.config.lexicon_size, self.host.config.encoder_settings["hidden_size"]
        outputs = 1 + max(STEREOTYPE, *(member.outputs[-1] for member in self.members))
        student = Student(width, self.layers, (max(1, size), min(outputs, TOXICITY + 1)), outputs)
        for files in self.members:
            if (
                size
                and not files.is_ngram
                and (files.reader_key, files.config.lexicon_size) == (self.host.reader_key, size)
            ):
                for name, weights in self.ensemble.loaded.member(files).get_submodule("lexicon").named_parameters():
                    share = weights.cpu() / len(self.members)
                    student.lexicon.get_parameter(name)[..., files.config.lexicon_outputs] += share
        return student.to(self.ensemble.loaded.device)


def _loss(guesses: Tensor, margins: Tensor) -> Tensor:
    errors = (guesses[:, :PREDICTED_ERROR] - margins).nan_to_num()
    misses = nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none")
    # The predicted error learns the size of the error, without excusing it.
    surprise = guesses[:, PREDICTED_ERROR].log() + (errors[:, HATE].detach() / guesses[:, PREDICTED_ERROR]) ** 2 / 2
    return (misses @ misses.new_tensor(OUTPUT_WEIGHTS) + surprise / 2).mean()


def teach(teacher: Teacher, texts: list[str], seed: int) -> Student:
    torch.manual_seed(seed)
    student, random = teacher.new_student(), np.random.RandomState(seed)
    optimiser = torch.optim.AdamW(student.exits.parameters(), weight_decay=0.05, fused=True)
    steps, learnt, device = 0, 0.0, teacher.ensemble.loaded.device
    for taught in teacher.batches(progress(texts, "Student")):
        windows = taught.stops[0].windows
        batches = list(windows.batches(range(len(windows.ids)), BATCH_TOKENS))
        passes = max(PASSES, math.ceil(FEWEST_STEPS * len(windows.of_text) / len(texts) / len(batches)))
        for batch in (batches[number] for _ in range(passes) for number in random.permutation(len(batches))):
            steps += 1
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(steps / WARMUP_STEPS, 1 - learnt / len(texts))
            learnt += len(batch) / passes
            with torch.no_grad():
                inputs = {layer: states.take(batch) for layer, states in taught.stops.items()}
            margins = torch.from_numpy(taught.margins[batch]).to(device)
            optimiser.zero_grad()
            torch.stack([_loss(student(packed, layer), margins) for layer, packed in inputs.items()]).mean().backward()
            nn.utils.clip_grad_norm_(student.exits.parameters(), 1.0)
            optimiser.step()
    return student.eval()


def _relative_errors(student: Student, taught: TeacherBatch) -> np.ndarray:
    """Windows × exits."""
    guesses = np.stack([student.guess(states, range(len(taught.margins))) for states in taught.stops.values()], axis=1)
    return np.abs(guesses[..., HATE] - taught.margins[:, HATE, None]) / guesses[..., PREDICTED_ERROR]


def fit_exit_thresholds(student: Student, teacher: Teacher, trials: dict[str, list[str]]) -> bool:
    """Set each exit's threshold by the corpus it does worst on. It rests on errors, so it holds at any threshold."""
    reaches: tuple[list[np.ndarray], ...] = [], []
    for texts in trials.values():
        tried = [(_relative_errors(student, one), is_long(one.stops[0].windows)) for one in teacher.batches(texts)]
        for long, covered in enumerate(ERRORS_COVERED):
            errors = [row for rows, kinds in tried for row in rows[kinds == long]]
            if len(errors) >= FEWEST_TRIALS:
                reaches[long].append(np.quantile(errors, covered, axis=0))
    if not any(reaches):
        return False
    # A length that the trials lack takes the other's threshold.
    thresholds = [np.max(own or [*reaches[0], *reaches[1]], axis=0) for own in reaches]
    student.exit_threshold.copy_(torch.from_numpy(np.clip(thresholds, LOWEST_EXIT_THRESHOLD, None)))
    return True
