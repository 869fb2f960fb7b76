"""Take HTML, Markdown and BBCode out of a text, and keep all of its words."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser

INLINE = frozenset(
    "a abbr b big cite code del em font i ins kbd mark s small span strike strong sub sup tt u wbr".split()  # noqa: SIM905
)
BLOCKS = frozenset(
    "article aside blockquote body br center dd details div dl dt figcaption figure footer h1 h2 h3 h4 h5 h6 head "  # noqa: SIM905
    "header hr html img li main nav ol p pre q script section style summary table tbody td th thead title tr ul".split()
)
QUOTES = frozenset(("blockquote", "q"))
# Words between angle brackets are words. A tag has a known name, an attribute with a value, or a closing slash.
TAG = re.compile(
    rf"""<(?:(?:{"|".join(sorted(INLINE | BLOCKS))})\s*+/?|/[a-z][\w:-]*+\s*+|!doctype[^<>]*+"""
    r"""|[a-z][\w:-]*+(?=[^<>=]*+=)(?:\s++[\w:-]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++))?)++\s*+/?)>""",
    re.IGNORECASE,
)
TAG_OR_BRACKET = re.compile(rf"({TAG.pattern})|<", re.IGNORECASE)
BBCODE = re.compile(r"\[(/?)(b|i|u|s|color|size|font|url|img|spoiler|quote)(?:=[^\[\]]*+)?\]", re.IGNORECASE)
# Asterisks inside a word mask its letters, unless they come as a pair.
EMPHASIS = re.compile(r"\*\*(\w++)\*\*|(?<![\w*])\*++|(?<!\*)\*{2,}+(?!\w)|~~|`|\|\|")
MARKDOWN_LINK = re.compile(r"\[([^\[\]]*+)\]\((https?://[^\s()]*+)\)")
QUOTED_LINE = re.compile(r"^ *+(?:> *+)++([^\W\d_].*+)\s*+", re.MULTILINE)
ESCAPED_BREAK = re.compile(r"(?:\\r)?\\n")


def _separator(tag: str) -> str:
    return '"' if tag in QUOTES else "" if tag in INLINE else "\n"


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._in_code = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.parts.append(_separator(tag).replace('"', ' "'))
        self._in_code = tag in ("script", "style")

    def handle_endtag(self, tag: str) -> None:
        self.parts.append(_separator(tag).replace('"', '" '))
        self._in_code = False

    def handle_data(self, data: str) -> None:
        # A site that shows tags as text would show a sentence hidden in a script.
        if not (self._in_code and ("{" in data or "(" in data)):
            self.parts.append(data)


def _without_html(text: str) -> str:
    if not TAG.search(text):
        return text
    parser = _VisibleText()
    # The parser holds back a script that never ends.
    parser.feed(TAG_OR_BRACKET.sub(lambda found: found[1] or "&lt;", text) + "</script></style>")
    parser.close()
    return "".join(parser.parts)


def _as_html(code: re.Match[str]) -> str:
    return f"<{code[1]}{'q' if code[2].lower() == 'quote' else 'span'}>"


def tag_spans(text: str) -> Iterator[tuple[int, int, str]]:
    """Where each tag or escaped line break starts and ends, and the one character or none that stands for it."""
    for tag in TAG.finditer(text):
        yield *tag.span(), _separator(re.findall(r"\w+", tag[0])[0].lower())
    for code in BBCODE.finditer(text):
        yield *code.span(), '"' * (code[2].lower() == "quote")
    for line_break in ESCAPED_BREAK.finditer(text):
        yield *line_break.span(), "\n"


def strip_markup(text: str) -> str:
    """The text as its readers saw it, a line for each block. What markup shows as quoted gets quotation marks."""
    text = _without_html(BBCODE.sub(_as_html, ESCAPED_BREAK.sub("\n", text)))
    text = EMPHASIS.sub(r"\1", MARKDOWN_LINK.sub(r"\1 \2 ", text))
    return QUOTED_LINE.sub(lambda line: f'"{line[1].strip()}" ', text)
