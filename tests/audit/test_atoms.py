"""The atoms' views, against scikit-learn, DeLong's formula and planted answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity

from harp_tools.audit import atoms, audit, confounders, detection, findings

N = 600
NAMES = ["effusion", "noise", "blunting"]
SPLIT = np.repeat(["train", "val", "test"], N // 3)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 10**6), st.sampled_from([2, 5, 1000]), st.floats(0, 1), st.booleans())
def test_aurocs_are_scikit_learns(seed, levels, density, small):
    rng, patients = np.random.default_rng(seed), np.arange(90) // 2
    codes = rng.integers(levels, size=(90, 4)) * (rng.random((90, 4)) < density) * 0.5
    marks = rng.permuted(np.tile([1, 0, 0, 0, -1], (3, 18)), axis=1).T
    j, v = np.divmod(rng.permutation(12), 3)
    with pytest.MonkeyPatch.context() as patch:
        if small:
            patch.setattr(detection, "ENTRIES", 50)
            patch.setattr(detection, "MARKS", 180)
        ranked = detection.Ranked(sparse.csc_array(codes), patients)
        found = ranked.aurocs(j, v, sparse.csc_array(marks))
    for x, y, (auroc, low, high, *rates) in zip(codes.T[j], marks.T[v], found.T, strict=True):
        assert auroc == pytest.approx(roc_auc_score(y[y >= 0], x[y >= 0]))
        assert rates == pytest.approx([(x[y == side] > 0).mean() for side in (1, 0)])
        assert 0 <= low < auroc < high <= 1


def test_a_large_samples_interval_is_hanley_and_mcneils():
    scores, labels = np.random.default_rng(0).normal(size=(40, 4000)), np.arange(4000) < 1000
    found = np.array([detection.auroc_interval(own, labels, np.arange(4000)) for own in scores])
    error = np.sqrt(4001 / (12 * 1000 * 3000))
    assert np.mean(found[:, 2] - found[:, 1]) == pytest.approx(2 * 2.09 * error, rel=0.1)


@pytest.fixture
def case():
    """Atom 0 tells effusion, 1 only the view, 2 old age, and 3 is quiet with effusion."""
    rng = np.random.default_rng(0)
    lateral, age = np.arange(N) % 2 == 1, rng.integers(20, 90, N)
    labels = rng.random((N, 3)) < [0.3, 0.3, 0]
    labels[:, 2] = labels[:, 0] & (rng.random(N) < 0.8)
    codes = rng.random((N, 30)) * (rng.random((N, 30)) < 0.1)
    codes[:, 0] = labels[:, 0] * (rng.random(N) < 0.9) * (5 + rng.random(N))
    codes[:, 1], codes[:, 2] = lateral * (3 + rng.random(N)), (age > 70) * age / 20
    codes[:, 3] = ~labels[:, 0] * (rng.random(N) < 0.8) * 2.0
    columns = {
        "view": np.where(lateral, "Lateral", "frontal"),
        "note": np.arange(N).astype(str) + "x",
    }
    columns["age"] = np.where(np.arange(N) % 7, age.astype(str), "")
    return codes, labels, columns


def audited(case, **options):
    codes, labels, columns = case
    return audit(codes, labels, NAMES, split=SPLIT, columns=columns, min_support=20, **options)


def test_each_concept_names_its_atoms_and_each_of_those_has_a_view(case, monkeypatch):
    found = audited(case, atom_names={0: "effusion"})
    assert found.concepts["inspect_atoms"][0] == "0"
    named = {*found.atoms["atom"], *found.selective["atom"]}
    assert set(found.profiles["atom"]) == set(found.samples["atom"]) == named
    z, first = case[0][400:, 0], found.profiles.iloc[0]
    assert first.tolist() == [0, "effusion", (z > 0).mean(), pytest.approx(z[z > 0].mean())]
    detected = found.detections.query("atom == 0 and low > 0.5")
    assert detected["concept"].tolist() == ["effusion", "blunting"]
    monkeypatch.setattr(atoms, "ENTRIES", 60)
    in_parts = audited(case, atom_names={0: "effusion"})
    for name in ("profiles", "detections", "tracks", "samples"):
        pd.testing.assert_frame_equal(getattr(in_parts, name), getattr(found, name))


def test_examples_span_the_range_and_a_miss_has_the_concept(case):
    shown, (codes, labels, _) = audited(case).samples.query("atom == 0"), case
    rows, fired = shown["id"].astype(int), np.sort(codes[400:, 0][codes[400:, 0] > 0])
    assert shown["kind"].tolist() == ["strong"] * 4 + ["middling"] * 2 + ["weak"] * 2 + ["miss"] * 2
    np.testing.assert_array_equal(shown["activation"], codes[rows, 0])
    places = fired.searchsorted(shown["activation"]) / len(fired)
    assert places[:4].min() > 0.9 and places[6:].max() < 0.11
    assert places[4:6] == pytest.approx(0.5, abs=0.1)
    assert labels[rows, 0].all() and shown["has_concept"].all() and rows.min() >= 400


def test_examples_prefer_rows_that_have_images(case):
    shown = audited(case, pictured=np.arange(N) % 2 == 0).samples.query("atom == 0")
    assert (shown["id"].astype(int) % 2 == 0).all()
    assert set(shown["kind"]) == {"strong", "middling", "weak", "miss"}
    pd.testing.assert_frame_equal(
        audited(case, pictured=np.zeros(N)).samples, audited(case).samples
    )


def test_a_named_atoms_examples_are_held_against_its_own_concept(case):
    shown = audited(case, atom_names={0: "noise"}).samples.query("atom == 0")
    assert set(shown["concept"]) == {"noise"}
    np.testing.assert_array_equal(shown["has_concept"], case[1][shown["id"].astype(int), 1])


def test_an_atom_that_follows_another_column_is_named_with_it(case):
    found, (codes, _, columns) = audited(case), case
    best = found.tracks.drop_duplicates("atom").set_index("atom")
    assert best.loc[1, ["column", "value", "auroc"]].tolist() == ["view", "Lateral", 1]
    given = columns["age"][400:] != ""
    age = columns["age"][400:][given].astype(int)
    assert best["value"][2] == "above the median" and "note" not in set(found.tracks["column"])
    assert best["auroc"][2] == pytest.approx(
        roc_auc_score(age > np.median(age), codes[400:, 2][given])
    )
    assert found.confounders.empty, "effusion has an atom of its own, and noise has none"


@pytest.mark.parametrize("by", ["decoder", "activations"])
def test_the_nearest_atoms_have_the_highest_cosines(case, by):
    decoder = np.random.default_rng(1).normal(size=(30, 8)) if by == "decoder" else None
    cosines = cosine_similarity(case[0][400:].T if decoder is None else decoder) - 2 * np.eye(30)
    for atom, own in audited(case, decoder=decoder, probes=False).nearest.groupby("atom"):
        assert own["other"].tolist() == np.argsort(-cosines[atom])[:3].tolist()
        np.testing.assert_allclose(own["cosine"], cosines[atom, own["other"]], rtol=1e-5)


def test_a_count_that_fails_on_the_test_rows_is_no_success(case):
    assert findings.sentences(audited(case))[0].startswith("Of the 3 concepts, 2 can be recognised")
    case[1][400:] = np.random.default_rng(1).permutation(case[1][400:])
    found = audited(case)
    assert found.concepts["atoms_to_inspect"][0] == 1 and not findings.confirmed(found.concepts)[0]
    assert findings.sentences(found)[0].startswith("Of the 3 concepts, 0 can be recognised")


def test_a_subgroups_interval_holds_its_score_and_narrows_with_its_size():
    def width(count):
        codes = np.random.default_rng(0).random((count, 20)) ** 8
        found = audit(
            codes, np.ones((count, 1)), ["all"], groups=np.arange(count) % 2, probes=False
        )
        low, cfs, high = found.subgroups[["cfs_low", "cfs", "cfs_high"]].to_numpy().T
        assert (low < cfs).all() and (cfs < high).all()
        return np.mean(high - low)

    assert width(1000) < width(100) / 3


@pytest.mark.parametrize(
    "write", ["{:.1f}".format, "{:,.1f}".format, lambda v: f"{v:.1f}".replace(".", ",")]
)
def test_a_column_of_numbers_is_split_alike_however_they_are_written(write):
    doses = np.random.default_rng(0).permutation(41) * 100 + 0.5
    cells = np.array([write(v) for v in doses])
    values, marks = confounders.common_values({"dose": cells}, np.arange(41))
    assert values[["value", "opposite"]].to_numpy().tolist() == [
        ["the median or below", "above the median"]
    ]
    assert np.array_equal(marks.toarray()[:, 0], doses <= 2000.5)


def test_a_value_is_named_only_if_ten_patients_share_it():
    patients = np.arange(39).repeat(12)
    columns = {"site": np.repeat(["a", "b", "c"], [20, 10, 9])[patients], "age": patients // 13}
    columns["name"] = np.char.add("Doe", patients.astype(str))
    values = confounders.common_values(columns, patients).table
    assert values["value"].tolist() == ["a", "b", "1 or below"]
