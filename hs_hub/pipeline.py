"""The `haspeede-ensemble` pipeline."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from transformers import Pipeline

from .ensemble.explanation import explain
from .ensemble.loaded_members import EncodedTexts
from .ensemble.modeling import BLOCK_TEXTS, Ensemble
from .ensemble.output import EnsembleOutput
from .ensemble.tokenization import word_tokenizer
from .ensemble.vote import Vote
from .errors import InputError
from .members.configuration import LABELS
from .members.encoders import check_device, loading_options
from .members.outputs import TARGETS
from .members.storage import HUB_OPTIONS
from .text.profiles import check_text

VOTE_OPTIONS = {"vote": "method", "sample": "sample", "runs": "runs", "seed": "seed"}
RESULT_OPTIONS = ("top_k", "details", "explain")
# Callers of stock pipelines pass these; here texts are read whole and batched by length, and scores are probabilities.
NEEDLESS_OPTIONS = ("truncation", "padding", "max_length", "num_workers", "function_to_apply")


def _text_of(item: object, where: str) -> str:
    if isinstance(item, Mapping) and "text" in item and not item.get("text_pair"):
        item = item["text"]
    return check_text(item, where)


def _checked_texts(items: Any) -> Iterator[str]:
    return (_text_of(item, f"The text at position {position}") for position, item in enumerate(items))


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
    tokenizer: Any
    _load_tokenizer = _load_processor = _load_image_processor = False  # type: ignore[assignment]
    _load_video_processor = _load_feature_extractor = False  # type: ignore[assignment]

    def __init__(
        self,
        model: Ensemble,
        mode: str | None = None,
        dtype: torch.dtype | str | None = None,
        memory_limit: int | None = None,
        **options: Any,
    ) -> None:
        if not hasattr(model, "members"):  # code from the Hub may hold two copies of the class
            raise InputError(
                f"model is a {type(model).__name__}. Give the folder or Hub id of an ensemble or a member."
            )
        if isinstance(options.get("device"), str | torch.device):
            check_device(options["device"])
        model = model.with_settings(mode, loading_options({"dtype": dtype})[1], memory_limit)
        super().__init__(model, **{key: value for key, value in options.items() if key not in HUB_OPTIONS})
        self.tokenizer = word_tokenizer()
        self.model.load()

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        known = [*VOTE_OPTIONS, *RESULT_OPTIONS]
        if unknown := sorted(options.keys() - {*known, *NEEDLESS_OPTIONS}):
            raise InputError(
                f"A call takes no option {unknown[0]!r}; it takes {', '.join(known)} and batch_size. "
                "Give mode, device and dtype to pipeline()."
            )
        if (function := options.get("function_to_apply")) not in (None, "softmax", "sigmoid"):
            raise InputError(f"function_to_apply is {function!r}, but scores are always probabilities. Leave it out.")
        top_k = options.get("top_k")
        if top_k is not None and (not isinstance(top_k, int) or top_k < 1):
            raise InputError(f"top_k is {top_k!r}. Use 1, 2, or None for both labels.")
        voting = {field: options[key] for key, field in VOTE_OPTIONS.items() if options.get(key) is not None}
        self._vote(voting).check(self.model.config.sizes)
        return voting, voting, {key: options[key] for key in RESULT_OPTIONS if key in options}

    def _vote(self, voting: dict[str, Any]) -> Vote:
        return replace(self.model.config.vote, **voting)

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
            result = self.run_single(_text_of(inputs, "The text"), voting, voting, shaping)
            # The stock text-classification pipeline unwraps a single text only for a `top_k` in the call.
            return result[0] if "top_k" in options else result
        if getattr(inputs, "ndim", 1) != 1:
            raise InputError("The input is a table. Pass its column of texts.")
        texts = _checked_texts(inputs)
        if is_sized := isinstance(inputs, Sized):
            blocks = self.model.blocks(list(texts))  # a bad text is found before any work is done
        else:
            blocks = self.model.blocks(texts, batch_size or self._batch_size or BLOCK_TEXTS)
        results = chain.from_iterable(self.run_single(block, voting, voting, shaping) for block in blocks)
        return list(results) if is_sized else results

    def preprocess(self, input_: str | Sequence[str], **voting: Any) -> EncodedTexts:  # type: ignore[override]
        """From a text, or a block of them, to the windows of tokens that the drawn members read."""
        return self.model.encode([input_] if isinstance(input_, str) else input_, self._vote(voting))

    def _forward(self, input_tensors: EncodedTexts, **voting: Any) -> Any:  # type: ignore[override]
        return input_tensors, self.model.classify(input_tensors, self._vote(voting))

    def postprocess(self, model_outputs: Any, **shaping: Any) -> list[Any]:
        """From a block's margins to a result for each of its texts."""
        texts, output = model_outputs[0].texts, model_outputs[1]
        extras = _details(output) if shaping.get("details") else [{} for _ in texts]
        if shaping.get("explain"):
            for text, is_hate, extra in zip(texts, output.is_hate, extras, strict=True):
                extra["explanation"] = explain(self.model, text, is_hate, output.vote)
        ranked = [
            [{"label": LABELS[hate], "score": score, **extra}, {"label": LABELS[not hate], "score": 1 - score, **extra}]
            for hate, score, extra in zip(output.is_hate.tolist(), output.confidence.tolist(), extras, strict=True)
        ]
        return [labels[: shaping["top_k"]] if "top_k" in shaping else labels[0] for labels in ranked]

    def save_pretrained(self, save_directory: str | os.PathLike[str], **options: Any) -> None:
        """Write the ensemble, with the vote that this pipeline was given, into a new folder."""
        self._as_configured().save_pretrained(save_directory, **options)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """Publish the ensemble, with the vote that this pipeline was given; see `Ensemble.push_to_hub`."""
        return self._as_configured().push_to_hub(repo_id, **options)

    def _as_configured(self) -> Ensemble:
        config = self.model.config
        if self._vote(self._forward_params) != config.vote:
            config = config.without_results(voting=config.voting | self._forward_params)
        return type(self.model)(config, self.model.members, self.model.folder)


def _details(output: EnsembleOutput) -> list[dict[str, Any]]:
    lacking = [None] * len(output.margins)
    columns: dict[str, Any] = {
        "hate_probability": output.hate_probability.tolist(),
        "stereotype_probability": output.stereotype_probability.tolist() if output.has("stereotype") else lacking,
        "toxicity_probability": output.toxicity_probability.tolist() if output.has("toxicity") else lacking,
        "targets": [dict(zip(TARGETS, row, strict=True)) for row in output.target_probabilities.tolist()]
        if output.has("targets")
        else lacking,
        "review": output.needs_review.tolist(),
        "votes": [
            {
                family: {"hate": int(votes[row]), "asked": int(asked[row])}
                for family, (votes, asked) in output.votes.items()
            }
            for row in range(len(lacking))
        ],
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
