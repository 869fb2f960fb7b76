"""Adapt an ensemble's threshold and probabilities to your own labelled texts."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ..evaluation.metrics import calibration_error, confusion, macro_f1, macro_f1_interval
from ..evaluation.results import without_results
from ..files.labels import read_labelled
from ..files.reader import read_table
from ..modeling_ensemble import Ensemble
from ..storage import check_new_folder
from .options import add_model_options, add_reading_options, introduce, label_options, load_pipeline, read_options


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


def _line(title: str, labels: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> str:
    _, false_alarms, missed, caught = confusion(labels, predicted)
    low, high = macro_f1_interval(labels, predicted)
    return (
        f"{title:<24}macro-F1 {macro_f1(labels, predicted):.3f} ({low:.3f} to {high:.3f}), "
        f"precision {caught / max(1, caught + false_alarms):.3f}, recall {caught / (caught + missed):.3f}, "
        f"calibration error {calibration_error(labels, probabilities):.3f}"
    )


def run(options: Namespace) -> None:
    from ..evaluation.adaptation import Goal, adapt, check_sample

    check_new_folder(options.output)
    data = read_labelled(read_table(options.file, read_options(options)), label_options(options))
    check_sample(data)
    clf = load_pipeline(options)
    introduce(data, clf.model)
    before = clf.judge(data.texts, everyone=True)  # in mode fast, margins are exact only near the old threshold
    calibration, predicted, probabilities = adapt(data, before.margins, Goal(options.precision, options.recall))
    print(_line("Before:", data.hate, before.is_hate, before.hate_probability))
    print(_line("After, cross-validated:", data.hate, predicted, probabilities))
    config = without_results(clf.model.config, hate=asdict(calibration))
    estimate = {
        "texts": len(data.texts),
        "macro_f1": macro_f1(data.hate, predicted),
        "interval": macro_f1_interval(data.hate, predicted),
    }
    config.about["tests"] = {"Calibration texts, cross-validated": {"hate": estimate}}
    Ensemble(config, clf.model.members, clf.model.folder).save_pretrained(options.output)
    print(f"Wrote {options.output}. Threshold: {calibration.threshold:.2f}, from {before.calibration.threshold:.2f}.")
