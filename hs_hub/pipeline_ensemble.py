"""The `haspeede-ensemble` pipeline."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any

import torch
from transformers import Pipeline

from .configuration_member import LABELS
from .errors import InputError
from .explanation import explain
from .judge import BLOCK_TEXTS, Judge, blocks
from .modeling_ensemble import Ensemble
from .outputs import TARGETS
from .storage import HUB_OPTIONS, first_line
from .text import check_text
from .verdicts import Verdicts

VOTE_OPTIONS = {"vote": "method", "sample": "sample", "runs": "runs", "seed": "seed"}
RESULT_OPTIONS = ("top_k", "details", "explain")
# Callers of stock pipelines pass these; here texts are always read whole, and batched by their length.
NEEDLESS_OPTIONS = ("truncation", "padding", "max_length", "num_workers")


def _text_of(item: object, where: str) -> str:
    if isinstance(item, Mapping) and "text" in item and not item.get("text_pair"):
        item = item["text"]
    return check_text(item, where)


def _check_device(device: Any) -> None:
    try:
        if isinstance(device, str | torch.device):
            torch.empty(0, device=device)
    except (AssertionError, RuntimeError, ImportError) as error:
        raise InputError(f"Can't use the device {device!r} ({first_line(error)}). Try cpu, cuda or mps.") from error


class EnsemblePipeline(Pipeline):
    """Tells Italian hate speech from other text.

    Args:
        mode: `full` runs every drawn member at the fastest safe precision, `reference` does so in float32, and
            `fast` asks a small student first, and members only where it is unsure.
        device: `cpu`, `cuda`, `mps` or a GPU's number; by default the best at hand.
        dtype: The precision of matrix products, in place of the mode's choice.
        memory_limit: The bytes that members may keep in memory; by default half of what is free.

    Example:
        >>> clf = pipeline("haspeede-ensemble")
        >>> clf("Che bella giornata")[0]["label"]
        'not_hate'
    """

    model: Ensemble
    _load_tokenizer = _load_processor = _load_image_processor = False  # type: ignore[assignment]
    _load_video_processor = _load_feature_extractor = False  # type: ignore[assignment]

    def __init__(
        self,
        model: Ensemble,
        mode: str = "full",
        dtype: torch.dtype | str | None = None,
        memory_limit: int | None = None,
        **options: Any,
    ) -> None:
        if not hasattr(model, "members"):  # code from the Hub may hold two copies of the class
            raise InputError(
                f"model is a {type(model).__name__}. Give the folder or Hub id of an ensemble or a member."
            )
        _check_device(options.get("device"))
        self.judge: Judge
        super().__init__(model, **{key: value for key, value in options.items() if key not in HUB_OPTIONS})
        chosen: Any = None if dtype == "auto" else dtype
        self.judge = Judge(model, mode, self.device, chosen, memory_limit)

    @property
    def dtype(self) -> torch.dtype:
        return self.judge.dtype

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        known = [*VOTE_OPTIONS, *RESULT_OPTIONS]
        if unknown := sorted(options.keys() - {*known, *NEEDLESS_OPTIONS}):
            raise InputError(
                f"A call takes no option {unknown[0]!r}; it takes {', '.join(known)} and batch_size. "
                "Give mode, device and dtype to pipeline()."
            )
        top_k = options.get("top_k")
        if top_k is not None and (not isinstance(top_k, int) or top_k < 1):
            raise InputError(f"top_k is {top_k!r}. Use 1, 2, or None for both labels.")
        voting = {field: options[key] for key, field in VOTE_OPTIONS.items() if options.get(key) is not None}
        replace(self.model.config.vote, **voting).check(self.model.config.sizes)
        return {}, voting, {key: options[key] for key in RESULT_OPTIONS if key in options}

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **options: Any) -> Any:  # type: ignore[override]
        """Classify a text or any iterable of texts.

        Args:
            inputs: A string, or strings in a list, tuple, Series, data set column, `KeyDataset` or generator.
            batch_size: How many texts to take from a generator before answering. It doesn't change results.
            **options: `top_k=None` gives both labels. `details=True` adds `hate_probability`,
                `stereotype_probability`, `toxicity_probability`, `targets`, `review` and `votes`; `explain=True` adds
                `explanation`. `vote`, `sample`, `runs` and `seed` replace the saved vote's.

        Returns:
            One result for each text, in order: a list, or an iterator for input without a length.
        """
        _, voting, shaping = self._sanitize_parameters(**options)
        voting, shaping = self._forward_params | voting, self._postprocess_params | shaping
        if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable | Sized):
            result = self.postprocess(self._forward([_text_of(inputs, "The text")], **voting), **shaping)
            # The stock text-classification pipeline unwraps a single text only for a `top_k` in the call.
            return result[0] if "top_k" in options else result
        if getattr(inputs, "ndim", 1) != 1:
            raise InputError("The input is a table. Pass its column of texts.")
        texts = self.preprocess(inputs)
        if isinstance(inputs, Sized):
            return list(self._results(list(texts), BLOCK_TEXTS, voting, shaping))
        return self._results(texts, batch_size or self._batch_size or BLOCK_TEXTS, voting, shaping)

    def _results(
        self, texts: Iterable[str], size: int, voting: dict[str, Any], shaping: dict[str, Any]
    ) -> Iterator[Any]:
        for block in blocks(texts, size):
            yield from self.postprocess(self._forward(block, **voting), **shaping)

    def preprocess(self, input_: Any, **_: Any) -> Any:
        return (_text_of(item, f"The text at position {position}") for position, item in enumerate(input_))

    def _forward(self, input_tensors: Any, **voting: Any) -> Any:
        return input_tensors, self.judge(input_tensors, replace(self.model.config.vote, **voting))

    def postprocess(self, model_outputs: Any, **shaping: Any) -> list[Any]:
        texts, verdicts = model_outputs
        extras = _details(verdicts) if shaping.get("details") else [{} for _ in texts]
        if shaping.get("explain"):
            for text, is_hate, extra in zip(texts, verdicts.is_hate, extras, strict=True):
                extra["explanation"] = explain(self.judge, text, is_hate, verdicts.vote)
        ranked = [
            [{"label": LABELS[hate], "score": score, **extra}, {"label": LABELS[not hate], "score": 1 - score, **extra}]
            for hate, score, extra in zip(verdicts.is_hate.tolist(), verdicts.confidence.tolist(), extras, strict=True)
        ]
        return [labels[: shaping["top_k"]] if "top_k" in shaping else labels[0] for labels in ranked]

    def save_pretrained(self, save_directory: str | os.PathLike[str], **options: Any) -> None:
        """Write the ensemble, with the vote that this pipeline was given, into a new folder."""
        self._as_configured().save_pretrained(save_directory, **options)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """Publish the ensemble, with the vote that this pipeline was given; see `Ensemble.push_to_hub`."""
        return self._as_configured().push_to_hub(repo_id, **options)

    def _as_configured(self) -> Ensemble:
        config = replace(self.model.config, voting=self.model.config.voting | self._forward_params)
        return Ensemble(config, self.model.members, self.model.folder)


def _details(verdicts: Verdicts) -> list[dict[str, Any]]:
    lacking = [None] * len(verdicts.margins)
    columns: dict[str, Any] = {
        "hate_probability": verdicts.hate_probability.tolist(),
        "stereotype_probability": verdicts.stereotype_probability.tolist() if verdicts.has("stereotype") else lacking,
        "toxicity_probability": verdicts.toxicity_probability.tolist() if verdicts.has("toxicity") else lacking,
        "targets": [dict(zip(TARGETS, row, strict=True)) for row in verdicts.target_probabilities.tolist()]
        if verdicts.has("targets")
        else lacking,
        "review": verdicts.needs_review.tolist(),
        "votes": [
            {
                family: {"hate": int(votes[row]), "asked": int(asked[row])}
                for family, (votes, asked) in verdicts.votes.items()
            }
            for row in range(len(lacking))
        ],
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
