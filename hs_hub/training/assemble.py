"""The last step of a run: calibrate on out-of-bag predictions, and write the manifest."""

from dataclasses import asdict
from itertools import compress
from typing import Any

import numpy as np

from ..ensemble.calibration import Calibration, fit_calibration
from ..ensemble.configuration import EnsembleConfig
from ..ensemble.files import ensemble_code
from ..evaluation.metrics import macro_f1
from ..files.labels import NO_LABEL
from ..files.seen import save_seen
from ..members.outputs import FURTHER_OUTPUTS, HATE, STEREOTYPE
from ..members.remote_code import write_files
from ..members.storage import CONFIG, SEEN, write_whole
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
    recipe: Recipe, examples: Examples, logits: np.ndarray, outputs: list[int]
) -> tuple[Calibration, dict[str, Any] | None]:
    """One calibration for `outputs`, from the rows × voting members × OUTPUTS out-of-bag logits."""
    known = ~np.isnan(logits[..., outputs]).all(axis=1) & (examples.labels[:, outputs] != NO_LABEL)
    if recipe.vote.data and outputs == [HATE]:
        known &= np.isin(examples.column("corpus"), recipe.vote.data)[:, None]
    margins = recipe.saved_vote.margins_of_present(logits[..., outputs].swapaxes(1, 2)[known])
    labels, weights = examples.labels[:, outputs][known], examples.weights[:, outputs][known]
    # Keep training's balance across lengths, but give the classes the shares that the model will meet.
    if outputs[0] in (HATE, STEREOTYPE) and 0 < labels.sum() < len(labels):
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
    logits = np.stack([run.out_of_bag(name, len(examples.texts)) for name in names], axis=1)
    voting = logits[:, np.unique(recipe.saved_vote.draw(recipe.sizes))]
    hate, result = _calibrate(recipe, examples, voting, [HATE])
    taught = [
        examples.outputs_of(recipe.all_families[name]) for name, drawn in recipe.saved_vote.sample.items() if drawn
    ]
    further: dict[str, Any] = {
        output: asdict(_calibrate(recipe, examples, voting, columns)[0])
        for output, columns in FURTHER_OUTPUTS.items()
        if any(family[output] for family in taught)
    }
    scored = np.isin(examples.column("corpus"), recipe.vote.data or list(recipe.data))
    seen = ~np.isnan(logits[..., HATE]) & scored[:, None]
    config = EnsembleConfig(
        families=families,
        voting=asdict(recipe.saved_vote),
        hate=asdict(hate),
        **further,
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
    write_files(ensemble_code(), run.path)
    write_whole(run.path / CONFIG, config.manifest())
    return config
