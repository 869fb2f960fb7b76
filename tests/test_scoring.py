import datetime
import gzip
import json
import os
import signal
import stat
import subprocess
import sys
import tempfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from filelock import FileLock
from tiny import CALM, HATE, corpus, read_csv, write_csv

from hs_hub.files import writers
from hs_hub.scoring import run as scoring
from hs_hub.scoring.columns import Cached
from hs_hub.scoring.journal import Journal

ROWS = [
    {"id": "1234567890123456789", "cap": "00100", "text": HATE, "saldo": "-5"},
    {"id": "2", "cap": "=1+1", "text": "NA", "saldo": ""},
    {"id": "3", "cap": "<r>x</r>", "text": "", "saldo": "1,5"},
    {"id": "4", "cap": "x", "text": '@anna "sole"\r\nè pane', "saldo": "+39"},
]


@pytest.fixture
def score(cli, run):
    return lambda *arguments, **options: cli("score", *arguments, "--model", run, **options)


@pytest.fixture
def posts(tmp_path):
    return write_csv(tmp_path / "posts.csv", ROWS)


def original(rows):
    return [{key: value for key, value in row.items() if not key.startswith("hate_")} for row in rows]


def test_csv_changes_nothing_but_an_apostrophe(score, cli, posts, tmp_path):
    score(posts, "-o", tmp_path / "out.csv", "--by", "cap")
    rows = read_csv(tmp_path / "out.csv")
    guarded = [ROWS[0], ROWS[1] | {"cap": "'=1+1"}, ROWS[2], ROWS[3] | {"text": "'" + ROWS[3]["text"], "saldo": "'+39"}]
    assert original(rows) == guarded
    assert (rows[0]["hate_label"], rows[2]["hate_label"], rows[2]["hate_probability"]) == ("hate", "unscored", "")
    assert all(part in cli.err for part in ("Rows: 4.", "posts.csv, line 4", "cap = 00100: 1 of 1", "mode full"))
    assert {file.name for file in tmp_path.iterdir()} == {"posts.csv", "out.csv", "out.csv.about.json"}
    assert "posts.csv: csv, utf-8, texts in 'text'" in cli.err


def test_a_semicolon_file_comes_back_for_italian_excel(score, tmp_path):
    (tmp_path / "in.csv").write_bytes(f"n;;n;testo\r\n1;2;3;è {HATE}\r\n".encode("cp1252"))
    score(tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    assert (
        (tmp_path / "out.csv")
        .read_bytes()
        .decode()
        .startswith(f"\ufeffn;;n;testo;hate_label;hate_probability\r\n1;2;3;è {HATE};hate;0,")
    )


def test_other_formats_keep_every_value(score, posts, tmp_path):
    for ending in ("jsonl.gz", "json", "parquet", "xlsx"):
        score(posts, "-o", tmp_path / f"out.{ending}")
    assert original(map(json.loads, gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines())) == ROWS
    assert original(json.loads((tmp_path / "out.json").read_bytes())) == ROWS
    assert original(pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()) == ROWS
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(sheet[cell].value, sheet[cell].data_type) for cell in ("A2", "B3")] == [
        (ROWS[0]["id"], "s"),
        ("=1+1", "s"),
    ]
    score(tmp_path / "out.xlsx", "-o", tmp_path / "back.json", "--prefix", "hate_2_")
    assert original(json.loads((tmp_path / "back.json").read_bytes())) == [
        {key: value or None for key, value in row.items()} for row in ROWS
    ]


def test_json_lines_and_parquet_keep_their_bytes_and_types(score, tmp_path):
    line = '{"id":1234567890123456789,"x":1.10,"text":"=ciao \\ud83d"}'
    (tmp_path / "in.jsonl").write_text(f'{line}\n{{"id": 2, "text": "{"a" * 100_001}"}}\n{{}}\n')
    first, *others = score(tmp_path / "in.jsonl").splitlines()
    assert first.startswith(line[:-1]) and [json.loads(other)["hate_label"] for other in others] == ["unscored"] * 2
    table = pyarrow.table(
        {"n": pyarrow.array([1, None], "int8"), "day": [datetime.date(2020, 1, 2), None], "text": [HATE, None]}
    )
    pyarrow.parquet.write_table(table, tmp_path / "in.parquet")
    score(tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").select(table.column_names).equals(table)


def test_nothing_is_overwritten_unasked(score, posts, tmp_path, monkeypatch):
    out = tmp_path / "out.csv"
    assert "is the input" in score(posts, "-o", posts, "--overwrite", fails=True)
    out.write_text("mine")
    assert "already exists" in score(posts, "-o", out, fails=True) and out.read_text() == "mine"
    with FileLock(tmp_path / "out.csv.progress.lock"):
        assert "Another job" in score(posts, "-o", out, "--overwrite", fails=True)
    out.chmod(0o600)
    score(posts, "-o", out, "--overwrite")
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert "--prefix" in score(out, "-o", tmp_path / "again.csv", fails=True)
    assert "Correct --by" in score(posts, "--by", "paese", fails=True)
    monkeypatch.setattr(writers, "EXCEL_ROWS", 4)
    assert "Excel holds 3 rows" in score(posts, "-o", tmp_path / "big.xlsx", fails=True)


def test_an_interrupted_job_goes_on_and_mixes_nothing(score, cli, tmp_path, monkeypatch):
    posts, out = write_csv(tmp_path / "posts.csv", corpus(50)), tmp_path / "out.csv"
    monkeypatch.setattr(scoring, "BLOCK_ROWS", 10)
    score(posts, "-o", tmp_path / "unbroken.csv")
    add = Journal.add

    def add_then_die(journal, results):
        add(journal, results)
        if journal.done == 20:
            journal.path.write_bytes(journal.path.read_bytes() + b'[["hate", 0.9], ["no')
            raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", add_then_die)
        score(posts, "-o", out, fails=True)
    assert not out.exists()
    assert "The mode has changed" in score(posts, "-o", out, "--mode", "fast", fails=True)
    content = posts.read_bytes()
    posts.write_bytes(content.replace(b"sole", b"mare"))
    assert "The input has changed" in score(posts, "-o", out, fails=True)
    posts.write_bytes(content)
    progress = tmp_path / "out.csv.progress"
    progress.write_bytes((whole := progress.read_bytes()).replace(b"], [", b"]\0 [", 1))
    assert "progress is damaged" in score(posts, "-o", out, fails=True)
    progress.write_bytes(whole)
    (tmp_path / ".out.csv.4242.partial").write_text("left by a kill during the last write")
    score(posts, "-o", out)
    assert sorted(file.name for file in tmp_path.iterdir() if file.suffix != ".json") == [
        "out.csv",
        "posts.csv",
        "unbroken.csv",
    ]
    assert "after row 20 of 50" in cli.err and "Rows: 50." in cli.err
    assert out.read_bytes() == (tmp_path / "unbroken.csv").read_bytes()


def test_several_files_and_more_columns(score, posts, tmp_path):
    (tmp_path / "lines.txt").write_text("sole mare schifo pane\n")
    score(posts, tmp_path / "lines.txt", "-o", tmp_path / "out", "--add", "votes", "review", "words", "stereotype")
    (row,) = read_csv(tmp_path / "out" / "lines.txt.csv")
    assert (
        row["top_words"].startswith("schifo")
        and row["hate_votes"].endswith("of 6")
        and row["review"] in ("true", "false")
    )
    assert len(read_csv(tmp_path / "out" / "posts.csv")) == 4


def test_a_long_job_says_what_fast_would_save(score, cli, workshop, monkeypatch):
    clock = iter([0, 1000, 1000, 1100])
    monkeypatch.setattr(scoring, "monotonic", lambda: next(clock))
    score(workshop.test_data)
    assert "up to 17 minutes; with --mode fast, up to 2 minutes" in cli.err


def test_piped_input_is_answered_as_it_arrives(run):
    command = [sys.executable, "-m", "hs_hub", "score", "-", "--model", run]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for text, label in ((f"è {HATE}", "hate"), (CALM, "not_hate")):
            print(text, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline()).items() >= {"text": text, "hate_label": label}.items()
        process.stdin.close()
    assert process.returncode == 0


def test_the_cache_spares_repeats_and_stays_bounded():
    asked = []
    cached = Cached(lambda texts: asked.extend(texts) or [[text] for text in texts], size=2)
    assert cached(list("abca")) == [["a"], ["b"], ["c"], ["a"]]
    cached(list("acb"))
    assert asked == list("abcb")


def test_a_pipe_stops_at_quotes_that_only_a_file_can_settle(run):
    command = [sys.executable, "-m", "hs_hub", "score", "-", "--model", run]
    done = subprocess.run(command, input='id\ttesto\n1\t"uno\n2\tdue\n3\ttre"\n', capture_output=True, text=True)
    assert done.returncode == 1 and "line 2: a quote here takes in the rows below it" in done.stderr


def test_a_blank_text_is_unscored_in_every_format(score, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps(["", " ", CALM]))
    assert [row["hate_label"] for row in json.loads(score(tmp_path / "in.json"))] == [
        "unscored",
        "unscored",
        "not_hate",
    ]


def test_a_workbook_that_is_not_finished_leaves_no_rows_behind(score, posts, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    with monkeypatch.context() as patch:
        patch.setattr("xlsxwriter.workbook.ZipFile", full)
        assert "No space left" in score(posts, "-o", tmp_path / "out.xlsx", fails=True)
    monkeypatch.setattr(scoring.Summary, "add", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(SystemExit):
        score(posts, "-o", tmp_path / "out.xlsx")
    assert not list(scratch.iterdir()) and not list(tmp_path.glob("*out.xlsx")) and not list(tmp_path.glob(".*"))
