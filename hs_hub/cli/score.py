"""Score every row of a file, and write it back with the results."""

import hashlib
import json
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from ..configuration_ensemble import TASK
from ..errors import InputError
from ..files.labels import Labelled, read_labelled
from ..files.reader import format_of, read_table
from ..files.table import ReadOptions, find_column
from ..files.writers import WRITERS, Output
from ..judge import Judge
from ..modeling_ensemble import Ensemble
from ..pipeline_ensemble import EnsemblePipeline
from ..scoring.columns import EXTRAS, Cached, Scorer, added_columns, score_texts
from ..scoring.job import Job
from ..scoring.summary import Summary, corrected_share
from ..storage import checksum
from ..units import duration, progress
from .options import (
    add_model_options,
    add_reading_options,
    check_output,
    label_options,
    model_name,
    printable,
    read_options,
    tell,
)

BLOCK_ROWS = 512
LONG_JOB_SECONDS = 600


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="tables or lines of text; - for standard input")
    parser.add_argument(
        "--output", "-o", default="-", help="a file, or a folder for several (default: standard output)"
    )
    parser.add_argument(
        "--output-format", choices=list(WRITERS), help="default: by the output's ending, or the input's"
    )
    parser.add_argument("--add", nargs="+", action="extend", choices=list(EXTRAS), default=[], help="more columns")
    parser.add_argument("--prefix", default="", help="for the added columns' names")
    parser.add_argument("--by", metavar="COLUMN", help="give the share flagged for each of its values")
    parser.add_argument("--labelled-sample", metavar="FILE", help="a random sample, to correct the share for errors")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing result")
    parser.add_argument("--restart", action="store_true", help="discard the progress of an unfinished job")
    parser.add_argument(
        "--ray", nargs="?", const="local", metavar="ADDRESS", help="score on a Ray cluster (default: local)"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="Ray workers (default: one for each GPU, or else CPU)")
    add_model_options(parser)
    add_reading_options(parser, labelled=True)


def _targets(options: Namespace) -> list[Path | None]:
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


def _job(options: Namespace, file: str, target: Path | None) -> Job:
    check_output(target, True, *options.files, options.labelled_sample or "-")
    table = read_table(file, read_options(options))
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


def _identity(options: Namespace, job: Job, ensemble: Ensemble) -> dict[str, Any]:
    config = ensemble.config
    deciding = [[entry["files"] for entry in config.entries], config.voting, config.hate, config.stereotype]
    deciding += filter(None, (config.toxicity, config.targets))
    if options.mode == "fast" and config.student:
        deciding.append(config.student)
    return {
        "input": job.source and checksum(job.source),
        "mode": options.mode,
        "model": hashlib.sha256(json.dumps(deciding).encode()).hexdigest(),
        "way of reading the input": asdict(read_options(options)),
        "list of added columns": options.add,
    }


def _advising(scorer: Scorer, judge: Judge, options: Namespace, rows: int) -> Scorer:
    """After the first block of a long job, time `fast` on the same texts and say what it would save."""
    advised = options.mode == "fast"

    def score(texts: list[str]) -> list[list[Any]]:
        nonlocal advised
        start = monotonic()
        results = scorer(texts)
        whole = (monotonic() - start) * rows / len(texts)
        if not advised and whole > LONG_JOB_SECONDS:
            advised, start = True, monotonic()
            score_texts(judge.in_fast_mode(), options.add, texts)
            fast = (monotonic() - start) * rows / len(texts)
            if fast < 0.9 * whole:
                tell(f"This job will take up to {duration(whole)}; with --mode fast, up to {duration(fast)}.")
        return results

    return score


def _scorer(options: Namespace, ensemble: Ensemble, rows: int) -> tuple[Scorer, int]:
    if options.ray:
        from ..scoring.ray_scorer import RayScorer

        cluster = RayScorer(
            options.ray, options.workers, options.device, ensemble, options.model, options.mode, options.add
        )
        return Cached(cluster), cluster.block_rows
    judge = EnsemblePipeline(ensemble, mode=options.mode, device=options.device, task=TASK).judge
    return Cached(_advising(partial(score_texts, judge, options.add), judge, options, rows)), BLOCK_ROWS


def _report(options: Namespace, ensemble: Ensemble, summary: Summary, sample: Labelled | None, scorer: Scorer) -> None:
    for line in summary.lines():
        tell(printable(line))
    if sample:
        predicted = np.array([label == "hate" for label, *_ in scorer(sample.texts)])
        share, low, high = corrected_share(summary.share_flagged, sample.hate, predicted)
        tell(f"{sample.name}: {printable(sample.mapping)}")
        tell(f"Share of hate, corrected for the model's errors: {share:.1%} (95% interval {low:.1%} to {high:.1%}).")
    config = ensemble.config
    threshold = config.hate.get("threshold", 0)
    tell(
        f"Model: {model_name(options)}, {len(config.entries)} members; "
        f"mode {options.mode}, {config.vote.method} vote, threshold {threshold:.2f}."
    )


def run(options: Namespace) -> None:
    options.add = list(dict.fromkeys(options.add))
    jobs = [_job(options, file, target) for file, target in zip(options.files, _targets(options), strict=True)]
    sample = None
    if options.labelled_sample:
        reading = ReadOptions(text_column=options.text_column)
        sample = read_labelled(read_table(options.labelled_sample, reading), label_options(options))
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
            tell(f"Going on after row {done:,} of {total:,}.")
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
