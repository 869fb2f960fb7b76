import pytest
from hypothesis import given
from hypothesis import strategies as st

from hs_hub import HsHubError, prepare_text
from hs_hub.text import PROFILES


@pytest.mark.parametrize(
    ("text", "prepared"),
    [
        ("Però è già lì 🙂", "Però è già lì faccina con sorriso accennato"),
        ("#portiaperti", "porti aperti"),
        ("#PortiAperti", "porti aperti"),
        ("#porti_aperti", "porti aperti"),
        ("#PORTIAPERTI", "porti aperti"),
        ("#restiamoumani#Roma2020", "restiamo umani roma 2020"),
        ("#привет", "привет"),
        ("🌧🌧", "pioggia pioggia"),
        ("👨‍👩‍👧", "famiglia uomo donna e bambina"),
        ("ciao @maria_88, vedi https://t.co/a?b=1!", "ciao @user, vedi URL!"),
        ("ciao \ud83d", "ciao"),
        ("", ""),
        ("   ", ""),
        ("https://example.org/pagina @anna", ""),
    ],
)
def test_rewrites(text, prepared):
    assert prepare_text(text) == prepared


@pytest.mark.parametrize(
    "text",
    ["Vado all'expo", "FAVOLOSO", "Nota:Stop", "arrivati 300 ospiti", "ciao привет", "anna@example.org", "tu&notte"],
)
def test_loses_nothing(text):
    assert prepare_text(text) == text


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("❤\ufe0f", "❤"),
        ("Pero\u0300 e\u0300", "Però è"),
        ("ci\u200bao a\u200d tut\u00adti\ufeff", "ciao a tutti"),
        ("e\u200d\u0300 vero", "è vero"),
        ("tu &amp; io", "tu & io"),
        ("l’altro “caso”", 'l\'altro "caso"'),
        ("ｃｉａｏ", "ciao"),
        ("perchÃ© no", "perché no"),
        ("@anna guarda www.example.org/a", "@user guarda URL"),
    ],
)
def test_reads_as_the_plain_text(text, plain, profile):
    assert prepare_text(text, profile) == prepare_text(plain, profile) != ""


def test_alberto_profile():
    prepared = prepare_text("@anna Però, 1.200 €: NOOOO! #PortiAperti l'altro? https://t.co/x", "alberto")
    assert prepared == "<user> però <number> noo ! <hashtag> porti aperti </hashtag> l altro ? <url>"


def test_undisguised_profile():
    assert prepare_text("@anna Che S C H I F O, sch1f000 no sch1f0 URL", "undisguised").startswith("che schifo,")
    assert prepare_text("sch1f0 assurdooooo 10mila G7 2019", "undisguised") == "schifo assurdoo 10mila g7 2019"


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(
    "text",
    ["vedi http://a.it/" + "!" * 40, "😡" * 20_000, "#" + "ab" * 2500, "a " * 50_000, "x www." * 16_000],
    ids=["link", "emoji", "hashtag", "letters", "addresses"],
)
def test_floods_end_and_do_not_swell(text, profile):
    assert 0 < len(prepare_text(text, profile)) <= 2 * len(text)


@given(st.text(st.characters(), max_size=60), st.sampled_from(list(PROFILES)))
def test_any_text_comes_out_encodable_and_on_one_line(text, profile):
    assert b"\n" not in prepare_text(text, profile).encode()


def test_refuses_long_text_and_unknown_profile():
    with pytest.raises(HsHubError, match="100,001 characters; the limit is 100,000"):
        prepare_text("a" * 100_001)
    with pytest.raises(HsHubError, match="no text profile 'x'"):
        prepare_text("ciao", "x")
