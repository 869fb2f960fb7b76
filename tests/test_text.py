import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hs_hub import HsHubError, prepare_text
from hs_hub.text.profiles import FIRST_PROFILES, PROFILES, prepare_paragraphs

CURRENT = [profile for profile in PROFILES if profile not in FIRST_PROFILES]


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
    assert prepare_text(text) == prepare_text(text, "cased-2") == text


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


@pytest.mark.parametrize("profile", ["alberto", "alberto-2"])
def test_alberto_profile(profile):
    prepared = prepare_text("@anna Però, 1.200 €: NOOOO! #PortiAperti l'altro? https://t.co/x", profile)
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


@pytest.mark.parametrize("profile", CURRENT)
@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ('<p class="a"><span style="color:#333">la ca<i></i>sa</span></p><p>nuova</p>', "la casa nuova"),
        ("<style>p { color: red }</style>la casa<br/>nuova &lt;3", "la casa nuova <3"),
        ("<script>la casa nuova", "la casa nuova"),
        ("**la** ca**s**a ~~nuova~~ [b]qui[/b]", "la casa nuova qui"),
        ("[la casa](https://example.org/a)", "la casa URL"),
        ("> la casa\n\nche bella", '"la casa" che bella'),
        ("[quote=anna]la casa[/quote] che bella", '"la casa" che bella'),
        ("«la casa»", "la casa"),
        ('"la "casa" nuova"', 'la "casa" nuova'),
        ("grazie 🙏🏿", "grazie 🙏"),
        ("viva i 🏳️‍🌈", "viva i lgbt"),
        ("ʟᴀ ᴄᴀsᴀ ɴᴜᴏᴠᴀ", "la casa nuova"),
        ("🅻🅰 🅲🅰🆂🅰", "LA CASA"),
        ("lа саsа е il mаrе", "la casa e il mare"),
        ("la cαsα nuοva", "la casa nuova"),
        ("l̶a̶ ̶c̶a̶s̶a̶", "la casa"),
        ("la càsà nùòvà è in cìttà", "la casa nuova è in città"),
        ("la_casa⠀nuova", "la casa nuova"),
        ("domanivadoalmercato", "domani vado al mercato"),
        ("un bel cast agno", "un bel castagno"),
        ("una gioranta belllissima", "una giornata bellissima"),
        ("https://t.co/abc\\n\\ncasa", "URL casa"),
        ("https://t.co/abcde12345casa", "URL casa"),
        ("https://example.org/a,casa", "URL ,casa"),
        ("@user_abc casa <url>", "@user casa URL"),
    ],
)
def test_disguises_and_markup_read_as_the_plain_text(text, plain, profile):
    assert prepare_text(text, profile) == prepare_text(plain, profile) != ""


@pytest.mark.parametrize(
    "text",
    [
        "<i gatti dormono>",
        "se a < b e c > d",
        "<gatti>",
        "vengo con te",
        "però è già lì",
        '"sì" oppure "no"',
        "нет",
        "m**da",
    ],
)
def test_what_only_looks_disguised_stays(text):
    assert prepare_text(text, "cased-2") == text


def test_undisguised_reads_masks_and_says_a_repeated_sentence_once():
    assert prepare_text("Che $ch!f0, che sch*fo !", "undisguised-2") == "che schifo, che schifo!"
    assert prepare_text("Che bello! " * 10, "undisguised-2") == "che bello!"


def test_paragraphs_end_at_line_breaks_but_not_inside_a_wrapped_sentence():
    text = "Una frase che va\na capo.\nun titolo\n\nil testo<p>La fine</p>"
    assert prepare_paragraphs(text, "cased-2") == ["Una frase che va a capo.", "un titolo", "il testo", "La fine"]


@given(st.text("\u0301\u0316\u0327\u0344", min_size=32, max_size=80))
def test_sorting_stacked_marks_beforehand_changes_nothing(marks):
    assert prepare_text(f"casa{marks}") == unicodedata.normalize("NFKC", f"casa{marks}")


@pytest.mark.parametrize("profile", ["cased", "undisguised-2"])
def test_normalising_never_meets_a_long_stack_of_marks_out_of_order(profile, monkeypatch):
    """It would take quadratic time over one."""
    met, normalize = [], unicodedata.normalize
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: met.append(text) or normalize(form, text))
    for marks in ("\u0301\u0316", "\u0301\u200d\u0316"):
        prepare_text("casa x" + marks * 500, profile)
    assert met and not any("\u0301\u0316" in text for text in met)


@given(st.text(st.characters(), max_size=60), st.sampled_from(list(PROFILES)))
def test_any_text_comes_out_encodable_and_on_one_line(text, profile):
    assert b"\n" not in prepare_text(text, profile).encode()


def test_refuses_long_text_and_unknown_profile():
    with pytest.raises(HsHubError, match="100,001 characters; the limit is 100,000"):
        prepare_text("a" * 100_001)
    with pytest.raises(HsHubError, match="no text profile 'x'"):
        prepare_text("ciao", "x")
