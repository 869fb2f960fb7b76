"""The training set: a recipe's corpora as one `datasets.Dataset`, and the bags drawn from it."""

import hashlib
import json
import random
import zlib
from functools import cache
from itertools import compress
from pathlib import PurePath
from typing import Any

import numpy as np
from datasets import Dataset

from ..errors import InputError
from ..files.labels import NO_LABEL, Labelled
from ..files.seen import text_hashes
from ..members.outputs import FURTHER_OUTPUTS, HATE, OUTPUTS, STEREOTYPE, TARGET_COLUMNS, TARGETS, TOXICITY
from ..text.profiles import has_link
from .augment import with_aside, with_context, with_typo
from .corpora import Corpora
from .hashed import content_hashes, read_hashed
from .recipe import MAIN, Corpus, Family, Recipe

LENGTH_BINS = 4
# A bin's hate rate is drawn towards the corpus's as if by this many rows, so that small bins get sane weights.
PRIOR_ROWS = 10
# Each output's say in the loss.
OUTPUT_WEIGHTS = np.array([1.0, 1.0, 0.5, *[0.25] * len(TARGETS)])

TrainingRow = dict[str, Any]


def derive_seed(seed: int, *parts: object) -> int:
    """A seed for one purpose, the same on every machine."""
    return zlib.crc32("/".join(map(str, (seed, *parts))).encode())


def balancing_weights(labels: np.ndarray, texts: list[str], balance: str) -> np.ndarray:
    """Weights under which half of the rows are positive: overall, or among texts of each length or form."""
    if balance == "none" or len(set(labels.tolist())) < 2:
        return np.ones(len(labels))
    lengths = np.array([len(text) for text in texts])
    length_bins = 1 if balance == "class" else LENGTH_BINS
    cuts = np.quantile(lengths, np.linspace(0, 1, length_bins + 1)[1:-1])
    bins = np.digitize(lengths, cuts)
    if balance == "form":  # posts with a link are mostly shared news, whose tone would otherwise pass for harmless
        bins += LENGTH_BINS * np.array(list(map(has_link, texts)))
    rate = ((np.bincount(bins, labels) + PRIOR_ROWS * labels.mean()) / (np.bincount(bins) + PRIOR_ROWS))[bins]
    return 0.5 / np.where(labels == 1, rate, 1 - rate)


def _original_rows(name: str, corpus: Corpus, tables: list[Labelled]) -> list[TrainingRow]:
    rows: list[TrainingRow] = [
        {"corpus": name, "source": PurePath(table.name).name, "id": id_, "text": text, "labels": labels}
        for table in tables
        for id_, text, labels in zip(table.ids, table.texts, table.labels, strict=True)
        if corpus.max_characters is None or len(text) <= corpus.max_characters
    ]
    for row, group in zip(rows, text_hashes(row["text"] for row in rows).tolist(), strict=True):
        # Arrow can't hold half an emoji.
        text = row["text"].encode(errors="ignore").decode()
        row |= {"text": text, "group": group, "altered": False, "has_copy": False, "soft_labels": row["labels"] * 1.0}
    if corpus.max_rows:
        rows = sorted(rows, key=lambda row: row["group"])[: corpus.max_rows]
    return rows


def _add_model_labels(row: TrainingRow, model: np.ndarray, weight: float) -> None:
    """They fill the row's gaps, and soften its own label of hate by `weight`."""
    own = row["labels"]
    soft = np.where(own == NO_LABEL, model, own)
    soft[HATE] += weight * (model[HATE] - soft[HATE])
    row |= {"soft_labels": soft, "labels": np.where(own == NO_LABEL, np.floor(soft + 0.5), own).astype(int)}


def _altered_copies(
    rows: list[TrainingRow], corpus: Corpus, around: list[str], chance: random.Random
) -> list[TrainingRow]:
    harmless, copies = [row["text"] for row in rows if row["labels"][HATE] == 0], []
    for row in rows:
        texts = [with_typo(row["text"], chance)] if chance.random() < corpus.typos else []
        if harmless and chance.random() < corpus.context:
            texts.append(with_context(row["text"], harmless, chance))
        if corpus.asides and chance.random() < corpus.asides:
            texts.append(with_aside(row["text"], around, chance))
        copies += [row | {"text": text, "altered": True} for text in texts]
        row["has_copy"] = bool(texts)
    return copies


def _weights(rows: list[TrainingRow], corpus: Corpus) -> np.ndarray:
    labels, soft = (np.array([row[name] for row in rows]) for name in ("labels", "soft_labels"))
    weights = (labels != NO_LABEL) * 1.0
    for output in (HATE, STEREOTYPE):
        known = labels[:, output] != NO_LABEL
        texts = [row["text"] for row in compress(rows, known)]
        weights[known, output] = balancing_weights(labels[known, output], texts, corpus.balance)
    # A target is the group attacked if the text is hate, so a row teaches it as far as it is.
    weights[:, TARGET_COLUMNS] *= soft[:, [HATE]].clip(min=0)
    return corpus.weight * weights * OUTPUT_WEIGHTS


def _usable_rows(recipe: Recipe, corpora: Corpora) -> dict[str, list[TrainingRow]]:
    """By corpus: the rows that have a label, the model's included, and that no test set holds."""
    model_labels = read_hashed(recipe.model_labels, labelled=True)
    test_texts = read_hashed(recipe.test_texts, labelled=False)
    by_corpus = {}
    for name, corpus in recipe.data.items():
        rows = _original_rows(name, corpus, corpora.tables[name])
        if model_labels or test_texts:
            hashed = list(zip(rows, content_hashes(row["text"] for row in rows), strict=True))
            for row, key in hashed:
                if key in model_labels:
                    _add_model_labels(row, model_labels[key], corpus.model_weight)
            rows = [row for row, key in hashed if key not in test_texts]
        by_corpus[name] = [row for row in rows if (row["labels"][recipe.outputs] != NO_LABEL).any()]
    if not by_corpus[MAIN]:
        raise InputError("The main corpus has no text left to train on. Check max_characters and test_texts.")
    return by_corpus


class Examples:
    """All training rows. Rows of one `group` are the same text or copies of it, and always stay together.

    Attributes:
        labels: Rows × OUTPUTS: 0, 1 or NO_LABEL. A corpus's own where it has one, and otherwise the model's.
        soft_labels: The probabilities that training aims at.
        weights: Each label's weight in the loss.
        is_scored: Which rows get out-of-bag predictions, if no shared stage saw them.
    """

    def __init__(self, recipe: Recipe, corpora: Corpora) -> None:
        self.seed = recipe.seed
        by_corpus = _usable_rows(recipe, corpora)
        around = [row["text"] for row in by_corpus.get(recipe.surroundings or "", []) if row["labels"][HATE] == 0]
        for name, rows in by_corpus.items():
            rows += _altered_copies(
                rows, recipe.data[name], around, random.Random(derive_seed(self.seed, "alter", name))
            )
        self.weights = np.concatenate([_weights(rows, recipe.data[name]) for name, rows in by_corpus.items() if rows])
        rows = [row for some in by_corpus.values() for row in some]
        is_used = np.isin(range(len(OUTPUTS)), recipe.outputs)
        self.labels, self.soft_labels = (
            np.where(is_used, [row.pop(name) for row in rows], NO_LABEL) for name in ("labels", "soft_labels")
        )
        self.texts: list[str] = [row["text"] for row in rows]
        self.dataset = Dataset.from_list(
            [
                row | {"labels": labels, "loss_weights": weights}
                for row, labels, weights in zip(rows, self.soft_labels.tolist(), self.weights.tolist(), strict=True)
            ]
        )
        self.column = cache(self._column)
        holdout, held = (recipe.shared.holdout, recipe.shared.holdout_data) if recipe.shared else (0, [MAIN])
        self.is_scored = (
            np.isin(self.column("corpus"), held) & ~self.column("altered") & (self.labels[:, HATE] != NO_LABEL)
        )
        held_out = np.any([self._within(corpus, holdout, "holdout") for corpus in held], axis=0)
        self.held_out = np.isin(self.column("group"), self.column("group")[held_out])

    def outputs_of(self, family: Family) -> dict[str, bool]:
        """Which further outputs a family's members get: those that it asks for and that the rows can teach."""
        return {
            output: getattr(family, output, False) and {0, 1} <= set(np.unique(self.labels[:, columns]).tolist())
            for output, columns in FURTHER_OUTPUTS.items()
        }

    def _column(self, name: str) -> np.ndarray:
        return np.asarray(self.dataset.data.column(name).to_numpy())

    def _within(self, corpus: str, share: float, purpose: str) -> np.ndarray:
        here = self.column("corpus") == corpus
        groups = np.unique(self.column("group")[here])
        order = np.random.RandomState(derive_seed(self.seed, purpose, corpus)).permutation(groups)
        return here & np.isin(self.column("group"), order[: round(share * len(groups))])

    def rows(self, shares: dict[str, float] | None) -> np.ndarray:
        """The rows of a fixed share of each named corpus; all rows if none is named."""
        if shares is None:
            return np.arange(len(self.texts))
        return np.flatnonzero(
            np.any([self._within(corpus, share, "share") for corpus, share in shares.items()], axis=0)
        )

    def bag(self, rows: np.ndarray, draws: float, seed: int) -> np.ndarray:
        """How often each of `rows` is drawn, in `draws` × n draws with replacement from their n groups."""
        groups, group_of_row = np.unique(self.column("group")[rows], return_inverse=True)
        drawn = np.random.RandomState(seed).randint(
            len(groups), size=max(1, round(draws * len(groups))), dtype=np.int32
        )
        return np.bincount(drawn, minlength=len(groups))[group_of_row]

    def fingerprint(self) -> str:
        """Changes with any text or label, and not with where the files lie."""
        content = [self.column("corpus").tolist(), self.texts, self.labels[:, :TOXICITY].tolist()]
        if (self.soft_labels != self.labels).any() or (self.labels[:, TOXICITY:] != NO_LABEL).any():
            content.append(self.soft_labels.round(4).tolist())
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()
