import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import CALM, HATE

from hs_hub.members.long_texts import join_windows
from hs_hub.members.outputs import OUTPUTS, TARGET_COLUMNS
from hs_hub.text.windows import sentence_windows


def joined(*logits, harmless=-3.0):
    windows = np.tile(np.float32(logits)[:, None], len(OUTPUTS))
    return join_windows(windows, np.array([len(logits)]), harmless)[0, 0]


@given(st.lists(st.lists(st.integers(1, 30), min_size=1, max_size=6), min_size=1, max_size=4))
def test_windows_hold_whole_sentences_of_one_paragraph_and_each_token_once(lengths):
    paragraphs = [[[(at, number)] * length for number, length in enumerate(own)] for at, own in enumerate(lengths)]
    windows = list(sentence_windows(paragraphs, room=30))
    assert [token for window in windows for token in window] == [t for one in paragraphs for s in one for t in s]
    assert all(len(window) <= 30 and len({at for at, _ in window}) == 1 for window in windows)
    assert sum(len(set(window)) for window in windows) == sum(map(len, lengths))


def test_without_full_stops_windows_overlap_and_reach_the_end():
    windows = list(sentence_windows([[list(range(100))]], room=32))
    assert all(any(set(range(at, at + 4)) <= set(window) for window in windows) for at in range(97))


def test_innocent_windows_dilute_nothing_and_repeating_adds_nothing():
    assert joined(-9, 1.5, -9, -9) == pytest.approx(1.5, abs=0.02)
    assert joined(*[-0.5] * 50) == pytest.approx(-0.5, abs=1e-4)
    assert joined(-2, 1.5, -1, harmless=None) == 1.5


def test_false_alarms_do_not_add_up_but_plain_hate_is_found():
    chance = np.random.RandomState(0)
    flagged = [np.mean([joined(*chance.normal(-2.5, 1.8, count)) >= 0 for _ in range(400)]) for count in (1, 8, 40)]
    assert max(flagged) < 0.2  # by the highest window: 0.08, 0.5 and 0.97
    assert np.mean([joined(4, *chance.normal(-2.5, 1.8, 7)) >= 0 for _ in range(100)]) == 1


def test_targets_are_those_of_each_texts_most_hateful_window():
    logits = np.random.RandomState(0).normal(size=(6, len(OUTPUTS)))
    logits[:, 0] = -1, 2, 0, 5, 3, -4
    assert (join_windows(logits, np.array([3, 1, 2]), -3)[:, TARGET_COLUMNS] == logits[[1, 3, 4], TARGET_COLUMNS]).all()


def test_a_text_between_paragraphs_is_read_as_it_is_alone(clf):
    reader = next(iter(clf.model.loaded.readers.values()))
    paragraph = f"{CALM} casa mare. {CALM} cena gatto."
    windows = reader.read([HATE, f"{paragraph}\n\n{HATE}\n\n{paragraph}"])
    assert windows.of_text == [[0], [1, 0, 1]]
