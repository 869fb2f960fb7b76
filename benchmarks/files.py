"""`hs-hub score`: memory as files grow, and the share of time that reading and writing take."""

import csv
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hs_hub.cli import main

from .common import detector, distinct, header, official, peak_bytes, rate, row, seconds

SIZES = (100_000, 1_000_000)
OTHER_FORMATS = ("jsonl", "parquet", "xlsx")
TINY = '[ngrams.tiny]\nmodel = "logreg"\nanalyzer = "word"\nn = 1\n'


def _write(path: Path, texts: list[str], rows: int, *, repeated: bool) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "quoted"])
        for number in range(rows):
            writer.writerow([10**18 + number, "ciao" if repeated else f"ciao {number}", texts[number % len(texts)]])
    return path


def run(data: str) -> None:
    tweets = distinct(official(data, "test")[0].texts, 256)
    fast = rate(detector(mode="fast"), tweets)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "tiny.toml").write_text(TINY)
        with redirect_stdout(sys.stderr):
            main(["train", "--recipe", str(folder / "tiny.toml"), "--data", data, "-o", str(folder / "model")])
        score = ["score", "--model", str(folder / "model"), "--overwrite"]
        header("Rows, all distinct", "peak memory (MB)")
        for rows in SIZES:
            source = _write(folder / "in.csv", tweets, rows, repeated=False)
            row(f"{rows:,}", round(peak_bytes("-m", "hs_hub", *score, source, "-o", folder / "out.csv") / 1e6))
        # With one repeated text the cache answers, so all the time is reading and writing.
        source = _write(folder / "in.csv", tweets, 10_000, repeated=True)
        header("Format, in and out", "rows a second", "share of the time of mode fast")
        for ending in ("csv", *OTHER_FORMATS):
            main([*score, str(source), "-o", str(folder / f"first.{ending}")])
            again = [
                *score,
                str(folder / f"first.{ending}"),
                "--prefix",
                "new_",
                "-o",
                str(folder / f"second.{ending}"),
            ]
            speed = 10_000 / seconds(partial(main, again))
            row(ending, round(speed), f"{fast / speed:.1%}")
