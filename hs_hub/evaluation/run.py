"""Evaluate a model on labelled files, and write what was asked for."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..ensemble.files import model_title
from ..errors import InputError
from ..files.destinations import check_output
from ..files.labels import Labelled, LabelOptions, read_test_set
from ..files.seen import were_seen
from ..files.sources import open_source
from ..files.table import ReadOptions
from ..members.storage import CONFIG, write_whole
from .classifiers import Classifier, load_classifier
from .evaluation import Evaluation, slice_columns
from .published import unpooled
from .report import render_report
from .results import with_results
from .robustness import stability

logger = logging.getLogger(__name__)


def introduce(data: Labelled, model: Classifier) -> int | None:
    """Log how the labels were read, and warn of texts that the model was trained on. Returns their number, if known."""
    logger.info("%s (%s): %s", data.name, data.reading, data.mapping)
    seen = int(were_seen(data.texts, model.seen_file).sum()) if model.seen_file else None
    if seen:
        logger.warning(
            f"Warning: {seen:,} of these {len(data.texts):,} texts were in the training data. That flatters scores."
        )
    return seen


def _check_model(classifier: Classifier, sets: list[Labelled], record_in: str | None) -> None:
    if classifier.config.toxicity is None and (unscorable := [data.name for data in sets if not data.has_hate]):
        raise InputError(
            f"{unscorable[0]} is labelled only for toxicity, which this model lacks. "
            "Name a label of hate with --label-column and --hate-value."
        )
    if record_in and not (Path(record_in).is_dir() and classifier.folder):
        raise InputError("--record needs an ensemble in a folder. Save it with save_pretrained first.")
    if record_in and classifier.mode == "fast":
        raise InputError("--record keeps the ensemble's own scores, which those of mode fast are not. Use --mode full.")


def evaluate(
    sources: Sequence[str],
    model: str = "bundled",
    *,
    mode: str = "full",
    device: str | None = None,
    model_label: str | None = None,
    against: str | None = None,
    against_label: str | None = None,
    by: Sequence[str] = (),
    robustness: bool = False,
    report: Path | None = None,
    predictions: Path | None = None,
    record: bool = False,
    overwrite: bool = False,
    reading: ReadOptions | None = None,
    labels: LabelOptions | None = None,
) -> list[Evaluation]:
    """One evaluation for each test set in `sources`. The arguments are the options of `hs-hub evaluate`."""
    tables = [table for source in sources for table in open_source(source, "test", reading)]
    sets = [part for table in tables for part in unpooled(read_test_set(table, labels or LabelOptions()))]
    slices = [slice_columns(data, by) for data in sets]
    files = [predictions] * len(sets)
    if predictions and len(sets) > 1:
        files = [predictions.with_stem(f"{predictions.stem}-{Path(data.name).stem}") for data in sets]
    for output in (report, *files):
        check_output(output, overwrite, *(table.name for table in tables))
    classifier = load_classifier(model, mode, device, model_label, "--model-label")
    _check_model(classifier, sets, model if record else None)
    rival = load_classifier(against, mode, device, against_label, "--against-label") if against else None
    evaluations = []
    for data, columns, file in zip(sets, slices, files, strict=True):
        seen, answers = introduce(data, classifier), classifier.predict(data.texts)
        shares = stability(classifier, data, answers.is_hate) if robustness and data.has_hate else None
        theirs = rival.predict(data.texts) if rival else None
        names = model_title(model), model_title(against or "")
        evaluations.append(Evaluation(data, answers, columns, seen, theirs, shares, *names))
        if file:
            write_whole(file, evaluations[-1].submission().encode(errors="replace"))
    if report:
        page = render_report(evaluations, Path(model_title(model)).name, classifier.mode)
        write_whole(report, page.encode(errors="replace"))
    if record:
        config = with_results(classifier.config, [evaluation.summary for evaluation in evaluations])
        write_whole(Path(model, CONFIG), config.manifest(config.places))
    return evaluations
