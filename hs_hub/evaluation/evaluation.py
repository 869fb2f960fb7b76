"""One model on one labelled table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from ..ensemble.output import EnsembleOutput
from ..errors import InputError
from ..files.labels import NO_LABEL, Labelled
from ..files.table import find_column, is_blank, listing, lookup
from ..files.writers import escaped
from .metrics import calibration_error, error_rates, macro_f1, macro_f1_interval, paired_test
from .published import known_title, official_set, standing

HATECHECK_COLUMNS = ("functionality", "target_ident")
REVIEW_SHARES = (0.1, 0.2, 0.3, 0.4)


def slice_columns(data: Labelled, asked: Sequence[str]) -> list[str]:
    """The columns that the user named, and HateCheck's functions and target groups."""
    columns = list(dict.fromkeys(key for record in data.records for key in record))
    for name in asked:
        if not find_column(columns, [name, name.partition(".")[0]]):
            raise InputError(f"{data.name} has no column {name!r}; found {listing(columns)}. Correct --by.")
    usual = HATECHECK_COLUMNS if set(HATECHECK_COLUMNS) <= set(columns) else ()
    return list(dict.fromkeys([*usual, *(find_column(columns, [name]) or name for name in asked)]))


@dataclass(frozen=True)
class Evaluation:
    data: Labelled
    verdicts: EnsembleOutput
    slices: Sequence[str] = ()
    seen: int | None = None  # how many of the texts the model was trained on, if that is known
    rival: EnsembleOutput | None = None
    robustness: dict[str, dict[str, Any]] | None = None
    model_name: str = ""
    rival_name: str = ""

    def _task(self, task: str, rows: np.ndarray) -> dict[str, Any]:
        from .class_scores import ClassScores  # its libraries take 100 MB, which classifying has freed by now

        labels, predicted = getattr(self.data, task)[rows], getattr(self.verdicts, f"is_{task}")[rows]
        scores = ClassScores(keep_in_memory=True).compute(predictions=predicted.astype(int), references=labels)
        scores["classes"] = dict(zip((f"not_{task}", task), scores["classes"], strict=True))
        scores["interval"] = macro_f1_interval(labels, predicted)
        scores["calibration_error"] = calibration_error(labels, getattr(self.verdicts, f"{task}_probability")[rows])
        if test_set := official_set(self.data):
            scores["standing"] = standing(task, test_set, scores["macro_f1"])
        if self.rival and (task == "hate" or self.rival.has(task)):
            theirs = getattr(self.rival, f"is_{task}")[rows]
            rival = {"model": self.rival_name, "macro_f1": macro_f1(labels, theirs)}
            scores["against"] = rival | paired_test(labels, predicted, theirs)
        return dict(scores)

    def _toxicity(self) -> dict[str, Any] | None:
        rows = self.data.toxicity != NO_LABEL
        if not self.verdicts.has("toxicity") or len(set(self.data.toxicity[rows])) < 2:
            return None
        labels, probabilities = self.data.toxicity[rows], self.verdicts.toxicity_probability[rows]
        return {"texts": len(labels), "roc_auc": float(roc_auc_score(labels, probabilities))}

    def _targets(self) -> dict[str, Any] | None:
        """How often the likeliest group is one that a hateful text attacks."""
        rows = np.flatnonzero((self.data.hate == 1) & (self.data.targets == 1).any(axis=1))
        if not (self.verdicts.has("targets") and len(rows)):
            return None
        likeliest = self.verdicts.target_probabilities[rows].argmax(axis=1)
        return {"texts": len(rows), "accuracy": float(self.data.targets[rows, likeliest].mean())}

    def _slice(self, column: str) -> dict[str, Any]:
        cells = (lookup(record, column) for record in self.data.records)
        values, of_row = np.unique(["(none)" if is_blank(cell) else str(cell) for cell in cells], return_inverse=True)
        groups = np.split(np.argsort(of_row), np.bincount(of_row).cumsum()[:-1])
        predicted = self.verdicts.is_hate
        return {
            str(value): error_rates(self.data.hate[rows], predicted[rows])
            for value, rows in zip(values, groups, strict=True)
        }

    def _review(self) -> list[dict[str, Any]]:
        """What is left when a person takes the least certain texts: first the model's own band, then fixed shares."""
        wrong = (self.verdicts.is_hate != self.data.hate)[np.argsort(self.verdicts.certainty, kind="stable")]
        counts = [int(self.verdicts.needs_review.sum()), *(round(share * len(wrong)) for share in REVIEW_SHARES)]
        return [
            {
                "share": count / len(wrong),
                "errors_removed": float(wrong[:count].sum() / max(1, wrong.sum())),
                "accuracy_of_rest": float(1 - wrong[count:].mean()) if count < len(wrong) else None,
            }
            for count in counts
        ]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """All figures, as plain JSON."""
        tasks = {"hate": self._task("hate", self.data.hate != NO_LABEL)} if self.data.has_hate else {}
        if self.data.has_stereotype and self.verdicts.has("stereotype"):
            tasks["stereotype"] = self._task("stereotype", self.data.stereotype != NO_LABEL)
        return {
            "model": self.model_name,
            "data": PurePath(self.data.name).name,
            "official": official_set(self.data),
            "title": known_title(self.data),
            "texts": len(self.data.texts),
            "seen_in_training": self.seen,
            "tasks": tasks,
            "toxicity": self._toxicity(),
            "targets": self._targets(),
            "robustness": self.robustness,
            "review": self._review() if tasks else [],
            "slices": {column: self._slice(column) for column in self.slices if tasks},
        }

    def submission(self) -> str:
        """Predictions in the shared task's format: id, text, hs and stereotype, tab-separated, with no header."""
        verdicts = self.verdicts
        second = verdicts.is_stereotype.astype(int) if verdicts.has("stereotype") else [""] * len(self.data.texts)
        one_line = str.maketrans("\t\r\n", "   ")
        rows = zip(self.data.ids, self.data.texts, verdicts.is_hate.astype(int), second, strict=True)
        return "".join("\t".join(escaped(str(cell).translate(one_line), False) for cell in row) + "\n" for row in rows)
