"""The audit's flags and intervals, by seeded simulation."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from harp_core import metrics
from harp_tools.audit import audit, findings, fragmentation
from harp_tools.audit.codes import check_codes
from harp_tools.audit.detection import Ranked, auroc_interval
from harp_tools.io.progress import silent

NAMES = ["clean", "confounded", "noise"]
#: Patients with the concept, and the rows of each.
COHORTS = pytest.mark.parametrize(("positives", "rows"), [(25, 1), (25, 4), (100, 1)])


def rare(flags, nominal):
    return np.mean(flags) <= nominal + 3 * np.sqrt(nominal * (1 - nominal) / len(flags))


def activations(rng, rates, atoms):
    """For rows with these (n,) firing rates."""
    shape = len(rates), atoms
    return (rng.random(shape) < rates[:, None]) * rng.lognormal(0, 0.5, shape)


@COHORTS
@pytest.mark.parametrize("rates", [(0.01, 0.01), (0.05, 0.005), (0.3, 0.02), (0.97, 0.01), (1, 1)])
def test_an_atoms_interval_covers_its_auroc(positives, rows, rates):
    rng, trials, has = np.random.default_rng(0), 500, np.arange(300) < positives
    patients = np.arange(300).repeat(rows)
    codes = activations(rng, np.where(has, *rates), trials)[patients]
    marks = sparse.csc_array(has[patients, None].astype(int))
    ranked = Ranked(sparse.csc_array(codes), patients)
    low, high = ranked.aurocs(np.arange(trials), np.zeros(trials, int), marks)[1:3]
    truth = 0.5 + (rates[0] - rates[1]) / 2  # as both classes fire with the same strengths
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92
    assert low.min() >= 0 and high.max() <= 1 and np.mean(high - low) < 1.6 / np.sqrt(positives)


@COHORTS
@pytest.mark.parametrize(("rate", "own_atom"), [(0.1, 0), (0.01, 5), (1, 0)])
def test_the_interval_of_cfs_covers_its_mean_over_cohorts(positives, rows, rate, own_atom):
    rng, trials = np.random.default_rng(0), 200
    patients = np.arange(trials * positives).repeat(rows)
    codes = activations(rng, np.full(trials * positives, rate), 12)[patients]
    codes[:, 0] += own_atom
    labels = sparse.eye_array(trials, format="csr")[patients // positives]
    z = check_codes(codes, np.ones(len(codes), bool))
    replicates = fragmentation.replicates(z, labels, patients, 0, silent)
    low, high = fragmentation.interval(replicates, 12, np.full(trials, positives))
    truth = metrics.cfs(codes, labels).mean()
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92
    assert low.min() >= 1 and high.max() <= 12


@pytest.mark.parametrize(("rate", "own_atom", "rows"), [(0.1, 0, 1), (0.02, 5, 3)])
def test_a_subgroups_interval_covers_its_mean_over_cohorts(rate, own_atom, rows):
    rng, trials = np.random.default_rng(0), 50
    patients = np.arange(trials * 100).repeat(rows)
    codes = activations(rng, np.full(trials * 100, rate), 12)[patients]
    codes[:, 0] += own_atom
    labels = sparse.eye_array(trials, format="csr")[patients // 100]
    groups, names = np.where(patients % 4, "large", "small"), list(map(str, range(trials)))
    z = check_codes(codes, np.ones(len(codes), bool))
    selection = SimpleNamespace(scored=(labels, patients), names=names, groups=groups, seed=0)
    found = fragmentation.subgroups(z, selection, silent)
    truth = found["cfs"].mean()
    assert ((found["cfs_low"] <= truth) & (truth <= found["cfs_high"])).mean() >= 0.92


@pytest.mark.parametrize("positives", [1, 9, 10, 25])
def test_noise_is_not_confirmed_and_few_patients_get_no_interval(positives):
    rng, patients = np.random.default_rng(0), np.arange(100).repeat(3)
    labels, scores = patients < positives, rng.normal(size=(150, 100))[:, patients]
    auroc, low, _ = np.transpose([auroc_interval(own, labels, patients) for own in scores])
    assert auroc[0] == pytest.approx(roc_auc_score(labels, scores[0]))
    assert (np.isnan(low) == (positives < 10)).all() and rare(low > 0.5, 0.025)


@pytest.mark.parametrize(("rate", "rows"), [(0.01, 1), (0.1, 3), (0.8, 1)])
def test_noise_raises_each_flag_at_no_more_than_its_nominal_rate(rate, rows):
    rng, patients, count = np.random.default_rng(0), np.arange(600).repeat(rows), 40
    codes = activations(rng, np.full(600, rate), 200)[patients]
    labels = (rng.random((600, count)) < 0.15)[patients]
    columns = {name: rng.choice(list(name), 600)[patients] for name in ("ab", "cdefg", "hij")}
    names = list(map(str, range(count)))
    found = audit(codes, labels, names, patients=patients, columns=columns, min_support=1)
    clear = found.detections.eval("low > 0.5 or high < 0.5")
    assert rare(clear.groupby(found.detections["atom"]).any(), 0.05)
    assert rare((found.tracks["low"] > 0.5).groupby(found.tracks["atom"]).any(), 0.05)
    assert rare(findings.concentrated(found.concepts), 0.025)
    assert rare(findings.confirmed(found.concepts), 0.025)
    assert rare(found.concepts["follows"] != "", 0.05)


def test_missing_intervals_are_counted():
    labels = np.c_[np.arange(90) < 33, np.arange(90) % 2]
    split = np.repeat(["train", "test"], [30, 60])
    codes = np.random.default_rng(0).random((90, 5))
    found = audit(codes, labels, ["few", "many"], split=split, min_support=1, probes=False)
    assert found.concepts["cfs_high"].isna().tolist() == [True, False]
    assert not findings.concentrated(found.concepts)[0]
    assert any("missing for 1 of 2" in text and "few." in text for text in found.warnings)


def planted(seed, lateral_rate):
    """Atom 0 tells `clean`, which is commoner on lateral views. Atom 1 fires 97% on those.

    `confounded` has no atom, but is commoner where atom 1 fires. Atom 2 is the view.
    """
    rng, count = np.random.default_rng(seed), 3000
    lateral = rng.random(count) < 0.5
    codes = activations(rng, np.full(count, 0.05), 30)
    clean = rng.random(count) < np.where(lateral, 0.2, 0.05)
    codes[:, :1] = activations(rng, np.where(clean, 0.85, 0.03), 1)
    codes[:, 1:2] = activations(rng, lateral_rate * np.where(lateral, 0.97, 0.03), 1)
    codes[:, 2] = 5 * lateral
    confounded = rng.random(count) < np.where(codes[:, 1] > 0, 0.6, 0.02)
    labels = np.c_[clean, confounded, rng.random(count) < 0.2]
    return codes, labels, {"view": np.where(lateral, "lateral", "frontal")}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lateral_rate", [0.1, 0.6])
def test_a_confounded_finding_is_flagged_and_a_clean_one_is_praised(seed, lateral_rate):
    codes, labels, columns = planted(seed, lateral_rate)
    found = audit(codes, labels, NAMES, columns=columns)
    assert found.concepts["follows"].tolist() == ["", "view", ""]
    rival = found.confounders.set_index("atom").loc[1]
    assert rival["value"] == "lateral" and rival["share"] == pytest.approx(0.97, abs=0.04)
    headline = findings.sentences(found)[0]
    assert "1 can be recognised" in headline and "The clearest is clean" in headline


@pytest.mark.parametrize("bare", [False, True])
def test_rescaling_atoms_changes_no_probe_or_choice(bare):
    codes, labels, columns = planted(0, 0.6)
    rng = np.random.default_rng(0)
    decoder, scales = rng.normal(size=(30, 8)), 10 ** rng.uniform(-3, 3, 30)
    first, second = (
        audit(codes * s, labels, NAMES, columns=columns, decoder=None if bare else decoder / s.T)
        for s in (np.ones((1, 30)), scales[None])
    )
    scaled = ["cfs_raw", "cfs", "cfs_low", "cfs_high", "cfs_null"] if bare else ["cfs_raw"]
    pd.testing.assert_frame_equal(
        first.concepts.drop(columns=scaled), second.concepts.drop(columns=scaled), atol=1e-4
    )
    for name in ("atoms", "selective", "detections", "confounders", "nearest"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), atol=1e-4)
    assert (first.concepts["cfs_raw"] > 2 * second.concepts["cfs_raw"]).all()
    assert ("furthest below" in " ".join(findings.sentences(second))) <= (not bare)


def test_the_probe_finds_a_perfect_atom_at_a_twentieth_of_the_others_size():
    rng = np.random.default_rng(0)
    codes, labels = activations(rng, np.full(600, 0.3), 100), rng.random((600, 1)) < 0.2
    codes[:, 7] = labels[:, 0] / 20
    found = audit(codes, labels, ["planted"])
    assert found.concepts["probe_auroc"][0] > 0.99 and found.concepts["inspect_atoms"][0] == "7"
    assert found.atoms["atom"][0] == 7
