import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hs_hub import HsHubError
from hs_hub.ensemble.calibration import Calibration, fit_calibration, threshold_curve
from hs_hub.ensemble.vote import Vote


@st.composite
def elections(draw):
    sizes = dict(zip("abc", draw(st.lists(st.integers(1, 6), min_size=1, max_size=3)), strict=False))
    sample = {family: draw(st.integers(family == "a", size)) for family, size in sizes.items()}
    members = sum(sizes.values())
    # Few distinct values, the threshold among them, so that ties are common.
    logits = draw(st.lists(st.sampled_from([-2.0, -1.0, 0.0, 1.0]), min_size=members, max_size=members))
    return sizes, sample, draw(st.integers(1, 6)), draw(st.integers(0, 99)), np.array([logits])


def algorithm_1(says_hate, runs):
    hateful_runs = 0
    for drawn in runs:
        votes = 0
        for member in drawn:
            votes += says_hate[member]
        if votes >= math.ceil(len(drawn) / 2):
            hateful_runs += 1
    return hateful_runs >= math.ceil(len(runs) / 2)


@given(elections(), st.sampled_from([0.0, -1.0, 0.5]))
def test_votes_equal_their_literal_definitions(election, threshold):
    sizes, sample, runs, seed, logits = election
    draws = Vote(sample, runs=runs, seed=seed).draw(sizes)
    says_hate = [int(logit >= threshold) for logit in logits[0]]
    margin = {method: Vote(sample, method).margins(logits, draws)[0] for method in ("sampled", "pooled", "soft")}
    assert (margin["sampled"] >= threshold) == algorithm_1(says_hate, draws.tolist())
    assert (margin["pooled"] >= threshold) == algorithm_1(says_hate, [draws.flatten().tolist()])
    assert margin["soft"] == pytest.approx(np.mean([logits[0, member] for member in draws.flat]))


@given(elections())
def test_each_run_draws_distinct_members_from_each_family(election):
    sizes, sample, runs, seed, _ = election
    family_of = [family for family, size in sizes.items() for _ in range(size)]
    draws = Vote(sample, runs=runs, seed=seed).draw(sizes)
    assert len(draws) == runs
    for drawn in draws:
        assert {family: [family_of[member] for member in set(drawn)].count(family) for family in sizes} == sample


@given(elections(), st.integers(0, 18))
def test_a_settled_vote_is_the_final_one(election, asked):
    sizes, sample, runs, seed, logits = election
    vote = Vote(sample, runs=runs, seed=seed)
    draws, partial = vote.draw(sizes), logits.copy()
    partial[:, asked:] = np.nan
    if vote.settled(partial, draws, 0.0)[0]:
        assert (vote.margins(np.nan_to_num(partial, nan=-9), draws) >= 0) == (vote.margins(logits, draws) >= 0)
    else:
        assert asked < logits.shape[1]


def test_draws_never_change_between_releases():
    assert Vote({"a": 2, "b": 1}, runs=2, seed=7).draw({"a": 5, "b": 3}).tolist() == [[0, 3, 7], [2, 3, 6]]


@pytest.mark.parametrize(
    ("vote", "message"),
    [
        (Vote({"a": 4}), "sample of a is 4, and it has 3 members"),
        (Vote({"z": 1}), "names a family 'z'"),
        (Vote({"a": 0}), "draws no member"),
        (Vote({"a": 1}, runs=0), "runs is 0"),
        (Vote({"a": 1}, "loud"), "no vote 'loud'"),
    ],
)
def test_impossible_votes_are_refused(vote, message):
    with pytest.raises(HsHubError, match=message):
        vote.draw({"a": 3})


def test_calibration_recovers_the_true_line():
    random = np.random.RandomState(0)
    margins = random.normal(0, 3, 20_000)
    labels = (random.rand(20_000) < Calibration(0.5, -1).probability(margins)).astype(int)
    fitted = fit_calibration(margins, labels)
    assert (fitted.slope, fitted.intercept) == pytest.approx((0.5, -1), abs=0.05)
    assert fitted.confidence(np.array([fitted.threshold])) == 0.5
    assert fit_calibration(margins, labels, threshold=0.0).threshold == 0


def test_threshold_curve_keeps_tied_margins_together():
    curve = threshold_curve(np.array([2.0, 1.0, 1.0, 0.0]), np.array([1, 1, 0, 0]))
    assert curve["threshold"].tolist() == [1.5, 0.5, -0.5]
    assert curve["precision"] == pytest.approx([1, 2 / 3, 0.5])
    assert curve["macro_f1"] == pytest.approx([11 / 15, 11 / 15, 1 / 3])


def test_threshold_curve_of_hate_alone_has_no_gap():
    assert threshold_curve(np.array([1.0, 0.0]), np.ones(2))["macro_f1"] == pytest.approx([1 / 3, 1 / 2])
