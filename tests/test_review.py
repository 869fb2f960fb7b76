"""The review queue and its decisions, without a browser."""

import json
from contextlib import contextmanager

import httpx2
import pytest
from serving import served
from tiny import CALM, HATE, read_csv, write_csv

from hs_hub import HsHubError
from hs_hub.files.decisions import Decisions
from hs_hub.files.locks import locked
from hs_hub.files.reader import read_table
from hs_hub.serving.review_app import create_review_app
from hs_hub.serving.review_queue import ReviewQueue

AWKWARD = '=1+1, "schifo"\nodio 🙂'
SCORED = [
    {"id": "a", "text": text, "hate_label": label, "hate_probability": probability, "review": review}
    for text, label, probability, review in [
        ("calmo", "not_hate", 0.1, "false"),
        ("", "unscored", "", ""),
        ("dubbio", "not_hate", 0.4, "true"),
        ("brutto", "hate", 0.7, "false"),
        (f"'{AWKWARD}", "hate", 0.9, "false"),
    ]
]


def no_model():
    raise HsHubError("There is no model.")


@contextmanager
def desk(scored, decisions):
    app = create_review_app(ReviewQueue(read_table(scored)), Decisions(decisions), no_model)
    with served(app) as address, httpx2.Client(base_url=address) as client:
        yield client


def listed(client, **asked):
    return client.post("/comments", json=asked).json()["comments"]


def decide(client, comment, label):
    return client.put(f"/comments/{comment['place']}", json={"key": comment["key"], "label": label})


@pytest.fixture
def scored(tmp_path):
    return write_csv(tmp_path / "scored.csv", SCORED)


def test_the_worst_and_the_doubtful_come_first_and_can_be_filtered(scored, tmp_path):
    with desk(scored, tmp_path / "d.csv") as client:
        assert [one["text"] for one in listed(client)] == [AWKWARD, "brutto", "dubbio", "", "calmo"]
        assert [one["row"] for one in listed(client, show="doubtful")] == [3]
        assert [one["row"] for one in listed(client, search="ODIO 1+1")] == [5]
        assert [one["row"] for one in listed(client, after=2)] == [2, 1]
        assert client.get("/comments/0/explanation").json() is None
        assert client.get("/", headers={"Host": "other.example"}).status_code == 400


@pytest.mark.parametrize("name", ["scored.jsonl", "scored.xlsx", "scored.parquet", "scored.csv.gz"])
def test_whatever_score_writes_opens_as_a_queue(cli, run, tmp_path, name):
    source = write_csv(
        tmp_path / "in.csv", [{"testo": text, "n": 1} for text in (CALM, f"@anna {HATE}")], delimiter=";"
    )
    cli("score", source, "--model", run, "--prefix", "new_", "--add", "words", "review", "-o", tmp_path / name)
    first = ReviewQueue(read_table(tmp_path / name)).describe(0, Decisions(tmp_path / "d.csv"))
    assert (first["text"], first["kind"], first["columns"]) == (f"@anna {HATE}", "flagged", [["n", "1"]])
    assert first["probability"] > 0.5 and {"odio", "schifo"} & set(first["words"])


@pytest.mark.parametrize("name", ["d.csv", "d.tsv", "d.jsonl"])
def test_decisions_are_on_disk_at_once_and_come_back(scored, tmp_path, name):
    def on_disk():
        return [(int(row.record["row"]), row.record["label"]) for row in read_table(tmp_path / name).rows()]

    with desk(scored, tmp_path / name) as client:
        first, second, third, *_ = listed(client)
        for comment, label in [(first, "hate"), (second, "hate"), (third, "hate"), (second, "not_hate"), (third, None)]:
            assert decide(client, comment, label).status_code == 200
        assert on_disk() == [(5, "hate"), (4, "not_hate")]
    written = (tmp_path / name).read_bytes()
    with desk(scored, tmp_path / name) as client:
        assert [one["decision"] for one in listed(client, show="decided")] == ["hate", "not_hate"]
    assert (tmp_path / name).read_bytes() == written
    text = (
        json.loads(written.splitlines()[0])["text"]
        if name == "d.jsonl"
        else next(read_table(tmp_path / name).rows()).record["text"]
    )
    assert text == "'" * (name != "d.jsonl") + AWKWARD


def test_one_decisions_file_serves_next_weeks_comments_too(scored, tmp_path):
    other = write_csv(tmp_path / "other.csv", [row | {"text": f"altro {number}"} for number, row in enumerate(SCORED)])
    with desk(scored, tmp_path / "d.csv") as client:
        decide(client, stale := listed(client)[0], "hate")
    write_csv(tmp_path / "d.csv", read_csv(tmp_path / "d.csv"), delimiter=";")  # as a spreadsheet would save it
    with desk(other, tmp_path / "d.csv") as client:
        assert decide(client, stale, "hate").status_code == 409
        assert decide(client, listed(client)[0], "not_hate").json()["decided"] == 1
        (tmp_path / "d.csv").write_bytes((tmp_path / "d.csv").read_bytes() + b"\n")
        assert "another program has changed" in decide(client, listed(client)[0], "hate").json()["error"]
    assert [row["label"] for row in read_csv(tmp_path / "d.csv")] == ["hate", "not_hate"]


def test_review_refuses_what_would_do_harm(cli, scored, workshop, tmp_path):
    other = write_csv(tmp_path / "mine.csv", [{"text": "mio", "label": 1}])
    assert "Run `hs-hub score` on it first" in cli("review", workshop.data, fails=True)
    assert "is the input" in cli("review", scored, "-o", scored, fails=True)
    assert "not those of a decisions file" in cli("review", scored, "-o", other, fails=True)
    assert "Use .csv" in cli("review", scored, "-o", tmp_path / "d.xlsx", fails=True)
    with locked(tmp_path / "scored-decisions.csv", ""):
        assert "Another review is writing" in cli("review", scored, fails=True)
    assert read_csv(other) == [{"text": "mio", "label": "1"}]
