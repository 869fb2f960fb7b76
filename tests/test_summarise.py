"""Shares of hate by group and over time."""

import base64
import csv
import io
import json
import re
import shlex
from datetime import date, datetime
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from scipy.stats import binomtest
from tiny import CALM, HATE, ROOT, corpus, read_csv, write_csv

from hs_hub.evaluation.metrics import confusion
from hs_hub.scoring.dates import period_of, readings_of, start_of
from hs_hub.scoring.shares import corrected_share, flagged_share


def scored(path, *rows, columns=("giornale", "data", "hate_label", "hate_target")):
    records = [dict(zip(columns, row, strict=False)) for row in rows]
    return write_csv(path, [{"text": f"testo {at}", "hate_probability": 0.5} | row for at, row in enumerate(records)])


def table(printed, width):
    return [tuple(row[:width]) for row in csv.reader(io.StringIO(printed))]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-31", "2024-03-31T23:30:00+02:00", "2024-03-31T10:00:00.000Z", "2024-03-31 10:00:00 UTC"),
        *("2024/3/31", "31/03/2024", "31.3.24, 10:15", "31 marzo 2024", "dom 31 mar 2024 ore 10:15", "31-mar-24"),
        *("March 31, 2024", "Sun Mar 31 20:19:24 +0000 2024", "Sun, 31 Mar 2024 20:19:24 GMT"),
        *(1711879200, "1711879200000", 1711879200.0, datetime(2024, 3, 31, 9), date(2024, 3, 31)),
    ],
)
def test_dates_as_people_and_platforms_write_them(cell):
    assert readings_of(cell)[0] == date(2024, 3, 31)


def test_periods_and_time_zones():
    periods = [period_of(date(2024, 12, 30), period) for period in ("day", "week", "month", "year")]
    assert periods == ["2024-12-30", "2025-W01", "2024-12", "2024"]
    assert [start_of(period).isoformat() for period in periods] == ["2024-12-30"] * 2 + ["2024-12-01", "2024-01-01"]
    assert readings_of("2024-01-31T23:30:00Z", ZoneInfo("Europe/Rome"))[0] == date(2024, 2, 1)
    assert [readings_of(cell) for cell in ("ieri", "45000", "31/02/2024")] == [(None, None)] * 3


def test_the_order_of_day_and_month_is_settled_by_the_file_or_asked_for(cli, tmp_path):
    def months(*dates, options=(), **how):
        file = scored(tmp_path / "a.csv", *(("a", day, "hate") for day in dates))
        return cli("summarise", file, "--by", "data:month", *options, **how)

    assert table(months("01/02/2024", "13/02/2024", ""), 2)[1:] == [("(none)", "1"), ("2024-02", "2")]
    assert table(months("01/02/2024", "01/13/2024"), 2)[1:] == [("2024-01", "2")]
    assert "line 2: '01/02/2024' could have its day or its month first" in months("01/02/2024", fails=True)
    assert table(months("01/02/2024", options=("--date-order", "dmy")), 1)[1:] == [("2024-02",)]
    assert "line 3: '01/13/2024' in 'data' has its day" in months("13/01/2024", "01/13/2024", fails=True)
    assert "line 2: 'ieri' in 'data' is not a date" in months("ieri", fails=True)


def test_the_table_by_several_columns_and_by_target(cli, tmp_path):
    rows = [("=a", "2024-01-05", "hate", "women"), ("=a", "2024-01-09", "not_hate", ""), ("=a", "", "unscored", "")]
    file = scored(tmp_path / "a.csv", *rows, ("b", "2025-02-01", "hate", "roma"))
    cli("summarise", file, "--by", "giornale", "--by", "data:year", "-o", tmp_path / "table.csv")
    first, second = read_csv(tmp_path / "table.csv")
    assert list(first) == ["giornale", "data", "texts", "flagged", "share", "low", "high"]
    assert list(first.values())[:5] == ["'=a", "2024", "2", "1", "0.5"] and second["high"] == "1.0"
    assert table(cli("summarise", file, "--by", "target"), 3)[1:] == [("roma", "3", "1"), ("women", "3", "1")]
    assert table(cli("summarise", file), 2) == [("texts", "flagged"), ("3", "2")]
    assert "one of: day, week" in cli("summarise", file, "--by", "data:ora", fails=True)
    assert "no value under 'data.x'" in cli("summarise", file, "--by", "data.x", fails=True)
    assert "already exists" in cli("summarise", file, "-o", tmp_path / "table.csv", fails=True)


def test_a_scored_file_may_have_been_through_a_spreadsheet(cli, tmp_path):
    (tmp_path / "a.csv").write_text("Fonte; Hate Label ;HATE_PROBABILITY\nè; hate ;0,9\nè;not_hate;0,1\n", "cp1252")
    assert table(cli("summarise", tmp_path / "a.csv", "--by", "fonte"), 3)[1:] == [("è", "2", "1")]


@pytest.mark.parametrize(("flagged", "texts"), [(0, 7), (3, 20), (500, 500)])
def test_an_uncorrected_share_has_wilsons_interval(flagged, texts):
    interval = binomtest(flagged, texts).proportion_ci(method="wilson")
    assert flagged_share(flagged, texts) == pytest.approx((flagged / texts, *interval), abs=1e-6)


def simulated(random, texts, share, recall, false_alarms):
    labels = random.rand(texts) < share
    return labels, random.rand(texts) < np.where(labels, recall, false_alarms)


@pytest.mark.parametrize("group", [(0.29, 0.7, 0.06), (0.05, 0.9, 0.11), (0.12, 0.45, 0.02)])
def test_corrected_intervals_cover_the_true_share_whatever_the_groups_errors(group):
    random, estimates = np.random.RandomState(0), []
    for _ in range(1000):
        labels, flagged = simulated(random, 4000, *group)
        sample = tuple(confusion(labels[:200], flagged[:200]).tolist())
        estimates.append(corrected_share(int(flagged.sum()), 4000, sample, (900, 50, 20, 30)))
    shares, lows, highs = np.array(estimates).T
    assert 0.93 <= np.mean((lows <= group[0]) & (group[0] <= highs)) <= 0.97
    assert shares.mean() == pytest.approx(group[0], abs=0.003)


@pytest.mark.parametrize("sample", [(0, 0, 0, 0), (3, 0, 0, 0), (2, 0, 0, 1)])
def test_a_group_with_few_labels_gets_a_wide_interval(sample):
    share, low, high = corrected_share(100, 1000, sample, (900, 5, 5, 90))
    assert high - low > 0.45 and low <= share <= high


@pytest.mark.parametrize("kept", [("text",), ("id", "text"), ("text", "giornale")])
def test_a_labelled_sample_corrects_each_group(cli, tmp_path, kept):
    random, rows = np.random.RandomState(1), []
    for name, group in {"a": (0.29, 0.7, 0.06), "b": (0.05, 0.9, 0.11)}.items():
        for label, flagged in zip(*simulated(random, 3000, *group), strict=True):
            verdict = {"hate_label": "hate" if flagged else "not_hate", "hate_probability": 0.5}
            rows.append({"id": len(rows), "text": f"testo {len(rows)}", "giornale": name, "hs": int(label)} | verdict)
    file = write_csv(tmp_path / "a.csv", rows)
    sample = [{name: row[name] for name in (*kept, "hs")} for row in rows[::5]]
    by = "summarise", file, "--by", "giornale", "--labelled-sample"
    first, second = table(cli(*by, write_csv(tmp_path / "s.csv", sample)), 6)[1:]
    assert float(first[4]) < 0.29 < float(first[5]) and float(second[4]) < 0.05 < float(second[5]) < 0.08
    stranger = write_csv(tmp_path / "t.csv", [*sample, sample[0] | {"text": "un altro"}])
    assert "1 texts of" in cli(*by, stranger, fails=True)


def test_a_sample_of_other_texts_brings_its_own_verdicts_and_groups(cli, tmp_path):
    file = scored(tmp_path / "a.csv", *[("a", "", "hate")] * 10, *[("a", "", "not_hate")] * 10)
    sample = [row | {"text": "altro", "hs": int(at < 5)} for at, row in enumerate(read_csv(file))]
    printed = cli("summarise", file, "--by", "giornale", "--labelled-sample", write_csv(tmp_path / "s.csv", sample))
    assert table(printed, 4)[1:] == [("a", "20", "10", "0.25")]


def test_shares_by_target_are_corrected_by_the_samples_own_targets(cli, tmp_path):
    file = scored(tmp_path / "a.csv", *[("a", "", "hate", "women")] * 20, *[("a", "", "not_hate", "")] * 20)
    sample = [row | {"hs": int(row["hate_label"] == "hate")} for row in read_csv(file)]
    by = "summarise", file, "--by", "target", "--labelled-sample"
    assert "needs a column `targets`" in cli(*by, write_csv(tmp_path / "s.csv", sample), fails=True)
    sample = [row | {"targets": "roma" if at < 10 else "women"} for at, row in enumerate(sample)]
    printed = cli(*by, write_csv(tmp_path / "s.csv", sample))
    assert table(printed, 4)[1:] == [("roma", "40", "0", "0.25"), ("women", "40", "20", "0.25")]


def test_score_prints_the_figures_that_summarise_gives(cli, run, tmp_path):
    rows = [row | {"fonte": "ab"[row["id"] % 2], "anno": f"202{row['id'] % 3}-01-01"} for row in corpus(90)]
    sample = write_csv(
        tmp_path / "s.csv", [{"text": row["text"], "hs": row["hs"], "id": row["id"]} for row in rows[::2]]
    )
    by = "--by", "fonte", "--by", "anno:year", "--labelled-sample", sample
    cli("score", write_csv(tmp_path / "in.csv", rows), "--model", run, "-o", tmp_path / "out.jsonl", *by)
    lines = [line for line in cli.err.splitlines() if " = " in line and line.startswith("  ")]
    figures = table(cli("summarise", tmp_path / "out.jsonl", *by), 7)[1:]
    assert len(lines) == len(figures) == 6
    for line, (source, year, texts, flagged, *shares) in zip(lines, figures, strict=True):
        assert line.startswith(f"  fonte = {source}, anno = {year}: {flagged} of {texts}")
        assert line.endswith("{:.1%} (95% interval {:.1%} to {:.1%})".format(*map(float, shares)))


def test_the_manuals_way_from_an_export_to_a_figure(cli, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [f"{HATE if number % 3 else CALM} {number}" for number in range(40)]
    messages = [
        {"type": "message", "date": f"2024-0{1 + at % 4}-05T10:00:00", "text": text} for at, text in enumerate(texts)
    ]
    chats = [{"name": "<b>$uno$", "messages": messages[:20]}, {"name": "_due\x07", "messages": messages[20:]}]
    (tmp_path / "result.json").write_text(json.dumps({"chats": {"list": chats}}))
    write_csv(tmp_path / "sample.csv", [{"text": text, "label": int("odio" in text)} for text in texts[::2]])
    manual = (ROOT / "docs" / "research.md").read_text(encoding="utf-8")
    commands = re.findall(r"^hs-hub (.*?)(?: +#.*)?$", manual, re.MULTILINE)
    for command in map(shlex.split, commands):
        cli(*command, *["--model", run] * (command[0] == "score"))
    page, record = (tmp_path / "report.html").read_text(encoding="utf-8"), tmp_path / "scored.csv.about.json"
    assert len(commands) == 3 and len(read_csv(tmp_path / "shares.csv")) == 8
    assert all(
        part in page for part in (json.loads(record.read_text())["checksum"], "mode full", "post-stratification")
    )
    assert "<b>" not in page and "<script" not in page and str(run) not in page
    charts = [ElementTree.fromstring(base64.b64decode(svg)) for svg in re.findall(r"svg\+xml;base64,([^\"]+)", page)]
    assert len(charts) == page.count("<svg") == 2
    assert all("<b>$uno$" in (words := "".join(chart.itertext())) and "_due" in words for chart in charts)
    record.unlink()
    cli("summarise", "scored.csv", "--report", "bare.html")
    assert "No record of the scoring" in (tmp_path / "bare.html").read_text(encoding="utf-8")
