"""Measure how far each exit of a student can be trusted."""

import numpy as np
import torch

from ..ensemble.modeling import blocks
from ..ensemble.student import PREDICTED_ERROR, Student, is_long
from ..members.outputs import HATE
from .teacher import Teacher, TeacherBatch

# An exit is sure of a text that lies further from the threshold than this share of its errors reach.
# A strict threshold costs less with short windows, the first figure, than with long ones.
ERRORS_COVERED = (0.995, 0.98)
LOWEST_EXIT_THRESHOLD = 2.0
FEWEST_TRIALS = 20


def _relative_errors(student: Student, taught: TeacherBatch) -> np.ndarray:
    """Known windows × exits."""
    guesses = np.stack([student.guess(states, taught.known) for states in taught.stops.values()], axis=1)
    return (np.abs(guesses[..., HATE] - taught.margins[:, HATE, None]) / guesses[..., PREDICTED_ERROR])[taught.known]


def fit_exit_thresholds(student: Student, teacher: Teacher, trials: dict[str, list[str]]) -> bool:
    """Set each exit's threshold by the corpus it does worst on. It rests on errors, so it holds at any threshold."""
    reaches: tuple[list[np.ndarray], ...] = [], []
    for texts in trials.values():
        asked = (teacher.ask(block, student) for block in blocks(texts))
        tried = [(_relative_errors(student, one), is_long(one.windows)[one.known]) for one in asked]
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
