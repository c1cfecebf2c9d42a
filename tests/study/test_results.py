"""From runs to the manifest, its regression check, and the tables made from it."""

import csv
import html
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harp_core import metrics, stats
from harp_tools.io.files import bundled
from harp_tools.render import pages
from harp_tools.runs import scores
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import arm, published
from harp_tools.study.chapter import Study
from harp_tools.study.display import page, plots
from harp_tools.study.experiments import anchored_folds
from harp_tools.study.manifest import HEADLINE, Manifest, departures, read_manifest, select

RUNS = {0: "a", 1: "b", 2: "c"}


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr(page, "in_notebook", lambda: True)
    monkeypatch.setattr(page, "display", lambda bundle, raw: outputs.extend(bundle.values()))
    return outputs


def saved(name):
    return Path(os.environ["HARP_RESULTS"]) / "trial" / name


def manifest(metric="cfs", **methods):
    records = Manifest("trial", "open")
    for method, values in methods.items():
        runs = {seed: RUNS[seed] for seed in range(len(values))}
        records.add_seeds("t", metric, values, runs, method=method)
    return records.frame()


def test_the_summary_is_the_mean_and_deviation_over_seeds():
    frame = manifest(a=[490, 500, 510]).set_index("seed")
    assert frame["value"].to_dict() == {"0": 490, "1": 500, "2": 510, "all": 500}
    assert frame.loc["all", ["spread", "source", "direction"]].tolist() == [10, "a|b|c", "lower"]


def test_seed_sized_noise_passes():
    rng = np.random.default_rng(0)

    def draw():
        return manifest(**{f"m{n}": rng.normal(500, 5, 3) for n in range(6)})

    assert [departures(draw(), draw()) for _ in range(15)] == [(6, [])] * 15


@pytest.mark.parametrize("b", [[330, 333, 336], [270, 273, 276], [np.nan] * 3, None], ids=str)
def test_a_wrong_undefined_or_missing_figure_fails_on_either_side(b):
    right = manifest(a=[495, 500, 505], b=[297, 300, 303])
    wrong = manifest(a=[495, 500, 505], **({"b": b} if b else {}))
    for pair in ((wrong, right), (right, wrong)):
        count, (line,) = departures(*pair)
        assert count == 2 and line.startswith("t, b, cfs")


def test_an_undefined_figure_agrees_with_itself_but_not_with_a_missing_one():
    both = manifest(a=[1, 2, 3], b=[np.nan] * 3)
    assert departures(both, both) == (2, [])
    assert len(departures(manifest(a=[1, 2, 3]), both)[1]) == 1


@pytest.mark.parametrize(
    ("metric", "other", "published", "near", "far"),
    [
        ("cfs_change", [-0.018, -0.005, 0.008], [-0.079, -0.066, -0.053], -0.04, -0.1),
        ("cfs_lower", [0.3, 0.7, 0.88], [0.96, 1, 1], -0.3, -0.8),
        ("auroc_change", [-0.008, 0.002, 0.012], [-0.006, -0.004, -0.002], -0.02, -0.04),
        ("one_atom", [0.548], [0.734], -0.03, 0.548 - 0.734),
        ("probe_auroc", [0.675], [0.758], -0.04, -0.1),
    ],
)
def test_differences_and_aurocs_may_move_as_seeds_do_and_no_more(
    metric, other, published, near, far
):
    def moved(shift):
        return manifest(metric, a=other, b=np.add(published, shift))

    assert departures(moved(near), moved(0)) == (2, [])
    (line,) = departures(moved(far), moved(0))[1]
    assert line.startswith(f"t, b, {metric}")


@pytest.mark.parametrize("chapter", ["fragmentation", "transfer", "controls"])
def test_the_published_headline_cannot_lose_half_of_its_effect(chapter):
    published = read_manifest(bundled("book", "results", chapter, "manifest.csv"))
    at = select(published, dataset="OpenI", **HEADLINE).index

    def departs(change):
        fresh = published.copy()
        fresh.loc[at, "value"] = change
        return len(departures(fresh, published)[1])

    (effect,) = published["value"][at]
    assert [departs(effect * factor) for factor in (0.8, 1.25)] == [0, 0]  # as between processors
    assert [departs(effect * factor) for factor in (0.5, 1.5, 0)] == [1, 1, 1]


def test_only_a_trained_dictionary_has_a_seed_in_the_cross_validation(tiny):
    study = Study("trial", tiny)
    variants = {name: (1.0, name) for name in ("siblings", "poincare")}
    anchored_folds.detectors(study, "t", variants, [3, 4])
    anchored_folds.dictionaries(study, "t", [3, 4])
    records = study.records("t")
    assert set(records[records["seed"] == "all"]["method"]) == {"Plain", "Anchored (ours)"}
    assert records["method"].nunique() == 5


def test_check_reads_the_published_manifest_at_default_settings_only(shown, tmp_path, monkeypatch):
    def study(centre, **parameters):
        made = Study("trial", parameters)
        made.manifest.add_seeds("t", "cfs", [centre - 5, centre, centre + 5], RUNS, method="a")
        return made

    monkeypatch.setattr(published, "bundled", tmp_path.joinpath)
    monkeypatch.setenv("HARP_RESULTS", str(tmp_path / "book" / "results"))
    study(500).check("t")
    study(500).save()
    study(507).check("t")
    study(550).check("t")
    study(550, k=8).check("t")
    wanted = ["1 of 1 figures depart", "within tolerance", "1 of 1 figures depart", "Not compared"]
    assert all(words in text for words, text in zip(wanted, shown, strict=True)), shown
    with pytest.raises(ValueError, match="nothing to check"):
        study(500).check("misspelt")


def test_the_manifest_holds_what_the_dictionaries_give(tiny, data_folder):
    table = pd.read_csv(data_folder / "rows.csv", keep_default_na=False)
    table.loc[190:, "concepts"] = "?"
    table.to_csv(data_folder / "rows.csv", index=False)
    study, arms = Study("trial", tiny), [arm("plain"), arm("harp"), arm("atom-euclidean")]
    study.score("t", arms, "cfs")
    study.score("t", arms, "dw")
    study.compare("t", arms[:2], "cfs", "dw", against=arms[2])

    x = np.load(data_folder / "features.npy")[140:190]
    labels = table["concepts"][140:190].str.get_dummies().to_numpy(bool)
    cfs = {}
    for a in arms:
        dictionaries = [run.load().dictionary for run in study.lab.runs(a)]
        cfs[a.label] = np.array([metrics.cfs(d.encode(x), labels) for d in dictionaries])
        fvu = [np.square(x - d.decode(d.encode(x))).mean() / x.var(0).mean() for d in dictionaries]
        assert study.value("t", "cfs", method=a.label) == pytest.approx(cfs[a.label].mean())
        assert study.value("t", "fvu", method=a.label) == pytest.approx(np.mean(fvu), rel=1e-5)
        assert 0 < study.value("t", "dw", method=a.label) <= 1
    base = cfs.pop("Atom Euclidean")
    change = (cfs["HARP"].mean(1) / base.mean(1) - 1).mean()
    assert study.value("t", "cfs_change", method="HARP") == pytest.approx(change)
    p = [stats.holm([stats.wilcoxon(c[s], base[s]) for c in cfs.values()]) for s in range(2)]
    assert study.records("t", metric="cfs_p")["value"].tolist() == pytest.approx(np.max(p, 0))
    assert set(study.records("t", metric="cfs")["count"]) == {50}
    assert study.records("t", metric="dw_own")["method"].tolist() == ["HARP"]

    study.save()
    assert departures(study.manifest.frame(), read_manifest(saved("manifest.csv")))[1] == []


def test_a_concept_whose_codes_are_zero_is_undefined_and_left_out_of_the_mean(
    tiny, shown, monkeypatch
):
    study, arms = Study("trial", tiny), [arm("plain")]
    cohort, encode = ScoredRows.of(study.lab), metrics.Dictionary.encode
    fires = ~cohort.labels[:, [study.lab.ontology.find("mass")]].toarray()
    monkeypatch.setattr(
        metrics.Dictionary, "encode", lambda *given: encode(*given).multiply(fires).tocsr()
    )
    study.score("t", arms, "cfs")
    by_seed = [scores.fragmentation(study.lab, run, cohort) for run in study.lab.runs(arms[0])]
    for j, v in enumerate(cohort.supported(study.preset.min_support)):
        replicates = np.mean([own["cfs"][:, j] for own in by_seed], axis=0)
        study.record("each", "cfs", replicates, item=study.names[v])
    each = study.records("each", metric="cfs").set_index("item")["value"]
    assert each.index[each.isna()].tolist() == ["mass"] and study.value("t", "undefined") == 1
    assert study.value("t", "cfs") == pytest.approx(each.dropna().mean())
    study.table("each", ["cfs"], "By concept.", rows={"item": "Concept"})
    assert shown[0].count(">undefined<") == 1 and "nan" not in shown[0].split("<tbody>")[1]


def show(study, text):
    study.manifest.add("t", "source", text, method=text, dataset=text)
    study.table("t", ["source"], text, across="dataset", note=text)
    study.save()


@pytest.mark.parametrize("text", ["<b>big</b> & small", "{{ 7 * 7 }}", "size <5 mm, wide"])
def test_html_shows_users_text_as_text(shown, text):
    show(Study("trial", {}), text)
    assert shown[0].count(html.escape(text)) == 5
    figure = page.figure_html(plots.canvas()[0], caption=text, alt=text, name="f", link="f")
    assert figure.count(html.escape(text)) == 2


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("50% R&D #1 a_b $5", r"50\% R\&D \#1 a\_b \$5"),
        (r"\emph{x} ~^", r"\textbackslash{}emph\{x\} \textasciitilde{}\textasciicircum{}"),
        ("[left] <5", "{[}left] $<$5"),
    ],
)
def test_latex_shows_users_text_as_text(shown, text, wanted):
    show(Study("trial", {}), text)
    unwrapped = re.sub(r"(?<=\S)\\\\(?=\S)", " ", saved("t.tex").read_text("utf-8"))  # headers
    assert unwrapped.count(wanted) == 5


@pytest.mark.parametrize("text", ["=1+1", "@home", 'a, "b"', "NA", "007", "épanchement"])
def test_csv_keeps_users_text_and_holds_no_formula(shown, text):
    show(Study("trial", {}), text)
    with saved("t.csv").open(encoding="utf-8", newline="") as file:
        header, row = csv.reader(file)
    assert [cell.removeprefix("'") for cell in row] == [text, text]
    assert not any(cell.startswith(("=", "@")) for cell in header + row)
    assert read_manifest(saved("manifest.csv")).loc[0, ["method", "text"]].tolist() == [text, text]


def test_the_papers_values_stand_only_in_its_own_columns(shown):
    study = Study("trial", {})
    study.manifest.add_seeds("table-1", "cfs", [500.04, 501.04, 502.04], RUNS, method="HARP")
    study.table("table-1", ["cfs"], "Table 1.", note="")
    study.save()
    table = pd.read_csv(saved("table-1.csv"), index_col="Method")
    assert table.loc["HARP"].filter(like="Paper").tolist() == [22.3]
    assert table.loc["HARP"].filter(like="This run").tolist() == pytest.approx([501.04, 1])
    assert 'class="num">501.0 ± 1.0<' in shown[0] and 'class="num paper">22.3<' in shown[0]
    assert 22.3 not in read_manifest(saved("manifest.csv"))["value"].tolist()


def test_further_metrics_are_in_the_download_alone(shown):
    study = Study("trial", {})
    study.record("t", "cfs", 12.5, method="Plain")
    study.record("t", "fvu", 0.25, method="Plain")
    study.table("t", ["cfs"], "", more=["fvu"], note="")
    study.save()
    assert pd.read_csv(saved("t.csv")).iloc[0].tolist() == ["Plain", 12.5, 0.25]
    assert shown[0].count("<td") == 1 and "0.25" not in saved("t.tex").read_text("utf-8")


def test_a_share_of_concepts_with_no_effect_behind_it_may_land_anywhere():
    published, fresh = (manifest("cfs_lower", Plain=[share] * 3) for share in (0.72, 0.15))
    assert departures(fresh, published) == (1, [])


@pytest.mark.parametrize(
    ("form", "text"), [("+.2f", "+0.00"), (",.1%", "−0.1%"), (">6.2f", " −0.00"), ("z.1f", "0.0")]
)
def test_a_rounded_zero_has_no_minus_and_a_users_format_is_kept(form, text):
    assert pages.number(-0.001, form) == text
