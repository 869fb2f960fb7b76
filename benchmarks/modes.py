"""What `full` and `fast` give up against `reference`: on the official tests, and those beside them."""

from pathlib import Path

import numpy as np

from hs_hub.evaluation.metrics import macro_f1

from .common import beside, detector, header, official, row, unlabelled

OTHER_TESTS = ("ami2020/AMI2020_test_raw_gt.tsv", "hodi/hodi_test.tsv", "multa/test.json", "hatecheck")
HARMLESS = ("ordinary/ordinary_it.csv", "jigsaw/jigsaw_it_test.csv", "news/crime_articles_test.csv")


def run(data: str) -> None:
    reference, *others = (detector(mode=mode, device="cpu").model for mode in ("reference", "full", "fast"))
    header("Test", "mode", "same label", "macro-F1 gained", "Task B", "probability moved", "went to members")
    for test in (*official(data, "test"), *(test for name in OTHER_TESTS for test in beside(data, name))):
        exact = reference.predict(test.texts)
        for ensemble in others:
            ours = ensemble.predict(test.texts)
            gain = macro_f1(test.hate, ours.is_hate) - macro_f1(test.hate, exact.is_hate)
            task_b = ""
            if (test.stereotype >= 0).all():
                scores = [macro_f1(test.stereotype, verdicts.is_stereotype) for verdicts in (ours, exact)]
                task_b = f"{scores[0] - scores[1]:+.4f}"
            row(
                Path(test.name).name,
                f"{ensemble.mode} ({ensemble.dtype})",
                f"{np.mean(ours.is_hate == exact.is_hate):.1%}",
                f"{gain:+.4f}",
                task_b,
                f"{np.abs(ours.hate_probability - exact.hate_probability).mean():.3f}",
                f"{np.mean(ours.member_weight > 0):.1%}",
            )
    header("Harmless texts flagged", *(ensemble.mode for ensemble in others))
    for name in HARMLESS:
        table = unlabelled(data, name)
        texts = table.take(np.flatnonzero(table.toxicity != 1)).texts
        row(name, *(f"{ensemble.predict(texts).is_hate.sum()} of {len(texts)}" for ensemble in others))
