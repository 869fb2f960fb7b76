"""Teach an ensemble a site's own comments and policy, with no other data and no training of its members."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from safetensors.numpy import save
from scipy import sparse
from sklearn.model_selection import KFold

from ..ensemble.correction import PROFILE, correction_features, shifts
from ..ensemble.loaded_members import Block
from ..ensemble.modeling import Ensemble
from ..errors import InputError
from ..evaluation.metrics import macro_f1
from ..evaluation.run import introduce
from ..files.labels import Labelled, LabelOptions, read_labelled, read_unlabelled
from ..files.reader import read_table
from ..files.seen import save_seen, text_hashes
from ..files.sources import open_source
from ..files.table import ReadOptions
from ..files.writers import unescaped
from ..members.files import MemberFiles
from ..members.storage import CORRECTION, SEEN, check_new_folder, checksum
from ..progress import progress
from ..text.profiles import prepare_text
from .correction_fit import Answered, fit_correction
from .recalibration import FOLDS, Predictions
from .recipe import RECIPES

logger = logging.getLogger(__name__)

FEWEST_TEXTS = 20
MOST_TEXTS = 50_000
# The package's written examples. Some of them keep their old answers, which holds what the ensemble knew in place.
ANCHOR_FOLDERS = ("examples", "pairs", "implicit")
ANCHORS = 1500
CREDIT = "Texts labelled by whoever adapted the model."


@dataclass(frozen=True)
class Adaptation:
    """The answers on the taught texts: `before`, cross-validated `after`, and how many the result gets right."""

    before: Predictions
    after: Predictions
    learnt: int


def _distinct(tables: list[Labelled]) -> tuple[list[str], np.ndarray]:
    """The texts that have words. Of those that read alike, the last counts, as a later decision overrules."""
    by_reading = {
        prepare_text(text, PROFILE): (text, label)
        for table in tables
        for text, label in zip(map(unescaped, table.texts), table.hate, strict=True)
    }
    by_reading.pop("", None)
    if not FEWEST_TEXTS <= len(by_reading) <= MOST_TEXTS:
        raise InputError(
            f"There are {len(by_reading):,} different labelled texts in {', '.join(table.name for table in tables)}. "
            f"Give from {FEWEST_TEXTS} to {MOST_TEXTS:,}."
        )
    texts, labels = zip(*by_reading.values(), strict=True)
    return list(texts), np.array(labels)


def _anchor_texts() -> list[str]:
    tables = [table for folder in ANCHOR_FOLDERS for table in open_source(str(RECIPES / folder), "train")]
    texts = [text for table in tables for text in read_unlabelled(table).texts]
    return [texts[row] for row in text_hashes(texts).argsort(kind="stable")[:ANCHORS]]


def _host(ensemble: Ensemble) -> MemberFiles | None:
    """The member whose vectors are read. The fewer layers it has of its own, the less they cost."""
    if ensemble.config.correction:
        return ensemble.correction_host
    transformers = [member for member in ensemble.members if not member.is_ngram]
    return max(transformers, key=lambda member: member.config.first_adapted_layer or 0, default=None)


def _answered(ensemble: Ensemble, host: MemberFiles | None, texts: list[str], title: str) -> Answered:
    vote, features, margins = ensemble.config.vote, [], []
    for some in ensemble.blocks(progress(texts, title)):
        block = Block(ensemble.loaded, ensemble.encode(some, vote, everyone=True), ensemble.members)
        margins.append(ensemble.ask_everyone(block, vote).margins - ensemble.config.threshold)
        features.append(correction_features(block, host))
    return Answered(sparse.csr_array(sparse.vstack(features)), np.concatenate(margins))


def _cross_validated(taught: Answered, labels: np.ndarray, anchors: Answered) -> np.ndarray:
    margins = taught.margins.copy()
    for train, test in KFold(FOLDS, shuffle=True, random_state=0).split(labels):
        margins[test] += shifts(taught.features[test], fit_correction(taught.take(train), labels[train], anchors))
    return margins


def _predictions(ensemble: Ensemble, labels: np.ndarray, margins: np.ndarray) -> Predictions:
    calibration = ensemble.config.calibration
    return Predictions(labels, margins >= 0, calibration.probability(margins + calibration.threshold), calibration)


def _save(ensemble: Ensemble, host: MemberFiles | None, weights: np.ndarray, texts: list[str], output: Path) -> None:
    if ensemble.correction is not None:
        weights = np.concatenate([ensemble.correction, weights])
    with TemporaryDirectory() as scratch:
        for file in ensemble.weight_files.values():
            shutil.copyfile(file, Path(scratch, file.name))
        Path(scratch, CORRECTION).write_bytes(save({"weights": weights}))
        save_seen(texts, Path(scratch, SEEN), ensemble.seen_file)
        entry = {"checksum": checksum(Path(scratch, CORRECTION)), "host": host and host.name}
        config = ensemble.config.without_results(correction=entry)
        credits = list(dict.fromkeys([*config.about.get("data", []), CREDIT]))
        config = replace(config, about=config.about | {"data": credits})
        Ensemble(config, ensemble.members, Path(scratch)).save_pretrained(output)


def adapt(
    files: Sequence[str],
    output: Path,
    model: str = "bundled",
    *,
    device: str | None = None,
    reading: ReadOptions | None = None,
    labels: LabelOptions | None = None,
) -> Adaptation:
    """Write `model`, adapted to the labelled rows of `files`, unless cross-validation finds that it would be worse."""
    check_new_folder(output)
    tables = [read_labelled(read_table(file, reading), labels, skip_blank=True) for file in files]
    texts, hate = _distinct(tables)
    ensemble = Ensemble.from_pretrained(model, device_map=device or "auto")
    for table in tables:
        introduce(table, ensemble)
    host = _host(ensemble)
    taught = _answered(ensemble, host, texts, "Your texts")
    anchors = _answered(ensemble, host, _anchor_texts(), "Texts that keep their answers")
    before = _predictions(ensemble, hate, taught.margins)
    after = _predictions(ensemble, hate, _cross_validated(taught, hate, anchors))
    old, new = (macro_f1(hate, answers.predicted) for answers in (before, after))
    if new < old:
        raise InputError(
            f"Adapting would lower macro-F1 on these {len(texts):,} texts from {old:.3f} to {new:.3f}, "
            "cross-validated, so nothing was written. Keep the model as it is, or label more texts."
        )
    weights = fit_correction(taught, hate, anchors)
    _save(ensemble, host, weights, texts, output)
    return Adaptation(before, after, int(((taught.margins + shifts(taught.features, weights) >= 0) == hate).sum()))
