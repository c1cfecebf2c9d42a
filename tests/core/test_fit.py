"""`harp_core.fit`, and the names at the top level."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import harp_core
from harp_core import HarpError, Ontology, Settings, _fit, fit, methods, poincare
from harp_core.embedding import embed
from harp_core.model import make_targets
from harp_core.settings import TargetSettings
from harp_core.targets import make_supervision
from harp_core.training import train
from harp_tools.io.data import load_data
from harp_tools.runs.lab import Arm, Lab
from harp_tools.runs.presets import resolve

PAIRS = [("cat", "pet"), ("dog", "pet"), ("oak", "tree"), ("pet", "thing"), ("tree", "thing")]
ONTOLOGY = Ontology.from_edges(PAIRS)
RNG = np.random.default_rng(0)
X = RNG.integers(-8, 8, (48, 6)).astype(np.float32)  # exact in every float type
NAMES = RNG.choice(["cat", "dog", "oak"], len(X))
MATRIX = NAMES[:, None] == np.array(ONTOLOGY.names)
SMALL = {"atoms": 8, "k": 2, "epochs": 2, "batch_size": 16}
QUICK = SMALL | {"dimensions": 3, "embedding_epochs": 2, "negatives": 2}


def long_way(matrix, **changes):
    settings = Settings(**SMALL, **changes)
    points = embed(ONTOLOGY, dimensions=3, epochs=2, negatives=2).points
    points = poincare.rescale(points, old=1.0, new=settings.curvature)
    return train(X, settings, targets=make_targets(points, matrix, settings.geometry)).dictionary


def same(one, other):
    return torch.equal(one.encoder, other.encoder) and torch.equal(one.decoder, other.decoder)


@pytest.mark.parametrize(
    "labels",
    [
        MATRIX,
        MATRIX.astype(int).tolist(),
        sparse.csr_matrix(MATRIX),
        torch.tensor(MATRIX).half(),
        pd.DataFrame(MATRIX),
        pd.get_dummies(NAMES)[["oak", "cat", "dog"]],
        NAMES,
        NAMES.tolist(),
        pd.Series(NAMES, index=np.arange(len(X))[::-1], dtype="category"),
        pd.DataFrame({"label": NAMES}),
        [[name.upper()] for name in NAMES],
        [{name} for name in NAMES],
    ],
)
def test_every_form_of_labels_gives_the_weights_of_the_long_way(labels):
    assert same(fit(X, labels, ONTOLOGY, **QUICK), long_way(MATRIX))


def test_pairs_and_rows_with_several_labels_or_none():
    labels, matrix = [["cat", "oak"], [], None, np.nan, *NAMES[4:]], MATRIX.copy()
    matrix[:4] = False
    matrix[0] = np.isin(ONTOLOGY.names, labels[0])
    changes = {"curvature": 2.0, "seed": 3}
    assert same(fit(X, labels, iter(PAIRS), **QUICK, **changes), long_way(matrix, **changes))


@pytest.mark.parametrize("unknown", [np.nan, np.float32("nan"), pd.NA])
def test_an_unknown_label_is_no_concept(unknown):
    options = SMALL | {"method": "supervised", "min_support": 5}
    found, wanted = (fit(X, [gap] * 9 + list(NAMES[9:]), **options) for gap in (unknown, None))
    assert same(found, wanted)


def test_class_numbers_are_names():
    number = {"cat": 7, "dog": 0, "oak": 1}
    pairs = [(number.get(child, child), parent) for child, parent in PAIRS]
    labels = torch.tensor([number[name] for name in NAMES])
    assert same(fit(X, labels, pairs, **QUICK), long_way(MATRIX))


@pytest.mark.parametrize(
    "features",
    [
        X.astype(int).tolist(),
        pd.DataFrame(X).convert_dtypes(),
        torch.tensor(X, requires_grad=True),
        torch.tensor(X).bfloat16(),
        X.astype("f2"),
    ],
)
def test_every_form_of_features_trains_and_encodes(features):
    found, wanted = fit(features, **SMALL), train(X, Settings(method="plain", **SMALL)).dictionary
    assert same(found, wanted)
    assert np.array_equal(found.decode(found.encode(features)), wanted.decode(wanted.encode(X)))


def test_it_is_plain_unless_it_has_both_labels_and_an_ontology():
    plain = fit(X, **SMALL)
    assert same(fit(X, NAMES, **QUICK), plain) and same(fit(X, ontology=PAIRS, **QUICK), plain)
    assert not same(long_way(MATRIX), plain)
    atoms = {"method": "atom-poincare"}
    assert same(fit(X, ontology=PAIRS, **QUICK, **atoms), long_way(MATRIX, **atoms))


@pytest.mark.parametrize("method", ["harp", "sample-euclidean", "supervised", "anchored"])
def test_it_trains_what_a_study_trains(tiny, method):
    lab, data = Lab(resolve("open", tiny)), load_data(tiny["data"])
    run, rows = lab.runs(Arm("", {"method": method}))[0], data.select("train")
    options = {name: value for name, value in tiny.items() if hasattr(TargetSettings, name)}
    labels = [data.concepts[row] for row in rows]
    found = fit(data.features[rows], labels, lab.ontology, method=method, **options)
    assert same(found, run.load().dictionary)


def test_a_misspelt_label_gets_the_ontologys_own_spelling():
    tree = [(name, "ILL") for name in ("PNEUMONIA", *map(str, range(60)))]
    with pytest.raises(HarpError, match="Did you mean PNEUMONIA"):
        fit(np.eye(2), ["PNEUMONAI", "1"], tree)


def test_reserved_atoms_refuse_tokens_under_a_users_method_too(monkeypatch):
    def own(source):
        return make_supervision(source.labels, source.known)

    monkeypatch.setattr(methods, "TABLE", dict(methods.TABLE))
    methods.register("mine", like="supervised", targets=own)
    tokens = np.random.default_rng(0).normal(size=(8, 3, 4))
    with pytest.raises(HarpError, match="not tokens"):
        fit(tokens, ["a", "b"] * 4, method="mine", atoms=4, k=2, epochs=1)


def test_a_registered_method_takes_its_numbers_as_keywords(monkeypatch):
    monkeypatch.setattr(methods, "TABLE", dict(methods.TABLE))
    harp_core.register("mine", like="harp", weight="pull", parameters={"pull": 1.0})
    found = fit(X, NAMES, PAIRS, method="mine", pull=0.3, **QUICK)
    assert same(found, long_way(MATRIX, lambda_s=0.3))
    with pytest.raises(HarpError, match="Did you mean pull"):
        fit(X, method="mine", pul=0.3)
    with pytest.raises(HarpError, match="needs labels"):
        fit(X, ontology=PAIRS, method="mine", **QUICK)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"lamda_s": 1}, "Did you mean lambda_s"),
        ({"epochs": "3"}, "epochs is '3'"),
        ({"unit_atoms": "no"}, "True or False"),
        ({"anchor_rate": 22}, "share below 1"),
        ({"method": "hrap"}, "no method 'hrap'"),
        ({"device": "gpu"}, "no device"),
        ({"method": "harp", "labels": None}, "needs labels"),
        ({"method": "harp", "ontology": None}, "needs an ontology"),
        ({"labels": ["catt", *NAMES[1:]]}, "such as 'catt'. Did you mean cat"),
        ({"labels": np.arange(len(X)) % 3}, "lacks 3 of the labels"),
        ({"labels": NAMES[1:]}, "47 rows of labels, not 48"),
        ({"labels": MATRIX * -1}, "0 or 1"),
        ({"labels": MATRIX[:, 1:]}, "which concept each column"),
        ({"labels": MATRIX, "ontology": PAIRS}, "which concept each column"),
        ({"ontology": dict(PAIRS)}, r"\(child, parent\) pairs"),
        ({"ontology": "chest.obo"}, r"\(child, parent\) pairs"),
        ({"features": X[0]}, r"shape \(6,\)"),
        ({"features": X[:, None, None]}, r"shape \(48, 1, 1, 6\)"),
        ({"features": X[:, None], "method": "anchored"}, "not tokens"),
        ({"features": X[:, None], "method": "supervised"}, "not tokens"),
        ({"features": pd.DataFrame(X).assign(name=NAMES)}, "matrix of numbers"),
        ({"features": sparse.csr_array(X)}, "dense matrix"),
        ({"features": [[1, 2], [3]]}, "matrix of numbers"),
    ],
)
def test_a_mistake_is_refused_before_any_work(monkeypatch, given, message):
    monkeypatch.delattr(_fit, "embed")
    monkeypatch.delattr(_fit, "train")
    with pytest.raises(HarpError, match=message):
        fit(**{"features": X, "labels": NAMES, "ontology": ONTOLOGY} | given)


def test_the_top_level_has_its_names_without_importing_torch():
    script = "import sys, harp_core; sys.exit('torch' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    for name in [
        "fit",
        "Dictionary",
        "Settings",
        "Ontology",
        "cfs",
        "cfs_null",
        "HarpLoss",
        "register",
    ]:
        assert getattr(harp_core, name).__name__ == name and name in dir(harp_core)
    assert not hasattr(harp_core, "fits")
