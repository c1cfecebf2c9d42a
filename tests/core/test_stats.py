"""Tests, intervals and shuffles, against SciPy and simulation."""

import numpy as np
import pytest
import scipy.stats

from harp_core import HarpError, metrics, sampling, stats


@pytest.mark.parametrize("n", [6, 12, 80])
def test_wilcoxon_matches_scipy_and_drops_undefined_pairs(n):
    a, b = np.random.default_rng(n).normal([[0.4], [0]], size=(2, n))
    found = stats.wilcoxon(np.r_[a, np.nan, 1], np.r_[b, 1, np.nan])
    assert found == pytest.approx(scipy.stats.wilcoxon(a, b).pvalue)


def test_wilcoxon_at_its_edges():
    assert stats.wilcoxon(np.arange(1, 7), np.zeros(6)) == pytest.approx(2 / 2**6)
    assert np.isnan(stats.wilcoxon(np.r_[1:6, np.nan], np.zeros(6)))
    assert stats.wilcoxon(np.ones(9), np.ones(9)) == 1


@pytest.mark.parametrize(
    ("p", "wanted"),
    [
        ([0.01, 0.04, 0.03, 0.005], [0.03, 0.06, 0.06, 0.02]),
        ([0.02, np.nan, 0.01], [0.02, np.nan, 0.02]),
        ([0.7, 0.6], [1, 1]),
        ([np.nan], [np.nan]),
    ],
)
def test_holm_by_hand(p, wanted):
    np.testing.assert_allclose(stats.holm(p), wanted)


def test_the_jackknife_leaves_each_patient_out_once_and_whole():
    patients = np.random.default_rng(0).integers(100, 150, 200)
    masks = stats.jackknife_masks(patients)
    assert masks.shape == (21, 200) and masks[0].all() and ((~masks).sum(0) == 1).all()
    assert not any(set(patients[keep]) & set(patients[~keep]) for keep in masks)
    with pytest.raises(HarpError, match="two patients"):
        stats.jackknife_masks(np.zeros(5))


def test_leaving_one_out_gives_students_interval():
    x = np.random.default_rng(0).normal(size=9)
    found = stats.interval(np.array([x[k].mean() for k in stats.jackknife_masks(np.arange(9))]))
    assert found == pytest.approx(tuple(scipy.stats.ttest_1samp(x, 0).confidence_interval()))


def test_the_interval_of_a_mean_covers_only_when_patients_stay_whole():
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        patients = np.arange(60).repeat(rng.integers(1, 8, 60))
        x = rng.normal(size=60)[patients] + rng.normal(0, 0.3, len(patients))
        masks = (stats.jackknife_masks(unit) for unit in (patients, np.arange(len(x))))
        limits = (stats.interval(keep @ x / keep.sum(1)) for keep in masks)
        covered.append([low < 0 < high for low, high in limits])
    by_patient, by_row = np.mean(covered, axis=0)
    assert 0.92 <= by_patient <= 0.98 and by_row < 0.8


@pytest.mark.parametrize(("atoms", "people"), [(12, 150), (200, 30)])
def test_the_interval_of_cfs_covers_its_expectation_at_that_sample_size(atoms, people):
    # CFS grows with the rows pooled, so the estimand is the mean over cohorts of this size.
    rng, trials = np.random.default_rng(0), 400
    patients, rates = np.arange(people).repeat(2), 0.9 / np.arange(1, atoms + 1) ** 0.7
    fires = (rng.random((trials, people, atoms)) < rates)[:, patients]
    cohorts = fires * rng.uniform(0.5, 1.5, fires.shape)
    masks = stats.jackknife_masks(patients)
    replicates = np.array([metrics.cfs(codes, masks.T) for codes in cohorts]).T
    (low, high), truth = stats.interval(replicates), replicates[0].mean()
    assert np.mean((low < truth) & (truth < high)) >= 0.92
    assert np.mean(high - low) < 1.6 * 2 * 1.96 * replicates[0].std(), "and is not needlessly wide"


def test_the_permutation_moves_whole_patients_between_equal_sizes():
    rng = np.random.default_rng(0)
    patients = rng.permutation(np.arange(30).repeat(np.tile([1, 2, 4], 10)))
    source = sampling.permute_patients(patients.astype(str), rng)
    assert sorted(source) == list(range(len(patients)))
    assert len(set(zip(patients, patients[source], strict=True))) == 30
    assert np.mean(patients[source] != patients) > 0.6


def test_the_permutation_is_uniform_and_moves_patients_of_rare_sizes():
    rng, patients = np.random.default_rng(0), np.arange(8).repeat([1] * 5 + [2, 3, 4])
    draws = patients[np.array([sampling.permute_patients(patients, rng) for _ in range(500)])]
    assert scipy.stats.chisquare(np.bincount(draws[:, 0], minlength=5)).pvalue > 0.01
    assert set(draws[:, -1]) == {5, 6, 7}


def test_the_shuffle_moves_patients_together_and_forgets_their_row_counts():
    patients = np.repeat(np.arange(600), [1, 4] * 300)
    source = sampling.shuffle_patients(patients, np.random.default_rng(0))
    assert sorted(source) == list(range(len(patients)))
    assert np.count_nonzero(np.diff(patients[source])) == 599
    ill = patients % 2
    assert abs(np.corrcoef(ill, ill[source])[0, 1]) < 0.1


def test_with_no_noise_from_patients_the_interval_is_students_over_the_seeds():
    seeds = np.array([0.055, -0.018, -0.1])
    found = stats.interval_over_seeds(seeds[:, None].repeat(21, axis=1))
    assert found == pytest.approx(tuple(scipy.stats.ttest_1samp(seeds, 0).confidence_interval()))


@pytest.mark.parametrize("seeds", [1, 3])
def test_with_no_noise_from_seeds_it_is_the_jackknifes(seeds):
    replicates = np.random.default_rng(0).normal(size=21)
    found = stats.interval_over_seeds(np.tile(replicates, (seeds, 1)))
    assert found == pytest.approx(stats.interval(replicates))


@pytest.mark.parametrize(("by_seed", "patients_alone"), [(0.02, 0.97), (0.2, 0.85), (1, 0.4)])
def test_the_interval_covers_seeds_and_patients_together(by_seed, patients_alone):
    rng, masks = np.random.default_rng(0), stats.jackknife_masks(np.arange(100))
    x = rng.normal(size=(100, 4000)) + rng.normal(0, by_seed, (3, 1, 4000))
    replicates = masks @ x / masks.sum(axis=1, keepdims=True)
    limits = stats.interval_over_seeds(replicates), stats.interval(replicates.mean(axis=0))
    both, one = (np.mean((low < 0) & (high > 0)) for low, high in limits)
    assert 0.91 <= both <= 0.97 and one < patients_alone


def test_the_permutation_keeps_each_rows_view_and_moves_patients_whole():
    kinds = [["pa"], ["ap"], ["pa", "lateral"], ["lateral", "pa"], ["ap", "ap"]] * 8
    kinds += [["pa"] * 3 + ["lateral"], ["ap", "lateral", "lateral"]]  # rare, and so pooled
    patients, views = np.repeat(range(42), list(map(len, kinds))), np.concatenate(kinds)
    source = sampling.permute_patients(patients, np.random.default_rng(0), views)
    assert sorted(source) == list(range(len(views))) and (views[source] == views).all()
    common = patients < 40
    assert len(set(zip(patients[common], patients[source][common], strict=True))) == 40
    assert np.mean(patients[source] != patients) > 0.6
