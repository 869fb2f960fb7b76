"""Test scores as an ensemble keeps them for its card."""

from dataclasses import replace
from typing import Any

from ..ensemble.configuration import EnsembleConfig


def with_results(config: EnsembleConfig, summaries: list[dict[str, Any]]) -> EnsembleConfig:
    results = {
        summary["title"] or summary["data"].partition(".")[0]: {
            task: {
                "texts": summary["texts"],
                "macro_f1": round(scores["macro_f1"], 4),
                "interval": [round(end, 4) for end in scores["interval"]],
            }
            for task, scores in summary["tasks"].items()
        }
        for summary in summaries
        if summary["tasks"]
    }
    return replace(config, about=config.about | {"tests": config.about.get("tests", {}) | results})
