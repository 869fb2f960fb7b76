"""Train one n-gram member on all of its rows, and write its folder."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from ..errors import InputError
from ..members.ngrams import Features, NgramConfig
from ..members.outputs import OUTPUTS
from ..members.storage import CONFIG, WEIGHTS, json_bytes
from ..text.profiles import prepare_text
from .examples import Examples, derive_seed
from .ngram_fit import FOLDS, feature_settings, fit_model
from .recipe import NgramFamily


def train_ngram(
    examples: Examples, family: NgramFamily, name: str, folder: Path, about: dict[str, Any]
) -> tuple[np.ndarray, int]:
    """Write the member into `folder`. Returns its seed, after cross-validated logits in place of out-of-bag ones."""
    rows, seed = examples.rows(family.data), derive_seed(examples.seed, name)
    config = NgramConfig(
        model=family.model,
        features=feature_settings(family),
        stereotype=examples.outputs_of(family)["stereotype"],
        text_profile=family.text_profile,
        about=about,
    )
    features = Features(config.features)
    try:
        matrix = features([prepare_text(examples.texts[row], family.text_profile) for row in rows], fit=True)
    except ValueError as error:
        raise InputError(f"The texts are too short for the n-grams of {name}. Lower n in the recipe.") from error
    arrays, logits = features.arrays, np.full(examples.labels.shape, np.nan)
    for output, task in enumerate(OUTPUTS[: 1 + config.stereotype]):
        known = examples.labels[rows, output] >= 0
        labels, groups = examples.labels[rows[known], output], examples.column("group")[rows[known]]
        if np.bincount(labels[np.unique(groups, return_index=True)[1]], minlength=2).min() < FOLDS:
            raise InputError(
                f"{name} needs at least {FOLDS} different texts with and {FOLDS} without {task}. Add more data."
            )
        fitted, logits[rows[known], output] = fit_model(family.model, matrix[known], labels, seed, groups)
        arrays |= {f"{task}.{key}": np.ascontiguousarray(array) for key, array in fitted.items()}
    logits[~examples.is_scored] = np.nan
    folder.mkdir()
    (folder / WEIGHTS).write_bytes(save(arrays))
    (folder / CONFIG).write_bytes(json_bytes(dict(sorted(config.to_diff_dict().items()))))
    return logits, seed
