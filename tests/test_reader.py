import bz2
import csv
import datetime
import gzip
import io
import json
import lzma

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import zstd

from hs_hub import HsHubError
from hs_hub.files import binary, source
from hs_hub.files.labels import LabelOptions, read_labelled
from hs_hub.files.reader import read_table
from hs_hub.files.sources import open_source
from hs_hub.files.table import ReadOptions
from hs_hub.files.text_column import text_of

ROWS = [("1", "Però è così; no, anzi", "0"), ("2", 'disse "basta"\npoi €5', "1"), ("3", "NA", "0")]
TEXTS = [text for _, text, _ in ROWS]


def delimited(delimiter=",", header=("id", "text", "hs"), rows=ROWS, ending="\n"):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator=ending).writerows([header, *rows])
    return out.getvalue()


def save(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def texts(path, **options):
    table = read_table(path, ReadOptions(**options))
    found = [text_of(row.record, table.text_column) for row in table.rows()]
    assert table.count == len(found)
    return found


RECORDS = [{"id": int(id_), "text": text, "hs": bool(int(label))} for id_, text, label in ROWS]
SAVED = {
    "clean.csv": delimited(),
    "excel.csv": delimited(";", ending="\r\n").encode("cp1252"),
    "marked.csv": delimited().encode("utf-8-sig"),
    "hinted.csv": "sep=;\n" + delimited(";"),
    "unicode.txt": delimited("\t", ending="\r\n").encode("utf-16"),
    "big-endian.tsv": ("\ufeff" + delimited("\t")).encode("utf-16-be"),
    "titled.csv": "Commenti;;\nesportati oggi, ore 9\n\n" + delimited(";") + ";;\n\n",
    "spaced.CSV": delimited(header=(" ID", " Full Text ", "Odio")),
    "unnamed.csv": delimited(header=("", "testo", "label")),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "packed.csv.bz2": bz2.compress(delimited().encode("utf-16")),
    "packed.tsv.xz": lzma.compress(delimited("\t").encode()),
    "RC_2024-01.zst": zstd.compress("\n".join(map(json.dumps, RECORDS)).encode()),
    "counts.csv": delimited(header=("comments", "body", "hs")).replace("comments", "post"),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=1).encode("utf-8-sig"),
    "list.jsonl": json.dumps(RECORDS),
    "api.json": json.dumps({"data": RECORDS, "errors": [{}]}),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    data = read_labelled(read_table(save(tmp_path, name, SAVED[name])))
    assert (data.texts, data.hate.tolist()) == (TEXTS, [0, 1, 0])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_parsed_once_for_any_number_of_passes(tmp_path):
    rows = [["Commenti"], [], ["id", "testo"], *([number, f"riga {number}"] for number in range(600)), [], [1, 2, "x"]]
    table = read_table(file := workbook(tmp_path / "long.xlsx", dati=rows))
    file.unlink()
    pairs = list(zip(table.rows(), table.rows(), strict=True))
    assert len(pairs) == table.count == 601 and all(one == other for one, other in pairs)
    assert pairs[300][0][:2] == (304, {"id": 300, "testo": "riga 300", "(column 3)": None})
    assert pairs[-1][0][:2] == (605, {"id": 1, "testo": 2, "(column 3)": "x"})


def test_a_labelled_workbook_gives_the_texts_that_its_csv_would(tmp_path):
    rows = [[1, None, 0], [2, 100, 0], [3, 3.5, 1], [4, datetime.time(10, 30), 0], [5, "ciao", 1]]
    files = (
        workbook(tmp_path / "a.xlsx", dati=[["id", "text", "hs"], *rows]),
        save(tmp_path, "a.csv", delimited(rows=rows)),
    )
    for file in files:
        assert read_labelled(read_table(file)).texts == ["", "100", "3.5", "10:30:00", "ciao"]


def test_a_labelled_file_whose_texts_are_all_blank_is_refused(tmp_path):
    rows = [[1, None, 0], [2, " ", 1]]
    book = workbook(tmp_path / "a.xlsx", dati=[["id", "text", "hs"], *rows])
    for file in (book, save(tmp_path, "a.csv", delimited(rows=rows))):
        with pytest.raises(HsHubError, match="has no text in 'text'"):
            read_labelled(read_table(file))


def test_workbooks_and_parquet(tmp_path, monkeypatch):
    rows = [["Commenti"], [], ["id", "Testo ", "hs"], *ROWS, [None, None]]
    assert texts(workbook(tmp_path / "one.xlsx", dati=rows)) == TEXTS
    two = workbook(tmp_path / "two.xlsx", dati=rows, note=[["text"], ["altro"]])
    with pytest.raises(HsHubError, match=r"several sheets: 'dati', 'note'\. Choose one with --sheet"):
        texts(two)
    assert texts(two, sheet="note") == ["altro"]
    monkeypatch.setattr(binary, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(HsHubError, match="unpacks to"):
        texts(two)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "a.parquet")
    assert texts(tmp_path / "a.parquet") == TEXTS


@pytest.mark.parametrize("header", ["", "id\ttext \ths\tstereotype\r\n"])
def test_official_files_keep_every_row_and_quote(tmp_path, header):
    bare = ['"Basta, disse', "prima\rdopo", 'fine"', '"tutto"']
    content = header + "\r\n".join(f"{number}\t{text}\t1\t0" for number, text in enumerate(bare))
    assert texts(save(tmp_path, "a.tsv", content)) == bare


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", 'testo, con virgola\n\n"citato\r\n', ["testo, con virgola", '"citato']),
        ("a.csv", 'testo\nuno, due\n"tre; quattro"\n', ["uno, due", "tre; quattro"]),
        ("a.csv", "id,text\r1,uno\r2,due\r", ["uno", "due"]),
        ("a.csv", "id,text\n1,uno\rdue\n", ["uno\rdue"]),
        ("a.csv", "id,text\n1,uno\0due\n", ["uno\0due"]),
        ("a.json", '{"testo": "uno", "tags": ["a", "b"]}', ["uno"]),
        ("a.json", '{"fonte": "x", "commenti": ["uno", "due"]}', ["uno", "due"]),
        ("a.txt", "sì, certo\nno, mai\n", ["sì, certo", "no, mai"]),
        ("a.js", 'window.YTD.tweets.part0 = [\n{"tweet": {"full_text": "uno"}}\n]', ["uno"]),
        ("a.json", '["uno", null]', ["uno", None]),
    ],
)
def test_small_shapes(tmp_path, name, content, expected):
    assert texts(save(tmp_path, name, content)) == expected


def test_tweets_are_read_whole(tmp_path):
    tweets = [
        {"text": "inte…", "extended_tweet": {"full_text": "intero"}},
        {"text": "inte…", "note_tweet": {"text": "intero"}},
        {"full_text": "RT @a: inte…", "retweeted_status": {"text": "inte…", "extended_tweet": {"full_text": "intero"}}},
        {"text": "RT @a: inte…", "referenced_tweets": [{"type": "retweeted", "text": "intero"}]},
        {
            "text": "intero",
            "quoted_status": {"full_text": "altro"},
            "referenced_tweets": [{"type": "quoted", "text": "altro"}],
        },
    ]
    assert set(texts(save(tmp_path, "a.jsonl", "\n".join(map(json.dumps, tweets))))) == {"intero"}
    assert set(texts(save(tmp_path, "b.jsonl", "\n".join(json.dumps({"data": tweet}) for tweet in tweets)))) == {
        "intero"
    }
    assert texts(save(tmp_path, "c.csv", "text,retweeted_status.full_text\nRT…,intero\nsolo,\n")) == ["intero", "solo"]
    assert texts(save(tmp_path, "d.jsonl", '{"a": {"b": [{"c": "dentro"}]}}'), text_column="a.b.0.c") == ["dentro"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,text\n1,uno\n2,"due\n3,tre\n', "line 3: a quote opens a field.*--quotes literal"),
        ("a.csv", "id,text\n1,uno, due\n", "line 2: 3 fields under a header of 2"),
        ("a.csv", "a,b\n1,2\n", "no text column; found 'a', 'b'. Name it with --text-column"),
        ("a.csv", " \n", "is empty"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.json", '{"a": [{}], "b": [{}]}', "several lists"),
        ("a.csv", "id,type,caption\n1,photo,\n2,post,due\n3,video,tre\n", "no text column.*--text-column"),
        ("a.txt", "id,type,caption\n1,photo,uno\n", "a table with no text column"),
        ("a.csv", "Description,Comments\nuno due,12\ntre,1.2K\n", "'Comments' holds '12', '1.2K'.*--text-column"),
        ("a.csv", "n,post\n" + "1,foto\n2,video\n" * 10, "'post' holds 'foto'"),
        ("a.tsv", "1\t2024-01-01\tanna\tuno\n2\t2024-01-02\tluca\tdue\n", "--text-column"),
        ("a.tsv", "1\t2024-01-01\n2\t2024-01-02\n", "'text' holds '2024-01-01'"),
        ("a.csv", "id,testo\n1,perché\n".encode() + b"2,caff\xe8\n", "line 3: .*--encoding"),
        ("a.csv", b"id,testo\n2,caff\xe8\n" + "1,perché\n".encode(), "line 3: .*--encoding"),
        ("a.txt", "01/02/24, 10:00 - Anna: ciao\ncome va\n", "WhatsApp"),
        ("a.txt", "[01/02/24, 10:00:05] Anna: ciao\n", "WhatsApp"),
        ("a.docx", "ciao", "no format that can be read"),
        ("a.txt", "<!DOCTYPE html>\n<p>ciao", "no format that can be read"),
        ("a.txt", bytes(range(1, 128)) * 3, "no format that can be read"),
        ("a.jsonl.zst", zstd.compress(b'{"text": "ciao"}\n' * 99)[:-4], "Can't read"),
        ("a.csv.gz", gzip.compress(b"text\nciao\n")[:-6], "Can't read"),
        ("a.xlsx", "text\nciao", "as a workbook"),
        ("a.parquet", "text\nciao", "as Parquet"),
        ("a.csv", "text\nciao".encode("utf-16-le"), "--encoding"),
        ("a.xls", "x", "Save it as XLSX"),
    ],
)
def test_an_ambiguous_or_broken_file_says_why(tmp_path, name, content, message):
    with pytest.raises(HsHubError, match=message):
        texts(save(tmp_path, name, content))


def test_large_files_in_utf_16_and_on_one_line(tmp_path, monkeypatch):
    assert texts(save(tmp_path, "a.csv", ("text\n" + "ciao 😊\n" * 80_000).encode("utf-16"))) == ["ciao 😊"] * 80_000
    monkeypatch.setattr(source, "MAX_ROW_CHARACTERS", 50)
    assert texts(save(tmp_path, "a.json", json.dumps(RECORDS))) == TEXTS


def youtube(text, field="textOriginal"):
    return {"id": text, "snippet": {field: text, "authorDisplayName": "Anna"}}


RETWEET = {"id": "2", "text": "RT @anna: du…", "referenced_tweets": [{"type": "retweeted", "id": "9"}]}
MESSAGES = [
    {"type": "service", "action": "pin_message", "text": ""},
    {"type": "message", "from": "Anna", "text": "uno"},
    {"type": "message", "from": "Anna", "text": ["d", {"type": "bold", "text": "ue"}]},
]
THREAD = {"snippet": {"topLevelComment": youtube("uno")}, "replies": {"comments": [youtube("due", "textDisplay")]}}
EXPORTS = {
    "telegram": [{"name": "gruppo", "type": "private_group", "id": 1, "messages": MESSAGES}],
    "telegram, all chats": [{"about": "", "chats": {"list": [{"messages": MESSAGES[:2]}, {"messages": MESSAGES[2:]}]}}],
    "x": [
        {"data": [{"id": "1", "text": "u…", "note_tweet": {"text": "uno"}}], "meta": {"result_count": 1}},
        {"meta": {"result_count": 0}},
        {"data": [RETWEET], "includes": {"tweets": [{"id": "9", "text": "due"}]}},
    ],
    "mastodon": [{"content": "uno", "reblog": None}, {"content": "", "reblog": {"content": "", "spoiler_text": "due"}}],
    "youtube": [{"kind": "youtube#commentThreadListResponse", "items": [THREAD]}],
    "youtube, threads": [THREAD],
    "reddit": [{"subreddit": "a", "title": "uno", "selftext": "[removed]"}, {"subreddit": "a", "body": "due"}],
}


@pytest.mark.parametrize("platform", EXPORTS)
def test_the_platforms_exports(tmp_path, platform):
    parts = EXPORTS[platform]
    assert texts(save(tmp_path, "a.jsonl", "\n".join(map(json.dumps, parts)))) == ["uno", "due"]
    assert texts(save(tmp_path, "a.json", json.dumps(parts if parts[1:] else parts[0], indent=1))) == ["uno", "due"]


def test_an_oversized_row_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_ROW_CHARACTERS", 50)
    with pytest.raises(HsHubError, match="line 3: a row may have 50 characters"):
        read_table(save(tmp_path, "a.csv", "text\nciao\n" + "a" * 60))


def test_an_accent_far_down_a_windows_file_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "HEAD_CHARACTERS", 64)
    content = "id;text\n" + "1;ciao\n" * 50 + "2;però\n"
    assert texts(save(tmp_path, "a.csv", content.encode("cp1252")))[-1] == "però"


@pytest.mark.parametrize(
    "pair",
    [
        ("1", "0"),
        ("1.0", "0.0"),
        ("１", "0E+00"),
        ("TRUE", "false"),
        ("Sì", "no"),
        ("hate", "nothate"),
        ("hateful", "Non-Hateful"),
    ],
)
def test_label_spellings(tmp_path, pair):
    data = read_labelled(read_table(save(tmp_path, "a.csv", f"text,Odio\na,{pair[0]}\nb,{pair[1]}\nc,{pair[1]}\n")))
    assert data.hate.tolist() == [1, 0, 0] and "= not_hate (2)" in data.mapping


def test_an_unusual_column_is_never_guessed_to_mean_hate(tmp_path):
    table = read_table(save(tmp_path, "a.csv", "text,pubblicato,label\na,sì,-1\nb,no,1\n"))
    for options, message in (
        (LabelOptions(), "whether '-1'"),
        (LabelOptions("pubblicato"), "--hate-value"),
        (LabelOptions("pubblicato", "mai"), "has no 'mai'"),
    ):
        with pytest.raises(HsHubError, match=message):
            read_labelled(table, options)
    assert read_labelled(table, LabelOptions("pubblicato", "NO")).hate.tolist() == [0, 1]


def test_a_folders_test_files_stay_out_of_training(tmp_path):
    for name in ("train.csv", "test.csv"):
        save(tmp_path, name, delimited())
    assert [table.name for table in open_source(str(tmp_path), "train")] == [str(tmp_path / "train.csv")]
    assert [table.name for table in open_source(str(tmp_path), "test")] == [str(tmp_path / "test.csv")]


@given(
    st.lists(st.text("ab è€\"',;\t|\n\r=", max_size=12), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path_factory, written, delimiter, encoding):
    rows = [(f"n{number}", text, "0") for number, text in enumerate(written)]
    content = delimited(delimiter, rows=rows, ending="\r\n").encode(encoding)
    assert texts(save(tmp_path_factory.getbasetemp(), "round-trip.csv", content)) == written
