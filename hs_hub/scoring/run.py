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

from .. import __version__
from ..choices import TARGET_COLUMN
from ..ensemble.files import model_title, resolve_model
from ..ensemble.modeling import Ensemble
from ..errors import InputError
from ..files.destinations import check_output
from ..files.labels import LabelOptions
from ..files.reader import format_of, output_format, read_table, uncompressed
from ..files.scored import write_record
from ..files.table import ReadOptions, find_column
from ..files.writers import Output
from ..members.encoders import best_device, check_device
from ..members.storage import checksum
from ..progress import progress
from .columns import Cached, Scorer, added_columns, score_texts
from .grouping import Grouping
from .job import Job
from .labelled_sample import LabelledSample, outcome_of
from .summarise import log_overview
from .summary import Summary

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
    by: Sequence[str] = ()
    date_order: str | None = None
    timezone: str | None = None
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
    return [Path(options.output, _output_name(name, options.output_format)) for name in names]


def _output_name(name: str, kind: str | None) -> str:
    if kind or not format_of(name):
        return f"{name}.{kind or 'csv'}"
    return name if uncompressed(name) == name else f"{uncompressed(name)}.gz"


def _job(options: ScoringOptions, file: str, target: Path | None) -> Job:
    check_output(target, True, *options.files, options.labelled_sample or "-")
    table = read_table(file, options.reading)
    added = added_columns(options.add, options.prefix)
    if clash := find_column(table.columns, added):
        raise InputError(
            f"{table.name} already has a column {clash!r}. Rename ours with --prefix, as in --prefix new_."
        )
    if table.count is not None:
        logger.info("%s: %s", table.name, table.reading)
    kind = output_format(target, options.output_format) if target else options.output_format or table.format
    if target is None and not options.output_format and kind not in ("csv", "tsv", "json", "jsonl"):
        kind = "jsonl"
    output = Output(table, added, kind, compressed=bool(target and target.suffix.lower() == ".gz"))
    output.check()
    return Job(output, None if file == "-" else Path(file), target)


def _model_checksum(ensemble: Ensemble, mode: str) -> str:
    """Of all that decides a result."""
    config = ensemble.config
    deciding = [[entry["files"] for entry in config.entries], config.voting, config.hate, config.stereotype]
    deciding += filter(None, (config.toxicity, config.targets, config.correction))
    if mode == "fast" and config.student:
        deciding.append(config.student)
    return hashlib.sha256(json.dumps(deciding).encode()).hexdigest()


def _identity(options: ScoringOptions, job: Job, ensemble: Ensemble) -> dict[str, Any]:
    return {
        "input": job.source and checksum(job.source),
        "mode": options.mode,
        "model": _model_checksum(ensemble, options.mode),
        "way of reading the input": asdict(options.reading),
        "list of added columns": options.add,
    }


def _record(options: ScoringOptions, job: Job, ensemble: Ensemble) -> dict[str, Any]:
    """What a methods paragraph needs."""
    config, device = ensemble.config, options.device or best_device()
    precision = "each worker's own" if options.ray else ensemble.with_settings(options.mode).to(device).dtype
    return {
        "version": __version__,
        "model": options.model,
        "model_name": Path(options.model).resolve().name
        if Path(options.model).is_dir()
        else model_title(options.model),
        "checksum": _model_checksum(ensemble, options.mode),
        "members": len(config.entries),
        "mode": options.mode,
        "precision": str(precision).removeprefix("torch."),
        "vote": config.vote.method,
        "threshold": round(config.threshold, 4),
        "threshold_probability": round(float(config.calibration.probability(np.array(config.threshold))), 3),
        "text_column": job.output.table.text_column,
        "labels": dict(job.labels),
    }


def _summary(options: ScoringOptions, jobs: list[Job]) -> Summary:
    """An empty one. Whatever is wrong with the groups or the sample is raised now, before any scoring."""
    grouping, tables = Grouping(options.by, options.date_order, options.timezone), [job.output.table for job in jobs]
    target = grouping.target_position(tables[0], options.prefix + TARGET_COLUMN)
    if target is not None and "target" not in options.add:
        raise InputError("Shares by target need --add target.")
    for table in tables:
        columns = grouping.find_in(table, target)
        for row in table.rows() if any(grouping.periods) and table.count else ():
            grouping.key(table, columns, row)
    sample = None
    if options.labelled_sample:
        sample = LabelledSample(options.labelled_sample, options.reading.text_column, options.labels)
        sample.take_own_groups(grouping, target)
    grouping.check_dates()
    return Summary(grouping, sample, target)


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


def _report(options: ScoringOptions, ensemble: Ensemble, summary: Summary, scorer: Scorer) -> None:
    if sample := summary.sample:  # it may hold texts that weren't scored
        rows, target = sample.unmatched, 2 + options.add.index("target") if "target" in options.add else None
        for row, result in zip(rows, scorer([sample.data.texts[row] for row in rows]), strict=True):
            sample.own_outcomes[row] = outcome_of(result[0], result[target] if target else None)
    log_overview(summary)
    for line in summary.group_lines():
        logger.info(line)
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
    summary, ensemble = _summary(options, jobs), Ensemble.from_pretrained(options.model)
    journals = [(job, job.journal, _identity(options, job, ensemble)) for job in jobs if job.journal]
    with ExitStack() as stack:
        for _, journal, identity in journals:
            stack.enter_context(journal.held())
            if options.restart:
                journal.path.unlink(missing_ok=True)
            journal.resume(identity, len(jobs[0].output.added))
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
        for job in jobs:
            if job.target:
                write_record(job.target, _record(options, job, ensemble))
            if job.source is None:  # a pipe's encoding is known only now
                logger.info("%s: %s", job.output.table.name, job.output.table.reading)
        for _, journal, _ in journals:
            journal.path.unlink()
    _report(options, ensemble, summary, scorer)
    return summary
