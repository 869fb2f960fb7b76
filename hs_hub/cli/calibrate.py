"""Fit an ensemble's threshold and probabilities to your own labelled texts."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .options import add_model_options, add_reading_options, arguments_of

if TYPE_CHECKING:
    from ..training.recalibration import Predictions


def share(value: str) -> float:
    if not 0 < float(value) <= 1:
        raise ValueError(value)
    return float(value)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="at least 100 labelled texts, drawn at random from your own")
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="FOLDER")
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument("--precision", type=share, help="of hate, such as 0.9 (default: the best macro-F1)")
    goal.add_argument("--recall", type=share, help="of hate, such as 0.9")
    add_model_options(parser)
    add_reading_options(parser, labelled=True)


def _line(title: str, answers: Predictions) -> str:
    from ..evaluation.metrics import calibration_error, confusion, macro_f1, macro_f1_interval

    labels, predicted, probabilities, _ = answers
    _, false_alarms, missed, caught = confusion(labels, predicted)
    low, high = macro_f1_interval(labels, predicted)
    return (
        f"{title:<24}macro-F1 {macro_f1(labels, predicted):.3f} ({low:.3f} to {high:.3f}), "
        f"precision {caught / max(1, caught + false_alarms):.3f}, recall {caught / max(1, caught + missed):.3f}, "
        f"calibration error {calibration_error(labels, probabilities):.3f}"
    )


def print_comparison(before: Predictions, after: Predictions) -> None:
    print(_line("Before:", before))
    print(_line("After, cross-validated:", after))


def run(options: Namespace) -> None:
    from ..training.recalibration import calibrate

    before, after = calibrate(**arguments_of(options))
    print_comparison(before, after)
    old, new = (answers.calibration.threshold for answers in (before, after))
    print(f"Wrote {options.output}. Threshold: {new:.2f}, from {old:.2f}.")
