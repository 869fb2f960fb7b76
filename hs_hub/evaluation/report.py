"""The evaluation report: one HTML page that needs no other file and runs no script."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..ensemble.calibration import threshold_curve
from ..members.configuration import LABELS
from .evaluation import Evaluation
from .metrics import confusion, reliability
from .voting import f1_by_size

CURVE_POINTS = 200
ERRORS_SHOWN = 10


def _precision_recall(evaluation: Evaluation) -> list[tuple[float, float]]:
    if not evaluation.data.hate.any():
        return []
    curve = threshold_curve(evaluation.verdicts.margins, evaluation.data.hate)
    kept = np.unique(np.linspace(0, len(curve["recall"]) - 1, CURVE_POINTS).astype(int))
    return list(zip(curve["recall"][kept], curve["precision"][kept], strict=True))


def _worst_errors(evaluation: Evaluation, label: int) -> list[dict[str, Any]]:
    data, verdicts = evaluation.data, evaluation.verdicts
    wrong = np.flatnonzero((data.hate == label) & (verdicts.is_hate != data.hate))
    probabilities = verdicts.hate_probability
    return [
        {"id": data.ids[row], "text": data.texts[row], "probability": probabilities[row]}
        for row in wrong[np.argsort(-verdicts.confidence[wrong], kind="stable")][:ERRORS_SHOWN]
    ]


def _section(evaluation: Evaluation) -> dict[str, Any]:
    labels, verdicts = evaluation.data.hate, evaluation.verdicts
    logits = verdicts.logits[..., 0]
    everyone_asked = logits[:, ~np.isnan(logits).any(axis=0)]
    return evaluation.summary | {
        "confusion": confusion(labels, verdicts.is_hate).reshape(2, 2).tolist(),
        "threshold": float(verdicts.calibration.probability(np.array(verdicts.calibration.threshold))),
        "precision_recall": _precision_recall(evaluation),
        "reliability": [(said, seen) for said, seen, _ in reliability(labels, verdicts.hate_probability)],
        "sizes": f1_by_size(everyone_asked, labels, verdicts.vote.method, verdicts.calibration.threshold)
        if everyone_asked.size
        else [],
        "false_alarms": _worst_errors(evaluation, 0),
        "misses": _worst_errors(evaluation, 1),
    }


def render_report(evaluations: Sequence[Evaluation], model: str, mode: str) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        model=model, mode=mode, labels=LABELS, sections=[_section(one) for one in evaluations if one.data.has_hate]
    )
