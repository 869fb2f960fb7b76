"""The bundled ensemble against one ordinary model, text preparation included."""

from functools import partial
from typing import Any

from transformers import pipeline

from .common import detector, distinct, header, official, peak_bytes, rate, row, seconds
from .peers import PEER, papers_way, tuned_peer

STOCK_BATCHES = (1, 8, 32)
TEXTS = 320
LONG_TEXTS = 24
JOINED = 8


def _joined(posts: list[str]) -> list[str]:
    return [" ".join(posts[at : at + JOINED]) for at in range(0, len(posts), JOINED)]


def _one_by_one(clf: Any, texts: list[str]) -> list[Any]:
    return [clf(text) for text in texts]


def run(data: str) -> None:
    tweets, headlines = official(data, "test")
    posts = distinct(tweets.texts, TEXTS + JOINED * LONG_TEXTS)
    harmless = [text for text, hate in zip(tweets.texts, tweets.hate, strict=True) if not hate]
    sets = {
        "tweets": posts[:TEXTS],
        "headlines": distinct(headlines.texts, TEXTS),
        "long texts": _joined(posts[TEXTS:]),
        "long texts without hate": _joined(distinct(harmless, JOINED * LONG_TEXTS)),
    }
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
    for name, texts in sets.items():
        ours, quick, peer = rate(full, texts), rate(fast, texts), rate(tuned, texts)
        best = max(rate(partial(stock, batch_size=size), texts) for size in STOCK_BATCHES)
        row(name, ours, quick, best, peer, ours / best, quick / best, quick / peer)
    few = sets["tweets"][:96]
    header("Measure", "ours", "theirs", "ratio")
    ours, theirs = rate(full, few), rate(papers_way(full.model), few)
    row("full, against the paper's way (tweets a second)", ours, theirs, ours / theirs)
    ours, theirs = rate(partial(_one_by_one, fast), few), rate(partial(_one_by_one, stock), few)
    row("fast, one text at a time (tweets a second)", ours, theirs, ours / theirs)
    script = f"from transformers import pipeline; pipeline('text-classification', model='{PEER}')('Ciao')"
    ours, theirs = (
        seconds(partial(peak_bytes, *command)) for command in (["-m", "hs_hub", "classify", "Ciao"], ["-c", script])
    )
    row("from start to the first answer (seconds)", ours, theirs, theirs / ours)
    for mode in ("full", "fast"):
        peak = peak_bytes("-m", "hs_hub", "evaluate", data, "--mode", mode)
        row(f"peak memory of {mode}, evaluating the test sets (GB)", peak / 1e9, "", "")
