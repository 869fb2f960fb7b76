"""The last step of a run: calibrate on out-of-bag predictions, and write the manifest."""

from dataclasses import asdict
from itertools import compress
from typing import Any

import numpy as np

from ..configuration_ensemble import EnsembleConfig
from ..evaluation.metrics import macro_f1
from ..files.seen import save_seen
from ..remote_code import copy_code, ensemble_code
from ..storage import CONFIG, SEEN, write_whole
from ..vote import Calibration
from .calibration import fit_calibration
from .examples import Examples
from .recipe import Recipe
from .run_folder import RunFolder


def member_names(recipe: Recipe) -> dict[str, list[str]]:
    return {family: [f"{family}-{number:02}" for number in range(size)] for family, size in recipe.sizes.items()}


def _result(labels: np.ndarray, margins: np.ndarray, threshold: float = 0.0) -> dict[str, Any] | None:
    return (
        {"texts": len(labels), "macro_f1": round(float(macro_f1(labels, margins >= threshold)), 4)}
        if len(labels)
        else None
    )


def _calibrate(
    recipe: Recipe, examples: Examples, logits: np.ndarray, output: int
) -> tuple[Calibration, dict[str, Any] | None]:
    rows = ~np.isnan(logits[..., output]).all(axis=1) & (examples.labels[:, output] >= 0)
    margins, labels = recipe.saved_vote.margins_of_present(logits[rows, :, output]), examples.labels[rows, output]
    # Keep training's balance across lengths, but give the classes the shares that the model will meet.
    weights = examples.weights[rows, output].copy()
    if 0 < labels.sum() < len(labels):
        prior = recipe.vote.prior or labels.mean()
        weights *= np.where(labels == 1, prior / (weights @ labels), (1 - prior) / (weights @ (1 - labels)))
    threshold = recipe.vote.threshold
    calibration = fit_calibration(margins, labels, weights, None if threshold == "fit" else threshold)
    return calibration, _result(labels, margins, calibration.threshold)


def assemble(recipe: Recipe, examples: Examples, run: RunFolder, about: dict[str, Any]) -> EnsembleConfig:
    by_family = member_names(recipe)
    families = {
        family: [{"name": name, "files": run.record(name)["files"]} for name in names]
        for family, names in by_family.items()
    }
    finished = run.finished_ensemble()
    about = about | {"sample": recipe.saved_vote.sample}
    if finished.get("families") == families and finished["about"].get("sample") == about["sample"]:
        return EnsembleConfig(**finished)  # with any vote or results that were saved into it since
    names = [name for names in by_family.values() for name in names]
    main = examples.is_original_main
    logits = np.stack([run.out_of_bag(name, len(main)) for name in names], axis=1)
    hate, result = _calibrate(recipe, examples, logits, 0)
    voting = [recipe.all_families[family] for family, drawn in recipe.saved_vote.sample.items() if drawn]
    has_stereotype = examples.has_stereotype and any(family.stereotype for family in voting)
    seen = ~np.isnan(logits[..., 0])
    config = EnsembleConfig(
        families=families,
        voting=asdict(recipe.saved_vote),
        hate=asdict(hate),
        stereotype=asdict(_calibrate(recipe, examples, logits, 1)[0]) if has_stereotype else None,
        about=about
        | {
            "out_of_bag": result,
            "members": {
                name: _result(examples.labels[seen[:, column], 0], logits[seen[:, column], column, 0])
                for column, name in enumerate(names)
            },
        },
    )
    save_seen(compress(examples.texts, ~examples.column("altered")), run.path / SEEN)
    copy_code(ensemble_code(), run.path)
    write_whole(run.path / CONFIG, config.manifest())
    return config
