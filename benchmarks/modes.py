"""What `full` and `fast` give up against `reference`: on the official tests, and a folder `hatecheck` beside them."""

from pathlib import Path

import numpy as np

from hs_hub.evaluation.metrics import macro_f1

from .common import detector, header, official, row


def run(data: str) -> None:
    folders = [folder for folder in (Path(data), Path(data).absolute().with_name("hatecheck")) if folder.is_dir()]
    reference, *others = (detector(mode=mode, device="cpu").model for mode in ("reference", "full", "fast"))
    header("Test", "mode", "same label", "macro-F1 gained", "Task B", "probability moved", "went to members")
    for test in (test for folder in folders for test in official(str(folder), "test")):
        exact = reference(test.texts)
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
