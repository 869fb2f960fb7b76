"""Load what is to be evaluated: one of our models, or any stock text-classification model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit
from transformers import pipeline

from ..ensemble.configuration import EnsembleConfig
from ..ensemble.files import resolve_model
from ..ensemble.modeling import Ensemble
from ..ensemble.output import EnsembleOutput
from ..ensemble.student import StudentOutput
from ..errors import HsHubError, InputError
from ..files.labels import HATE_OR_NOT
from ..files.table import listing, plain_name
from ..members.encoders import best_device, check_device, quietly
from ..members.outputs import HATE, OUTPUTS
from ..members.storage import CONFIG, find_folder, first_line, read_json

BATCH_SIZE = 16
LONGEST_TOKENS = 512
SMALLEST_PROBABILITY = 1e-7


class StockClassifier:
    """A stock model that answers as an ensemble of one does. It reads raw text, cut off at its own length."""

    folder = seen_file = None
    mode = "stock"

    def __init__(self, source: str, device: str | None, hate_label: str | None, option: str) -> None:
        try:
            with quietly():
                self.clf: Any = pipeline("text-classification", source, device=device, trust_remote_code=False)
        except (OSError, RuntimeError, ValueError) as error:
            raise HsHubError(f"Can't load {source} as a text classifier ({first_line(error)}).") from error
        labels = list((self.clf.model.config.id2label or {}).values())
        named = [
            label for label in labels if (label == hate_label if hate_label else HATE_OR_NOT.get(plain_name(label)))
        ]
        if len(named) != 1:
            raise InputError(
                f"It is not clear which label of {source} means hate: {listing(labels)}. Name it with {option}."
            )
        self.hate_label = named[0]
        self.config = EnsembleConfig(
            families={"stock": [{"name": "stock"}]}, voting={"sample": {"stock": 1}, "runs": 1}
        )

    def predict(self, texts: Iterable[str]) -> EnsembleOutput:
        whole = [text.encode(errors="ignore").decode() for text in texts]  # tokenizers refuse half an emoji
        longest = min(self.clf.tokenizer.model_max_length, LONGEST_TOKENS)
        results = self.clf(whole, top_k=None, truncation=True, max_length=longest, batch_size=BATCH_SIZE)
        scores = np.array([one["score"] for labels in results for one in labels if one["label"] == self.hate_label])
        logits = np.full((len(whole), 1, len(OUTPUTS)), np.nan)
        logits[:, 0, HATE] = logit(scores.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
        absent = StudentOutput.none(len(whole))
        return EnsembleOutput(logits, absent.guesses, absent.member_weight, self.config, self.config.vote)


Classifier = Ensemble | StockClassifier


def load_classifier(
    model: str | Path,
    mode: str = "full",
    device: str | None = None,
    hate_label: str | None = None,
    option: str = "hate_label",
) -> Classifier:
    """`hate_label` settles a stock model's labels, and `option` is what an error calls that setting."""
    source = resolve_model(model)
    settings = read_json(find_folder("the model", source, [CONFIG], {}) / CONFIG)
    if str(settings.get("model_type")).startswith("haspeede-"):
        ensemble = Ensemble.from_pretrained(source, device_map=check_device(device) if device else best_device())
        return ensemble.with_settings(mode).load()
    if not any(name.endswith("ForSequenceClassification") for name in settings.get("architectures") or ()):
        raise InputError(f"{source} has no trained head for classifying texts. Name a fine-tuned model.")
    return StockClassifier(source, device, hate_label, option)
