"""A chapter's answer follows its figures, whichever way they fall."""

import pytest

from harp_tools.study.display import answers


@pytest.mark.parametrize(
    ("met", "word"),
    [([True, True], "Yes"), ([True, False], "Not in every run"), ([False, False], "No")],
)
def test_yes_needs_every_run(met, word):
    assert answers.whether(met) == word


@pytest.mark.parametrize(
    ("drop", "shuffled", "words"),
    [(0.2, 0.15, "shuffled reports too"), (0.2, -0.1, "needs the true"), (-0.1, -0.3, "no drop")],
)
def test_the_reports_get_credit_only_for_a_drop_that_shuffling_loses(drop, shuffled, words):
    assert words in answers.cause(drop, shuffled)


def test_only_a_head_that_has_learnt_nothing_excuses_the_method():
    assert "weak test" in answers.head(0) and "weak test" not in answers.head(0.1)


def test_a_users_title_stays_text():
    assert answers.introduced("*mine*") == r"\*mine\*"
