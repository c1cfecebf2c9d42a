"""`harp explain`, on each awkward hierarchy that the book lists and on the bundled sets."""

import json

import numpy as np
import pandas as pd
import pytest

from harp_core import HarpError, pursuit
from harp_tools.explain import explain
from harp_tools.explain.labelled import Labelled

PLAIN, PATHS = "A>r B>r a>A b>A c>B d>B", "A|a A|b B|c B|d"
BEAM = {"solver": "beam", "positive": False}


@pytest.fixture(params=[{}, {"positive": False}, BEAM], ids=str)
def run(request, tmp_path):
    """Explains four test rows of each one-letter label, with edges written `child>parent`."""

    def run(edges=PLAIN, labels="abcd", edit=lambda x, rows: None, **options):
        rng, notes = np.random.default_rng(0), []
        rows = pd.DataFrame({"label": np.repeat(list(labels), 8)})
        rows["id"] = "i" + rows.index.astype(str)
        rows["split"] = ["train", "test"] * 4 * len(labels)
        x = np.eye(len(labels), 12).repeat(8, axis=0) + rng.normal(0, 0.02, (len(rows), 12))
        edit(x, rows)
        np.save(tmp_path / "features.npy", x)
        rows.to_csv(tmp_path / "rows.csv", index=False)
        lines = ["child,parent", *edges.replace(">", ",").split()]
        (tmp_path / "h.csv").write_text("\n".join(lines))
        out, options = tmp_path / "out", request.param | {"overwrite": True} | options
        summary = explain(tmp_path, tmp_path / "h.csv", out, progress=notes.append, **options)
        saved = json.loads((out / "summary.json").read_text(), parse_constant=pytest.fail)
        assert summary.items() <= saved.items()
        table = pd.read_csv(out / "details.csv", dtype=str, keep_default_na=False)
        assert not table["coefficients"].str.contains("nan|inf").any()
        assert table["id"].tolist() == rows["id"][rows["split"] == "test"].tolist()
        table.index = rows.set_index("id")["label"][table["id"]]
        return table, summary, " ".join(notes)

    return run


@pytest.mark.parametrize(
    ("edges", "labels", "paths", "note"),
    [
        pytest.param(PLAIN, "abcd", PATHS, "", id="two only children"),
        pytest.param("a>A b>A c>B d>B e>", "abcde", f"{PATHS} e", "", id="several roots"),
        pytest.param(PLAIN, "abAcd", "A|a A|b A B|c B|d", "", id="inner label"),
        pytest.param(f"a>r {PLAIN}", "abcd", PATHS, "1 nodes have several", id="deepest"),
        pytest.param(f"b>B {PLAIN}", "abcd", "A|a B|b B|c B|d", "1 nodes have several", id="first"),
        pytest.param(f"{PLAIN} E>r e>E", "abcd", PATHS, "1 leaves have no", id="unused"),
    ],
)
def test_paths(run, edges, labels, paths, note):
    table, summary, notes = run(edges, labels)
    assert table["path"].tolist() == np.repeat(paths.split(), 4).tolist()
    assert summary["accuracy"] == summary["support_precision"] == summary["support_recall"] == 1
    assert note in notes
    run(edges, labels, solver="omp")


def test_an_only_child_stays_with_a_coefficient_of_zero(run):
    table = run(labels="abc")[0].loc["c"]
    assert set(table["path"]) == {"B|c"}
    assert table["coefficients"].str.endswith("|0").all()


@pytest.mark.parametrize("edges", [PLAIN, f"{PLAIN} c>A".replace("c>B ", "")])
def test_siblings_with_the_same_mean(run, edges):
    def twins(x, rows):
        x[8:16] = x[:8]

    assert set(run(edges, edit=twins)[0].loc[["a", "b"], "path"]) == {"A|a"}


def test_rows_of_zeros(run):
    table = run(edit=lambda x, rows: x[1].fill(0))[0]
    assert table["path"].iloc[0] == "" and table["far"].iloc[0] == "True"
    assert set(run(edit=lambda x, rows: x.fill(0))[0]["coefficients"]) == {"0|0"}
    run(edit=lambda x, rows: x.fill(0), solver="omp")


def test_test_rows_need_no_label_or_trained_class(run):
    def unlabelled(x, rows):
        rows.loc[rows["split"] == "test", "label"] = ""

    def untrained(x, rows):
        rows.loc[rows["label"] == "d", "split"] = "test"

    assert "accuracy" not in run(edit=unlabelled)[1]
    _, summary, notes = run(edit=untrained)
    assert summary["accuracy"] == 1 and "1 test classes have no training row" in notes


def test_sparsity(run):
    table, summary, _ = run(sparsity=1)
    assert set(table["path"]) == {"A", "B"} and summary["support_recall"] == 0.5


@pytest.mark.parametrize("run", [BEAM], indirect=True)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edges": f"{PLAIN} A>a"}, "cycle: (A → a → A|a → A → a)"),
        ({"labels": "abz"}, "lacks these labels.*'z'"),
        ({"labels": "a"}, "two classes"),
        ({"edges": f"{PLAIN} x|y>r"}, r"'x\|y'"),
        ({"edit": lambda x, rows: x[4].fill(np.nan)}, "'i4'"),
        ({"edit": lambda x, rows: x[5].fill(np.inf)}, "'i5'"),
        ({"sparsity": 0}, "sparsity is 0"),
        ({"beam_width": 0}, "width is 0"),
        ({"solver": "lasso"}, "'lasso'"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_refusals_name_the_cause(run, options, message, tmp_path):
    with pytest.raises(HarpError, match=message):
        run(**options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["imagenette", "cifar100", "tinyimagenet"])
def test_exact_is_at_least_as_precise_as_a_wide_beam(name):
    task = Labelled.load(name)
    tree, test = task.fit(task.rows("train")), task.rows("test")
    x, true = task.x(test), task.true_paths(tree, test)
    exact, beam = (
        pursuit.support_scores(code.atoms, true)[0].mean()
        for code in (pursuit.exact(x, tree), pursuit.beam(x, tree, beam_width=16))
    )
    assert exact >= beam > 0.75


def test_data_without_a_hierarchy_asks_for_one(tmp_path):
    with pytest.raises(HarpError, match=r"kermany has no hierarchy\.csv.*--hierarchy"):
        explain("kermany", None, tmp_path / "out")
