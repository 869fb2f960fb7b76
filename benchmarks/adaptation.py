"""`hs-hub adapt` on a site with its own policy: `facebook/desk.tsv` and `hatecheck` lie beside the data."""

import csv
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hs_hub import Ensemble
from hs_hub.evaluation.metrics import macro_f1
from hs_hub.training.adaptation import adapt

from .common import beside, header, row, seconds

TAUGHT = 300
SEEDS = (0, 1, 2)


def run(data: str) -> None:
    (desk,), (hatecheck,) = beside(data, "facebook/desk.tsv"), beside(data, "hatecheck")

    def answers(model: str | Path) -> tuple[np.ndarray, float]:
        ensemble = Ensemble.from_pretrained(model)
        return ensemble.predict(desk.texts).is_hate, macro_f1(hatecheck.hate, ensemble.predict(hatecheck.texts).is_hate)

    before, hatecheck_before = answers("bundled")
    header("Seed", "seconds", "the other rows, before", "after", "taught texts right", "HateCheck gained")
    for seed in SEEDS:
        taught, others = np.split(np.random.RandomState(seed).permutation(len(desk.texts)), [TAUGHT])
        with TemporaryDirectory() as folder:
            with (table := Path(folder, "taught.csv")).open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("text", "hs"), *((desk.texts[at], desk.hate[at]) for at in taught)])
            took = seconds(partial(adapt, [str(table)], Path(folder, "model")))
            after, hatecheck_after = answers(Path(folder, "model"))
        scores = (f"{macro_f1(desk.hate[others], labels[others]):.3f}" for labels in (before, after))
        right = np.mean(after[taught] == desk.hate[taught])
        row(seed, took, *scores, f"{right:.1%}", f"{hatecheck_after - hatecheck_before:+.3f}")
