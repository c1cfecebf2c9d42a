"""AUROC and DeLong's test, against implementations that share no code with ours."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from harp_core.probes import auroc
from harp_core.stats import delong


def naive_delong(a, b, labels):
    """DeLong, DeLong and Clarke-Pearson's placement values, from every pair of rows."""
    wins = np.array([(np.sign(s[labels][:, None] - s[~labels]) + 1) / 2 for s in (a, b)])
    covariance = np.cov(wins.mean(axis=2)) / labels.sum()
    covariance += np.cov(wins.mean(axis=1)) / (~labels).sum()
    contrast = np.array([1, -1])
    z = contrast @ wins.mean(axis=(1, 2)) / np.sqrt(contrast @ covariance @ contrast)
    return 2 * norm.sf(abs(z))


def scored(rng, n=200, decimals=8, signal=0.6):
    labels, shared = rng.random(n) < 0.25, rng.normal(size=n)
    a, b = ((s * labels + shared + rng.normal(size=n)).round(decimals) for s in (1, signal))
    return a, b, labels


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_both_agree_with_the_references_with_and_without_ties(decimals):
    a, b, labels = scored(np.random.default_rng(decimals), decimals=decimals)
    assert auroc(a, labels) == pytest.approx(roc_auc_score(labels, a), rel=1e-12)
    assert delong(a, b, labels) == pytest.approx(naive_delong(a, b, labels), rel=1e-9)
    assert delong(b, a, labels.astype(int)) == pytest.approx(delong(a, b, labels))


@pytest.mark.parametrize(
    ("n", "every", "p"),
    [(40, 3, 0.7660868299882437), (300, 7, 0.0016428426735030901), (1000, 50, 0.09199817809769142)],
)
def test_it_gives_the_p_recorded_from_mlstatkit(n, every, p):
    """From `Delong_test(labels, a, b)` of MLstatkit 0.1.91."""
    i = np.arange(n)
    labels = i % every == 0
    a, b = (i * 37 % 23 + 6 * labels) / 40, (i * 37 % 23 // 2 + i * 11 % 17 + 3 * labels) / 40
    assert delong(a, b, labels) == pytest.approx(p, rel=1e-9)


def test_equal_scorers_are_told_apart_one_time_in_twenty():
    rng = np.random.default_rng(0)
    assert 0.03 < np.mean([delong(*scored(rng, signal=1)) < 0.05 for _ in range(600)]) < 0.08


def test_each_column_is_scored_and_none_is_flipped():
    scores = np.array([[0, 1, 2, 3], [3, 2, 1, 0], [1, 1, 1, 1], [0, 1, 2, 3], [0, 1, 2, 3]]).T
    labels = np.array([[0, 0, 1, 1]] * 3 + [[0] * 4, [1] * 4]).T
    np.testing.assert_array_equal(auroc(scores, labels), [1, 0, 0.5, np.nan, np.nan])


def test_degenerate_comparisons():
    scores = np.arange(6.0)
    assert delong(scores, 2 * scores, scores % 2 == 0) == 1
    assert delong(scores, -scores, scores > 2) == 0
    assert np.isnan(delong(scores, -scores, scores > 4))
    assert np.isnan(delong(scores, -scores, scores > 0))
