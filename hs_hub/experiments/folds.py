"""The papers' protocol: a stratified split, cross-validation on its larger part, and members' held-out logits."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save
from sklearn.model_selection import StratifiedGroupKFold

from ..ensemble.configuration import EnsembleConfig
from ..ensemble.files import read_manifest
from ..ensemble.modeling import Ensemble
from ..errors import InputError
from ..files.labels import LABEL_FIELDS, Labelled
from ..files.seen import text_hashes
from ..members.storage import write_whole
from ..training.corpora import Corpora
from ..training.processes import Processes, training_device
from ..training.recipe import MAIN, Distilling, Recipe
from ..training.run import train

HELD_OUT = "held-out.safetensors"
SPLIT = "split"


def main_corpus(corpora: Corpora) -> Labelled:
    tables = corpora.tables[MAIN]
    labels: Any = {name: np.concatenate([getattr(table, name) for table in tables]) for name in LABEL_FIELDS}
    return replace(
        tables[0],
        ids=[id_ for table in tables for id_ in table.ids],
        texts=[text for table in tables for text in table.texts],
        **labels,
        records=[record for table in tables for record in table.records],
    )


def partitions(
    data: Labelled, held_out_share: float, folds: int, seed: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Training and test rows of each fold and of the split. Repeated texts stay on one side."""
    if folds < 2 or np.bincount(data.hate, minlength=2).min() < 2 * max(folds, 1 / held_out_share):
        raise InputError(f"{folds} folds of {data.name} ({data.mapping}) won't do. Use 2 or more, and more data.")
    groups = text_hashes(data.texts)

    def split(rows: np.ndarray, parts: int) -> list[tuple[np.ndarray, np.ndarray]]:
        splitter = StratifiedGroupKFold(parts, shuffle=True, random_state=seed)
        return [(rows[train], rows[test]) for train, test in splitter.split(rows, data.hate[rows], groups[rows])]

    kept, held_out = split(np.arange(len(groups)), round(1 / held_out_share))[0]
    return {f"fold-{number}": rows for number, rows in enumerate(split(kept, folds), start=1)} | {
        SPLIT: (kept, held_out)
    }


@dataclass(frozen=True)
class HeldOut:
    """What each member of one fold's ensemble said of the texts that the fold left out."""

    config: EnsembleConfig
    logits: np.ndarray  # texts × members
    labels: np.ndarray

    @classmethod
    def load(cls, folder: Path) -> HeldOut:
        config = read_manifest(str(folder), {})[1] if (folder / HELD_OUT).is_file() else None
        arrays = load_file(folder / HELD_OUT) if config else {}
        if config is None or arrays["logits"].shape[1] != len(config.entries):
            raise InputError(f"{folder} has no held-out predictions. Run or finish `hs-hub experiment folds` first.")
        return cls(config, arrays["logits"], arrays["labels"])

    @property
    def threshold(self) -> float:
        return self.config.threshold


def load_folds(folder: Path) -> list[HeldOut]:
    """The folds that `run_folds` left; a missing one would silently change every mean."""
    count = len(list(folder.glob("fold-*")))
    return [HeldOut.load(folder / f"fold-{number}") for number in range(1, max(2, count) + 1)]


def run_folds(
    recipe: Recipe, corpora: Corpora, folder: Path, folds: int, processes: Processes, *, with_split: bool
) -> None:
    """Train the recipe once for each fold, as an ordinary resumable run, and save its held-out logits."""
    data = main_corpus(corpora)
    recipe = recipe.model_copy(update={"student": Distilling(texts=0)})  # no experiment asks one
    for name, (kept, held_out) in partitions(data, 0.2, folds, recipe.seed).items():
        if name == SPLIT and not with_split:
            continue
        config = train(
            recipe, replace(corpora, tables=corpora.tables | {MAIN: [data.take(kept)]}), folder / name, processes
        )
        file = folder / name / HELD_OUT
        if config and not (file.is_file() and load_file(file)["logits"].shape[1] == len(config.entries)):
            ensemble = Ensemble.from_pretrained(folder / name, device_map=training_device())
            logits = ensemble.predict([data.texts[row] for row in held_out], everyone=True).logits[..., 0]
            write_whole(file, save({"logits": np.ascontiguousarray(logits), "labels": data.hate[held_out]}))
