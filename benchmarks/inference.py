"""The bundled ensemble against one ordinary model, text preparation included."""

from functools import partial
from itertools import compress
from typing import Any

from transformers import pipeline

from .common import detector, distinct, header, official, peak_bytes, rate, row, seconds, unlabelled
from .peers import PEER, papers_way, tuned_peer

STOCK_BATCHES = (1, 8, 32)
TEXTS = 320
STREAM = 800
HATEFUL_SHARE = 0.05
ARTICLES = 16
FEW_TWEETS = 32
SINGLE_COMMENTS = 300


def _texts(data: str) -> dict[str, list[str]]:
    tweets, headlines = official(data, "test")
    hateful = distinct(list(compress(tweets.texts, tweets.hate)), round(STREAM * HATEFUL_SHARE))
    stream = distinct(unlabelled(data, "ordinary/ordinary_it.csv").texts, STREAM - len(hateful)) + hateful
    return {
        "tweets": distinct(tweets.texts, TEXTS),
        "headlines": distinct(headlines.texts, TEXTS),
        "comment stream": distinct(stream, STREAM),
        "crime articles": distinct(unlabelled(data, "news/crime_articles_test.csv").texts, ARTICLES),
    }


def _one_by_one(clf: Any, texts: list[str]) -> list[Any]:
    return [clf(text) for text in texts]


def run(data: str) -> None:
    sets = _texts(data)
    full, fast = (detector(mode=mode, device="cpu") for mode in ("full", "fast"))
    stock, tuned = pipeline("text-classification", model=PEER, device="cpu", truncation=True), tuned_peer()
    header(
        "Texts a second",
        f"full ({full.dtype})",
        f"fast ({fast.dtype})",
        "stock",
        "tuned",
        "full / stock",
        "fast / stock",
        "fast / tuned",
    )
    (reader,), token_rate = full.model.loaded.readers.values(), {}
    for name, texts in sets.items():
        ours, quick, peer = rate(full, texts), rate(fast, texts), rate(tuned, texts)
        best = max(rate(partial(stock, batch_size=size), texts) for size in STOCK_BATCHES)
        row(name, ours, quick, best, peer, ours / best, quick / best, quick / peer)
        token_rate[name] = ours * sum(map(len, reader.tokenize(texts))) / len(texts)
    header("Measure", "ours", "theirs", "ratio")
    ours, theirs = 1e3 / token_rate["crime articles"], 1e3 / token_rate["tweets"]
    row("full, on articles against on tweets (milliseconds a token)", ours, theirs, ours / theirs)
    few, stream = sets["tweets"][:FEW_TWEETS], sets["comment stream"][:SINGLE_COMMENTS]
    ours, theirs = rate(full, few), rate(papers_way(full.model), few)
    row("full, against the paper's way (tweets a second)", ours, theirs, ours / theirs)
    ours, theirs = rate(partial(_one_by_one, fast), stream), rate(partial(_one_by_one, stock), stream)
    row("fast, one text at a time (comments a second)", ours, theirs, ours / theirs)
    script = f"from transformers import pipeline; pipeline('text-classification', model='{PEER}')('Ciao')"
    ours, theirs = (
        seconds(partial(peak_bytes, *command)) for command in (["-m", "hs_hub", "classify", "Ciao"], ["-c", script])
    )
    row("from start to the first answer (seconds)", ours, theirs, theirs / ours)
    row("hs-hub --help (seconds)", seconds(partial(peak_bytes, "-m", "hs_hub", "--help")), "", "")
    for mode in ("full", "fast"):
        peak = peak_bytes("-m", "hs_hub", "evaluate", data, "--mode", mode)
        row(f"peak memory of {mode}, evaluating the test sets (GB)", peak / 1e9, "", "")
