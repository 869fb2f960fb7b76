"""What a recipe knows of texts that it may not hold: a model's labels for them, and which belong to test sets."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files.labels import target_labels
from ..files.seen import short_hashes
from ..members.outputs import HATE, OUTPUTS, TARGET_COLUMNS, TOXICITY
from ..members.storage import first_line
from ..text.profiles import prepare_text


def content_hashes(texts: Iterable[str]) -> list[str]:
    """Of the letters alone, so that a corpus's copies agree whatever they did to handles, links and punctuation."""
    letters = ("".join(filter(str.isalpha, prepare_text(text, "undisguised-2"))) for text in texts)
    return [f"{number:016x}" for number in short_hashes(letters).view("<u8").tolist()]


def _read_rows(path: str) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_hashed(path: str | None, *, labelled: bool) -> dict[str, np.ndarray]:
    """For each hash, a probability for each output; negative where the file gives none."""
    found = {}
    try:
        for row in _read_rows(path) if path else ():
            found[row["hash"]] = labels = np.full(len(OUTPUTS), -1.0)
            if labelled:
                labels[[HATE, TOXICITY]] = float(row["hs"]), float(row["toxicity"])
                labels[TARGET_COLUMNS] = target_labels(row["targets"])
                if not 0 <= labels[[HATE, TOXICITY]].min() <= labels.max() <= 1:
                    raise ValueError(f"the labels of {row['hash']} are not between 0 and 1")
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Can't read {path} ({first_line(error)}). docs/recipes.md shows its form.") from error
    return found
