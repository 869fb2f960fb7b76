"""Score every row of some files, and write them back with the results."""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from humanize import naturaldelta

from ..ensemble.files import model_title, resolve_model
from ..ensemble.modeling import Ensemble
from ..errors import InputError
from ..files.destinations import check_output
from ..files.labels import Labelled, LabelOptions, read_labelled
from ..files.reader import format_of, read_table
from ..files.table import ReadOptions, find_column
from ..files.writers import WRITERS, Output
from ..members.encoders import best_device, check_device
from ..members.storage import checksum
from ..progress import progress
from .columns import Cached, Scorer, added_columns, score_texts
from .job import Job
from .summary import Summary, corrected_share

logger = logging.getLogger(__name__)

BLOCK_ROWS = 512
LONG_JOB_SECONDS = 600


@dataclass(frozen=True)
class ScoringOptions:
    """The options of `hs-hub score`."""

    files: Sequence[str]
    output: str = "-"
    output_format: str | None = None
    model: str = "bundled"
    mode: str = "full"
    device: str | None = None
    add: Sequence[str] = ()
    prefix: str = ""
    by: str | None = None
    labelled_sample: str | None = None
    overwrite: bool = False
    restart: bool = False
    ray: str | None = None
    workers: int | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    labels: LabelOptions = field(default_factory=LabelOptions)


def _targets(options: ScoringOptions) -> list[Path | None]:
    if len(options.files) == 1:
        return [None if options.output == "-" else Path(options.output)]
    names = [Path(file).name for file in options.files]
    if options.output == "-" or format_of(options.output) or "-" in options.files or len(set(names)) < len(names):
        raise InputError("Several inputs need distinct file names, and a folder as --output.")
    return [
        Path(
            options.output,
            name if format_of(name) and not options.output_format else f"{name}.{options.output_format or 'csv'}",
        )
        for name in names
    ]


def _job(options: ScoringOptions, file: str, target: Path | None) -> Job:
    check_output(target, True, *options.files, options.labelled_sample or "-")
    table = read_table(file, options.reading)
    added = added_columns(options.add, options.prefix)
    if clash := find_column(table.columns, added):
        raise InputError(
            f"{table.name} already has a column {clash!r}. Rename ours with --prefix, as in --prefix new_."
        )
    if options.by:
        table.column(options.by, "--by")
    kind = options.output_format or (format_of(target.name) if target else table.format)
    if kind is None:
        raise InputError(f"The ending of {target} names no format. Use .{', .'.join(WRITERS)}, or --output-format.")
    if target is None and not options.output_format and kind not in ("csv", "tsv", "json", "jsonl"):
        kind = "jsonl"
    output = Output(table, added, kind, compressed=bool(target and target.suffix.lower() == ".gz"))
    output.check()
    return Job(output, None if file == "-" else Path(file), target)


def _identity(options: ScoringOptions, job: Job, ensemble: Ensemble) -> dict[str, Any]:
    config = ensemble.config
    deciding = [[entry["files"] for entry in config.entries], config.voting, config.hate, config.stereotype]
    deciding += filter(None, (config.toxicity, config.targets, config.correction))
    if options.mode == "fast" and config.student:
        deciding.append(config.student)
    return {
        "input": job.source and checksum(job.source),
        "mode": options.mode,
        "model": hashlib.sha256(json.dumps(deciding).encode()).hexdigest(),
        "way of reading the input": asdict(options.reading),
        "list of added columns": options.add,
    }


def _advising(scorer: Scorer, ensemble: Ensemble, options: ScoringOptions, rows: int) -> Scorer:
    """After the first block of a long job, time `fast` on the same texts and say what it would save."""
    advised = options.mode == "fast"

    def score(texts: list[str]) -> list[list[Any]]:
        nonlocal advised
        start = monotonic()
        results = scorer(texts)
        whole = (monotonic() - start) * rows / len(texts)
        if not advised and whole > LONG_JOB_SECONDS:
            advised, start = True, monotonic()
            score_texts(ensemble.with_settings("fast", ensemble.dtype), options.add, texts)
            fast = (monotonic() - start) * rows / len(texts)
            if fast < 0.9 * whole:
                logger.info(
                    f"This job will take up to {naturaldelta(whole)}; with --mode fast, up to {naturaldelta(fast)}."
                )
        return results

    return score


def _scorer(options: ScoringOptions, ensemble: Ensemble, rows: int) -> tuple[Scorer, int]:
    if options.ray:
        from .ray_scorer import RayScorer

        cluster = RayScorer(
            options.ray,
            options.workers,
            options.device,
            ensemble,
            resolve_model(options.model),
            options.mode,
            options.add,
        )
        return Cached(cluster), cluster.block_rows
    ensemble = ensemble.with_settings(options.mode).to(check_device(options.device or best_device())).load()
    return Cached(_advising(partial(score_texts, ensemble, options.add), ensemble, options, rows)), BLOCK_ROWS


def _report(
    options: ScoringOptions, ensemble: Ensemble, summary: Summary, sample: Labelled | None, scorer: Scorer
) -> None:
    for line in summary.lines():
        logger.info(line)
    if sample:
        predicted = np.array([label == "hate" for label, *_ in scorer(sample.texts)])
        share, low, high = corrected_share(summary.share_flagged, sample.hate, predicted)
        logger.info(f"{sample.name}: {sample.mapping}")
        logger.info(
            f"Share of hate, corrected for the model's errors: {share:.1%} (95% interval {low:.1%} to {high:.1%})."
        )
    config = ensemble.config
    threshold = config.threshold
    logger.info(
        f"Model: {model_title(options.model)}, {len(config.entries)} members; "
        f"mode {options.mode}, {config.vote.method} vote, threshold {threshold:.2f}."
    )


def score_files(files: Sequence[str], output: str = "-", **settings: Any) -> Summary:
    """Score every row of `files` into `output`, going on from an earlier attempt. `settings` are of ScoringOptions."""
    options = ScoringOptions(files, output, **settings)
    options = replace(options, add=list(dict.fromkeys(options.add)))
    jobs = [_job(options, file, target) for file, target in zip(options.files, _targets(options), strict=True)]
    sample = None
    if options.labelled_sample:
        reading = ReadOptions(text_column=options.reading.text_column)
        sample = read_labelled(read_table(options.labelled_sample, reading), options.labels)
    ensemble, summary = Ensemble.from_pretrained(options.model), Summary(options.by)
    journals = [(job, job.journal, _identity(options, job, ensemble)) for job in jobs if job.journal]
    with ExitStack() as stack:
        for _, journal, identity in journals:
            stack.enter_context(journal.held())
            if options.restart:
                journal.path.unlink(missing_ok=True)
            journal.resume(identity)
        for job in jobs:
            # With a complete journal beside it, the output is this job's own: the kill came before the tidying up.
            own = job.journal is not None and 0 < job.journal.done == job.output.table.count
            check_output(job.target, options.overwrite or own)
        total, done = sum(job.output.table.count or 0 for job in jobs), sum(journal.done for _, journal, _ in journals)
        if done:
            logger.info(f"Going on after row {done:,} of {total:,}.")
        scorer, size = _scorer(options, ensemble, total - done)
        for _, journal, identity in journals:
            journal.begin(identity)
        with progress(None, "Scoring", total or None, initial=done, unit=" rows") as bar:
            for job in jobs:
                job.score(scorer, size, summary, bar.update)
        for job, journal, _ in journals:
            job.write_from_journal(journal, summary)
        for _, journal, _ in journals:
            journal.path.unlink()
    _report(options, ensemble, summary, sample, scorer)
    return summary
