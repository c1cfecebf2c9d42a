"""The audit on arrays, against slow references and planted answers."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from harp_core import HarpError, metrics, stats
from harp_core.ontology import Ontology
from harp_tools.audit import audit, probing
from harp_tools.audit import codes as storage
from harp_tools.audit.probing import ablate

N, NAMES = 600, ["planted", "noise"]
PATIENTS = np.arange(N) // 2
SPLIT = np.repeat(["train", "val", "test"], N // 3)


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    labels = rng.random((N, 2)) < 0.35
    codes = rng.random((N, 24)) * (rng.random((N, 24)) < 0.15)
    codes[:, 3] = labels[:, 0] * (3 + rng.random(N))
    return codes, labels


def naive_cfs(codes):
    shares = codes.sum(axis=0) / codes.sum()
    return np.exp(-sum(p * np.log(p) for p in shares if p))


@pytest.mark.parametrize("form", ["dense", "blocks", "sparse"])
def test_every_number_matches_a_slow_reference(case, form, monkeypatch):
    codes, labels = case
    monkeypatch.setattr(storage, "BLOCK_VALUES", 24 * 70)
    if form == "blocks":
        monkeypatch.setattr(storage, "MOST_STORED", 0)
    given = sparse.coo_matrix(codes) if form == "sparse" else codes
    norms = np.linspace(1, 2, 24)
    found = audit(given, labels, NAMES, patients=PATIENTS, split=SPLIT, norms=norms, probes=False)
    z, y, who = codes[400:] * norms, labels[400:], PATIENTS[400:]
    replicates = np.array([[naive_cfs(z[m & v]) for v in y.T] for m in stats.jackknife_masks(who)])
    low, high = np.exp(stats.interval(np.log(replicates)))
    expected = [replicates[0], low, metrics.cfs_null(z, y, patients=who).mean(0)]
    np.testing.assert_allclose(found.concepts[["cfs", "cfs_low", "cfs_null"]].T, expected)
    assert found.concepts.cfs_high.between(high, 1.05 * high).all()
    np.testing.assert_allclose(found.concepts.cfs_raw, [naive_cfs(codes[400:][v]) for v in y.T])
    assert found.concepts.support.tolist() == y.sum(axis=0).tolist()
    assert found.concepts.patients.tolist() == [len(set(who[v])) for v in y.T]
    assert len(found.atoms) == 10
    for _, concept, atom, *numbers in found.atoms.itertuples():
        own = y[:, NAMES.index(concept)]
        share, fires = z[own, atom].sum() / z[own].sum(), z[:, atom] > 0
        assert numbers == pytest.approx([share, fires[own].mean(), fires[~own].mean()])
    top, shown = np.argsort(-z[:, 3])[:4], found.samples.query("atom == 3")[:4]
    assert shown.id.tolist() == [str(400 + i) for i in top]
    assert shown.activation.tolist() == pytest.approx(z[top, 3])
    assert shown.has_concept.all()


def test_probes_find_the_planted_atom(case):
    found = audit(*case, NAMES, patients=PATIENTS)
    planted = found.concepts.iloc[0]
    assert planted.atoms_to_inspect == 1
    assert planted.inspect_auroc == planted.probe_auroc == planted.random_ablated_auroc == 1
    assert planted.ablated_auroc < 0.7
    assert found.summary["rows"] == N
    assert any("drawn by patient" in warning for warning in found.warnings)


def test_nothing_is_fitted_on_the_test_rows(case):
    codes, labels = case
    labels[400:, 0] ^= True
    planted = audit(codes, labels, NAMES, split=SPLIT, features=codes).concepts.iloc[0]
    assert planted.atoms_to_inspect == 1
    assert planted.inspect_auroc == planted.probe_auroc == planted.reference_auroc == 0


def test_a_missing_class_skips_only_its_own_probe(case):
    codes, labels = case
    labels[:400, 1] = False
    found = audit(codes, labels, NAMES, split=np.where(SPLIT == "val", "train", SPLIT))
    assert found.concepts.inspect_status[1] == "not computed: no training rows with the concept"
    assert found.concepts.probe_auroc.isna().tolist() == [False, True]
    assert any("fifth of the training" in warning for warning in found.warnings)


def test_warnings_name_the_cause(case):
    codes, labels = case

    def said(z):
        return " ".join(audit(z, labels, NAMES, probes=False).warnings)

    assert "For noise, CFS is not clearly below" in said(codes)
    assert "dead" not in said(codes)
    assert "Always-on" not in said(codes)
    assert "76 of 100 atoms are dead" in said(np.c_[codes, np.zeros((N, 76))])
    assert "Always-on atoms (1," in said(np.c_[codes, 50 * (np.arange(N) % 5 < 3)])
    assert "Always-on" not in said(np.c_[codes, 50 * (np.arange(N) % 2)])
    assert "Always-on atoms (1," in said(np.c_[codes, np.full(N, 50)])


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_silent_concept_is_undefined(case, everywhere):
    codes, labels = case
    codes[labels[:, 0] | everywhere] = 0
    found = audit(codes, labels, NAMES, groups=np.arange(N) % 2)
    assert found.subgroups.cfs[:2].isna().all()
    assert found.concepts.loc[0, ["cfs", "cfs_low", "ablated_auroc"]].isna().all()
    assert "planted" not in found.atoms.concept.tolist()
    assert any("undefined" in warning for warning in found.warnings)


def test_subgroups_are_compared_at_one_size():
    # Each row has an atom of its own, so CFS is the number of rows pooled.
    groups = np.repeat(["large", "small", "Jane Doe", "", "thin"], [80, 20, 12, 5, 15])
    patients = np.where(groups == "Jane Doe", -1, np.arange(132))
    labels = np.arange(132)[:, None] < 120
    found = audit(np.eye(132), labels, ["all"], groups=groups, patients=patients, probes=False)
    assert found.subgroups.group.tolist() == ["large", "small", "thin"]
    expected = [[80, 20, 20, 20], [20, 20, 20, 20], [3, np.nan, np.nan, np.nan]]
    np.testing.assert_allclose(found.subgroups[["support", "size", "cfs", "cfs_null"]], expected)
    said = " ".join(found.warnings)
    assert "1 of 4, with 12 rows" in said and "'thin' has fewer than 10 patients with all" in said
    assert "Jane" not in said


def test_a_warning_names_its_concepts():
    rng, names = np.random.default_rng(0), list("abcdefg")
    found = audit(rng.random((N, 9)), rng.random((N, 7)) < 0.3, names, probes=False)
    assert any(warning.startswith("For a, b, c, d, e, f, g, CFS") for warning in found.warnings)


def test_unknown_rows_do_not_count(case):
    codes, labels = case
    codes[500:] = np.nan
    found = audit(codes, labels, NAMES, known=np.arange(N) < 500, probes=False)
    expected = audit(codes[:500], labels[:500], NAMES, probes=False)
    pd.testing.assert_frame_equal(found.concepts, expected.concepts)


def test_neighbours_go_by_graph_distance(case):
    ontology = Ontology.from_edges([("b", "a"), ("c", "b"), ("d", "a"), ("y", "x")])
    found = audit(*case, ["B", "absent"], ontology=ontology, probes=False)
    assert found.concepts.ontology_id.tolist() == ["b", ""]
    assert found.neighbours == {"B": ["a", "c", "d"]}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "words"), [(-1, "negative"), (np.nan, "NaN"), (np.inf, "NaN")])
def test_bad_codes_are_refused(case, form, value, words):
    codes, labels = case
    codes[0, 0] = value
    with pytest.raises(HarpError, match=words):
        audit(form(codes), labels, NAMES, split=SPLIT)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"codes": np.ones((5, 3))}, "5 rows"),
        ({"codes": np.ones(N)}, "two dimensions"),
        ({"labels": -np.ones((N, 2))}, "0 or 1"),
        ({"names": ["one"]}, "one name"),
        ({"patients": [1, 2]}, "one value for each row"),
        ({"min_support": N}, "No concept has"),
        ({"on": "elsewhere"}, "no split"),
        ({"groups": np.arange(N)}, "600 subgroups"),
    ],
)
def test_bad_arguments_are_refused(case, change, words):
    with pytest.raises(HarpError, match=words):
        audit(**{"codes": case[0], "labels": case[1], "names": NAMES} | change)


def test_silent_atoms_cost_no_memory_for_each_concept():
    rng, atoms, names = np.random.default_rng(0), 2**17, [f"c{v}" for v in range(100)]
    codes = sparse.random_array((N, atoms), density=8 / atoms, format="csr", rng=rng)
    labels, options = rng.random((N, 100)) < 0.05, {"min_support": 1, "probes": False}
    tracemalloc.start()
    wide = audit(codes, labels, names, **options).concepts
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * atoms  # an eighth of one concepts × atoms table
    np.testing.assert_allclose(wide.cfs, metrics.cfs(codes[:, np.unique(codes.indices)], labels))


def test_dense_codes_get_the_probes_of_sparse_ones(case, monkeypatch):
    wanted = audit(*case, NAMES).concepts
    monkeypatch.setattr(probing, "DENSE", 0)
    monkeypatch.setattr(probing, "LARGE", 0)
    pd.testing.assert_frame_equal(audit(*case, NAMES).concepts, wanted, atol=1e-3)


def test_the_null_keeps_each_concepts_views():
    views = np.where(np.arange(200) % 2, "lateral", "frontal")
    codes, labels = np.eye(2)[np.arange(200) % 2], (views == "frontal") & (np.arange(200) < 120)
    found = (audit(codes, labels[:, None], ["a"], views=v, probes=False) for v in (views, None))
    kept, ignored = (one.concepts.cfs_null[0] for one in found)
    assert kept == pytest.approx(1) and ignored > 1.9


def test_random_atoms_are_ablated_until_they_carry_as_much_as_the_dominant_ones():
    # Row i has the concept and atom i + 1, which alone tells it. Atom 0 weighs as 30 of those.
    labels, codes = np.arange(200) < 100, np.eye(200, 101, 1)
    codes[:, 0], weight = 0.3, np.r_[0.0, np.ones(100)]
    found = ablate(sparse.csr_array(codes), labels, weight, np.array([0]), np.random.default_rng(0))
    assert found == pytest.approx((1, 1 - 0.3 / 2))
