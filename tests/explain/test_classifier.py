"""`HCEPClassifier` among scikit-learn's tools, against slow references, and through its files."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import (
    check_transformer_get_feature_names_out,
    check_transformer_get_feature_names_out_pandas,
    parametrize_with_checks,
)

from harp_core import HarpError, pursuit
from harp_core.hierarchy import unit_rows
from harp_tools.explain import HCEPClassifier, explain
from harp_tools.explain.labelled import Labelled

PARENT = {"cat": "animal", "dog": "animal", "car": "thing", "bus": "thing"}
PARENT |= {"animal": "root", "thing": "root"}
LEAVES = np.array(list(PARENT)[:4])


def drawn(count, seed=0, noise=0.7):
    """Siblings are easier to confuse than cousins. Four directions are loud, and tell nothing."""
    rng = np.random.default_rng(seed)
    own = rng.integers(4, size=count)
    means = np.hstack([np.eye(4), 2 * np.eye(2).repeat(2, axis=0), np.zeros((4, 4))])
    return 1 + means[own] + rng.normal(size=(count, 10)) * np.r_[[noise] * 6, [3] * 4], LEAVES[own]


@parametrize_with_checks([HCEPClassifier(), HCEPClassifier(whiten=False, risk=0.2)])
@pytest.mark.filterwarnings("ignore:A risk of|No training row")
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_and_a_grid_search():
    x, y = drawn(300, noise=0.3)
    steps = make_pipeline(PCA(10), HCEPClassifier(PARENT))
    search = GridSearchCV(steps, {"hcepclassifier__whiten": [False, True]}, cv=3)
    search.fit(x[:60], y[:60])
    assert search.best_params_ == {"hcepclassifier__whiten": True} and search.score(x, y) > 0.5
    on_codes = make_pipeline(alone := HCEPClassifier(PARENT), LinearSVC()).fit(x, y).score(x, y)
    assert on_codes > alone.score(x, y) - 0.02  # a code holds its leaf


def test_the_codes_are_the_exact_solvers_and_the_probabilities_a_softmax_of_its_scores():
    task = Labelled.load("imagenette")
    (train, test), x = map(task.rows, ("train", "test")), task.data.features
    fitted = HCEPClassifier(task.source, whiten=False).fit(x[train], task.data.rows["label"][train])
    tree, rows = task.fit(train), unit_rows(x[test[::40]])
    wanted = pursuit.exact(rows, tree).matrix(len(tree.parent)).toarray()
    np.testing.assert_allclose(fitted.transform(x[test[::40]]), wanted, atol=1e-4)
    scores = []
    for path in tree.paths[tree.leaves([task.hierarchy.find(c) for c in fitted.classes_])]:
        q, r = np.linalg.qr(tree.atoms[path[path >= 0]].T)
        scores.append(np.square((rows @ q * np.sign(np.diag(r))).clip(0)).sum(axis=1))
    softmax = special.softmax(np.transpose(scores) / fitted._model.temperature, axis=1)
    np.testing.assert_allclose(fitted.predict_proba(rows), softmax, atol=1e-3)
    assert (fitted.classes_[softmax.argmax(axis=1)] == fitted.predict(rows)).all()


@pytest.mark.parametrize("form", ["mapping", "pairs", "items", "iterator", "table", "file"])
def test_a_hierarchy_comes_in_any_form_and_a_nodes_probability_is_its_leaves(form, tmp_path):
    table = pd.DataFrame(PARENT.items(), columns=["child", "parent"])
    table.to_csv(tmp_path / "h.csv", index=False)
    forms = {"mapping": PARENT, "pairs": list(PARENT.items()), "table": table[["parent", "child"]]}
    forms |= {"items": PARENT.items(), "iterator": iter(PARENT.items())}
    x, y = drawn(200)
    fitted = clone(HCEPClassifier(forms.get(form, tmp_path / "h.csv"))).fit(x, y)
    chances = pd.DataFrame(fitted.predict_proba(x), columns=fitted.classes_)
    sums = chances.T.groupby(PARENT).sum().T
    for i, line in fitted.explain(x).query("not far").iterrows():
        parent, leaf = line.path.split("|")
        found = np.array(line.probabilities.split("|"), float)
        assert parent == PARENT[leaf]
        assert found == pytest.approx([sums[parent][i], chances[leaf][i]], abs=1e-3)


def test_with_no_hierarchy_the_classes_hang_under_one_root():
    x, y = drawn(100)
    labels = np.array(["root", "a", "A", "7"])[LEAVES.searchsorted(y, sorter=LEAVES.argsort())]
    fitted = HCEPClassifier().fit(x, labels)
    answers = zip(fitted.predict(x), fitted.explain(x)["far"], strict=True)
    assert fitted.paths(x) == [[] if far else [label] for label, far in answers]
    assert fitted.get_feature_names_out().tolist() == fitted.classes_.tolist()


@pytest.mark.parametrize("risk", [0.05, 0.2])
def test_the_risk_is_kept_on_new_rows_in_nearly_every_fit_without_waste(risk):
    new, true = drawn(3000, seed=99)
    found = []
    for seed in range(20):
        paths = HCEPClassifier(PARENT, whiten=True, risk=risk).fit(*drawn(500, seed)).paths(new)
        wrong = [not set(path) <= {y, PARENT[y]} for path, y in zip(paths, true, strict=True)]
        found.append(np.mean(wrong))
    assert np.mean(np.array(found) <= risk) >= 0.85 and np.mean(found) > 0.4 * risk
    assert {len(path) for path in paths} >= {1, 2}, "some stop at the parent"


def test_the_risk_is_kept_when_a_patients_rows_err_together():
    """With a margin that counts rows, 6 of these 40 fits break the promise."""
    new, true = drawn(3000, seed=99)
    patients, broken = np.arange(100).repeat(8), 0
    for seed in range(40):
        x, y = drawn(100, seed)
        paths = HCEPClassifier(PARENT, risk=0.1).fit(x[patients], y[patients], patients).paths(new)
        wrong = [not set(path) <= {y, PARENT[y]} for path, y in zip(paths, true, strict=True)]
        broken += np.mean(wrong) > 0.1
        assert any(paths)
    assert broken <= 2


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("options", [{}, {"solver": "omp"}, {"solver": "beam", "beam_width": 1}])
def test_the_class_is_the_leaf_of_the_solvers_path(options, whiten):
    x, y = drawn(400)
    fitted = HCEPClassifier(PARENT, whiten=whiten, **options).fit(x, y)
    table = fitted.explain(x)
    assert table["predicted"].tolist() == fitted.predict(x).tolist()
    assert fitted.score(x, y) == (table["predicted"] == y).mean()
    table = table[~table["far"]]
    last = table["path"].str.split("|").str[-1]
    ends = last.isin(LEAVES)
    assert ends.mean() > 0.8 and (last == table["predicted"])[ends].all()


def test_a_short_paths_class_lies_below_it():
    x, y = drawn(400)
    table = HCEPClassifier(PARENT, sparsity=1).fit(x, y).explain(x).query("not far")
    assert (table["predicted"].map(PARENT) == table["path"]).all()


@pytest.mark.parametrize("options", [{"solver": "omp"}, {"solver": "beam"}, {"positive": False}])
def test_whitening_does_not_confuse_two_classes_for_a_solver_that_ignores_signs(options):
    y = np.arange(200) % 2
    x = np.eye(10)[y] + np.random.default_rng(0).normal(0, 0.1, (200, 10))
    assert HCEPClassifier(**options).fit(x[:100], y[:100]).score(x[100:], y[100:]) == 1


def test_blank_and_unknown_labels_are_no_classes():
    x, y = drawn(200)
    marked = np.r_[["?", "", " "] * 10, y[30:]]
    fitted, clean = HCEPClassifier().fit(x, marked), HCEPClassifier().fit(x[30:], y[30:])
    assert fitted.classes_.tolist() == sorted(LEAVES)
    np.testing.assert_allclose(fitted.transform(x), clean.transform(x), atol=1e-5)
    assert fitted.score(x, marked) == pytest.approx(clean.score(x[30:], y[30:]))


def test_input_features_are_checked():
    check_transformer_get_feature_names_out("HCEPClassifier", HCEPClassifier())
    check_transformer_get_feature_names_out_pandas("HCEPClassifier", HCEPClassifier())


@pytest.mark.parametrize("whiten", [False, True])
def test_features_with_a_large_offset_get_honest_probabilities(whiten):
    y = np.arange(3000) % 4
    x = 100 + 3 * np.eye(16)[y] + np.random.default_rng(0).normal(size=(3000, 16))
    fitted, new = HCEPClassifier(whiten=whiten).fit(x[:1000], y[:1000]), x[1000:]
    claimed = fitted.predict_proba(new).max(axis=1).mean()
    assert claimed == pytest.approx(fitted.score(new, y[1000:]), abs=0.04)


def test_the_probabilities_follow_the_accuracy_on_new_rows():
    (new, true), fitted = drawn(5000, seed=1), HCEPClassifier(PARENT).fit(*drawn(1000))
    claimed = fitted.predict_proba(new).max(axis=1).mean()
    assert claimed == pytest.approx(fitted.score(new, true), abs=0.1)


def test_too_few_rows_for_a_risk_give_a_warning_and_no_claim():
    x, y = drawn(58)
    with pytest.warns(UserWarning, match="takes 59 training patients, and these rows count as 58"):
        assert HCEPClassifier(risk=0.05).fit(x, y).paths(x[:2]) == [[], []]
    with warnings.catch_warnings(action="error"):
        HCEPClassifier(risk=0.05).fit(*drawn(59))


def test_copies_of_a_row_flatter_the_folds_unless_they_share_a_group():
    rng = np.random.default_rng(0)
    groups = np.arange(40).repeat(8)
    x, y = rng.normal(size=(40, 200))[groups], groups % 2
    wrong = [(HCEPClassifier().fit(x, y, g)._model.wrong >= 0).mean() for g in (None, groups)]
    assert wrong[0] < 0.05 and wrong[1] > 0.3


@pytest.mark.parametrize("whiten", [False, True])
def test_rows_of_another_kind_are_far_and_ordinary_ones_seldom(whiten):
    def rows(classes, seed):
        return np.eye(30)[classes] + np.random.default_rng(seed).normal(0, 0.1, (len(classes), 30))

    own = np.arange(2000) % 4
    fitted = HCEPClassifier(whiten=whiten).fit(rows(own, 0), own)
    assert 0.008 < fitted.explain(rows(own, 1))["far"].mean() < 0.06
    assert fitted.explain(rows(own + 4, 2))["far"].all()


@pytest.mark.parametrize("labels", [LEAVES, np.array([30, 4, -1, 100]), np.array([2.0, 0, 1, 7])])
def test_a_saved_model_is_json_and_safetensors_and_gives_the_same_answers(labels, tmp_path):
    x, y = drawn(300)
    x, y = pd.DataFrame(x).add_prefix("f"), labels[(y[:, None] == LEAVES).argmax(axis=1)]
    fitted = HCEPClassifier(dict(zip(labels, "aabb", strict=True)), whiten=True, risk=0.1).fit(x, y)
    fitted.save(tmp_path / "m")
    assert {p.name for p in tmp_path.glob("m/[!.]*")} == {"model.json", "model.safetensors"}
    assert json.loads((tmp_path / "m" / "model.json").read_text())["format_version"] == 2
    loaded = HCEPClassifier.load(tmp_path / "m")
    for method in ("predict", "predict_proba", "transform"):
        np.testing.assert_array_equal(*(getattr(m, method)(x) for m in (fitted, loaded)))
    assert loaded.paths(x) == fitted.paths(x) and loaded.predict(x).dtype.kind == y.dtype.kind
    assert clone(loaded).fit(x, y).paths(x) == fitted.paths(x)


def test_it_loads_what_the_command_fitted(tmp_path):
    explain("imagenette", None, tmp_path / "m", whiten=True, risk=0.01)
    task, loaded = Labelled.load("imagenette"), HCEPClassifier.load(tmp_path / "m")
    paths = loaded.paths(task.data.features[task.rows("test")])
    written = pd.read_csv(tmp_path / "m" / "paths.csv", keep_default_na=False)["path"]
    assert list(map("|".join, paths)) == written.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"risk": 5}, "risk is 5"),
        ({"risk": "low"}, "risk: Input should be a valid number"),
        ({"solver": "lasso"}, "'lasso'"),
        ({"hierarchy": {"cat": "animal"}}, "lacks these labels of y: 'bus'"),
        ({"hierarchy": "absent.csv"}, "absent.csv"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(HarpError, match=message):
        HCEPClassifier(**options).fit(*drawn(40))
