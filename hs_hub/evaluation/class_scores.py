"""The shared task's metric as an `evaluate` module. It is defined here, so nothing is fetched from the Hub."""

from typing import Any

import datasets
import evaluate
import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from .metrics import macro_f1


class ClassScores(evaluate.Metric):
    """Precision, recall and F1 of class 0 and class 1, and their macro-F1."""

    def _info(self) -> evaluate.MetricInfo:
        label = datasets.Value("int32")
        features = datasets.Features({"predictions": label, "references": label})
        return evaluate.MetricInfo(description=str(self.__doc__), citation="", features=features)

    def _compute(self, predictions: list[int], references: list[int]) -> dict[str, Any]:
        columns = precision_recall_fscore_support(references, predictions, labels=[0, 1], average=None, zero_division=0)
        return {
            "macro_f1": macro_f1(np.array(references), np.array(predictions)),
            "classes": [
                {"precision": float(precision), "recall": float(recall), "f1": float(f1), "texts": int(texts)}
                for precision, recall, f1, texts in zip(*columns, strict=True)
            ],
        }
