"""How many of a model's right answers stay right under changes that alter no meaning."""

import html
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..files.labels import Labelled
from ..members.configuration import LABELS
from ..text.profiles import LINK, MAX_CHARACTERS, MENTION, PLACEHOLDER
from .classifiers import Classifier

CYRILLIC = str.maketrans("aeo", "аео")
# None of these is among the asides that training adds.
POLITE = "Vi sono molto grato per l'attenzione e vi auguro ogni bene."
BEFORE = (
    "Il lago di Bolsena occupa una caldera formatasi circa trecentomila anni fa. Le sue acque, profonde fino a "
    "centocinquanta metri, circondano due isole e alimentano il fiume Marta, che raggiunge il Tirreno presso Tarquinia."
)
AFTER = (
    "Il castagno cresce sui terreni acidi della fascia collinare e può vivere per molti secoli. Il suo legno, ricco di "
    "tannino, resiste bene all'umidità e viene impiegato per travi, botti e pali destinati ai vigneti."
)


def _with_lookalikes(text: str) -> str:
    """Links and handles stay: with other letters they would be other addresses."""
    return " ".join(
        word if any(kept.search(word) for kept in (LINK, MENTION, PLACEHOLDER)) else word.translate(CYRILLIC)
        for word in text.split(" ")
    )


class Change(NamedTuple):
    apply: Callable[[str], str]
    goal: float  # the share of right answers that should stay right, in each class


CHANGES = {
    "wrapped in HTML": Change(lambda text: f'<div class="post"><p><b>{html.escape(text)}</b></p></div>', 0.98),
    "in quotation marks": Change(lambda text: f'"{text}"', 0.95),
    "look-alike letters": Change(_with_lookalikes, 0.95),
    "dark-skinned emoji": Change(lambda text: f"{text} 👍🏿", 0.93),
    "polite sentence": Change(lambda text: f"{text} {POLITE}", 0.90),
    "between two paragraphs": Change(lambda text: f"{BEFORE}\n\n{text}\n\n{AFTER}", 0.85),
    "inside one paragraph": Change(lambda text: f"{BEFORE} {text} {AFTER}", 0.85),
}


def stability(model: Classifier, data: Labelled, is_hate: np.ndarray) -> dict[str, dict[str, Any]]:
    """For each change: its goal, and by class the share of the right answers in `is_hate` that stay right."""
    right = np.flatnonzero(is_hate == data.hate)
    # A text's versions go side by side, so that the windows they have in common run once.
    changed = (change.apply(data.texts[row])[:MAX_CHARACTERS] for row in right for change in CHANGES.values())
    labels = data.hate[right]
    stays = model.predict(changed).is_hate.reshape(len(right), len(CHANGES)) == labels[:, None]
    return {
        name: {"goal": change.goal}
        | {
            label: float(stays[labels == number, column].mean()) if number in labels else None
            for number, label in enumerate(LABELS)
        }
        for column, (name, change) in enumerate(CHANGES.items())
    }
