import pytest
from tiny import PLAIN
from transformers import pipeline

from hs_hub.ensemble.explanation import MAX_CANDIDATES, MAX_PASSAGES, word_spans
from hs_hub.ensemble.modeling import Ensemble


def test_spans_are_words_hashtags_and_emoji_of_the_original():
    text = "@anna l'odio &amp; #PortiAperti 👨‍👩‍👧🇮🇹 pero\u0300 sch1f0 z.i.n.g.a.r.i https://t.co/x URL"
    assert [text[start:end] for start, end in word_spans(text)] == [
        "l",
        "odio",
        "#PortiAperti",
        "👨‍👩‍👧",
        "🇮🇹",
        "pero\u0300",
        "sch1f0",
        "z.i.n.g.a.r.i",
    ]


def test_the_rude_word_comes_first_at_its_original_place(clf):
    text = "sole  @anna mare #Schifo pane"
    word = clf(text, explain=True)[0]["explanation"][0]
    assert text[word["start"] : word["end"]] == word["word"] == "#Schifo" and word["weight"] > 0


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("sole_schifo_mare", "schifo"),
        (f'<p class="odio"><a href="{"x" * 700}">sole</a> <b>schifo</b></p>', "schifo"),
        ("sole sch<span></span>ifo", "sch<span></span>ifo"),
        ("[b]sole[/b] https://t.co/a1\\nschifo", "schifo"),
        ("sole sсhifо", "sсhifо"),
    ],
)
def test_disguised_words_are_named_whole_and_markup_never(run, text, word):
    clf = pipeline("haspeede-ensemble", model=str(run / "members" / "tiny-mlp-00"))
    first, *others = clf(text, explain=True)[0]["explanation"]
    assert text[first["start"] : first["end"]] == first["word"] == word
    assert {other["word"] for other in others} <= {"sole", "mare"}


@pytest.mark.parametrize("text", ["", "<p></p>", "https://example.org", "!!!"])
def test_no_words_no_explanation(clf, text):
    assert clf(text, explain=True)[0]["explanation"] == []


def test_the_work_on_a_long_text_is_capped(clf, monkeypatch):
    text = " ".join([*PLAIN * 200, "schifo", "odio", "feccia", *PLAIN * 50])
    asked, predict = [], Ensemble.predict
    monkeypatch.setattr(
        Ensemble, "predict", lambda self, texts, vote: asked.extend(texts) or predict(self, texts, vote)
    )
    word = clf(text, explain=True)[0]["explanation"][0]
    assert text[word["start"] : word["end"]] in ("schifo", "odio", "feccia")
    assert len(asked) < 2 * MAX_PASSAGES + MAX_CANDIDATES and sum(map(len, asked)) < 3.5 * len(text)


def test_the_command_marks_words_and_shows_votes(cli, run):
    assert "sole [schifo]" in cli("explain", "sole schifo", "--model", run) and "tiny-mlp 2/2" in cli.out
