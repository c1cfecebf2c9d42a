"""Each rule, on a planted success and on planted failures."""

import re

import numpy as np
import pandas as pd
import pytest

from harp_tools.io.files import bundled
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import claims, verdicts
from harp_tools.study.experiments.anchored import AS_OFTEN
from harp_tools.study.experiments.claims import (
    AFRESH,
    BASELINE,
    COLLAPSING,
    CURVED,
    FLAT,
    OURS,
    OURS_SHUFFLED,
    REWIRED,
    SHUFFLED,
)
from harp_tools.study.manifest import Manifest, departures

BOTH, SPREAD = ("home", "away"), np.array([-0.01, 0, 0.01])
#: A world in which every claim holds, though HARP's effect is only 4%.
FIGURES = {
    **{("cfs", m, c): v for m, v in (("HARP", 96), (BASELINE, 100)) for c in BOTH},
    **{("cfs", control, c): 98.1 for control in (SHUFFLED, REWIRED) for c in BOTH},
    **{("auroc", m, c): v + SPREAD for m, v in (("HARP", 0.791), (BASELINE, 0.8)) for c in BOTH},
    **{("cfs", "Plain", c): 120 for c in BOTH},
    **{("cfs", m + how, "home"): v for m, v in ((FLAT, 100), (CURVED, 99)) for how in ("", AFRESH)},
    ("dw", CURVED, "home"): 0.49,
    ("cfs", COLLAPSING, "home"): 97,
    ("entropy", COLLAPSING, "home"): 0.004,
    ("cfs", OURS, "home"): 50,
    ("cfs", OURS_SHUFFLED, "home"): 76,
    ("one_atom_change", OURS, "home"): 0.04,
    ("one_atom_change", OURS_SHUFFLED, "home"): 0.019,
    **{
        (p, m, "home"): 0.049 for p, m in (("cfs_p", "HARP"), ("cfs_p", OURS), ("one_atom_p", OURS))
    },
}
#: These are only quoted.
QUOTED = "cfs_unit cfs_change mse_change auroc_change entropy entropy_start one_atom"


def planted(changes, seeds=3, **settings):
    study, methods = Study("claims", settings), {method for _, method, _ in FIGURES} | {AS_OFTEN}
    metrics = [*QUOTED.split(), "target_explained", "dw"]
    quoted = {(metric, m, c): 0.5 for metric in metrics for m in methods for c in BOTH}
    for (metric, method, dataset), value in (quoted | FIGURES | changes).items():
        values, runs = np.broadcast_to(value, 3)[:seeds], dict.fromkeys(range(seeds), "")
        study.manifest.add_seeds("t", metric, values, runs, method=method, dataset=dataset)
    return claims.Evidence(study, "t", "home")


def judged(changes, external=("away",), **options):
    evidence = planted(changes, **options)
    found = [*claims.harp_claims(evidence, external), claims.curvature(evidence)]
    return {v.claim: v for v in [*found, *claims.our_claims(evidence)]}


def others(changes, **options):
    """Every answer but `holds`."""
    found = judged(changes, **options)
    assert found.pop("Post-hoc").direction.word == "untestable"
    words = {
        f"{claim} {part}": getattr(v, part).word
        for claim, v in found.items()
        for part in ("direction", "cause")
    }
    return {name: word for name, word in words.items() if word not in ("holds", "")}


def test_a_small_effect_holds_and_its_size_stands_beside_the_papers():
    assert others({}) == {}
    found = judged({})
    assert found["H1"].size == (
        "at λ_s = 0.01, CFS 4.0% below the baseline's and 20.0% below plain's; with shuffled "
        "targets, 1.9% below the baseline's; paper: 71.0% below its baseline's and 93.2% below "
        "plain's"
    )
    assert "CFS is 16.7% below plain's, and in the paper 76.5% below" in found["H1"].evidence
    assert found["Curvature"].size == (
        "at λ_s = 0.01, both fall at 3 of 3 seeds: c = 2 has CFS 1.0% below and DW@K 0.010 below "
        "those of c = 0.5; paper: CFS 72.1% below and DW@K 0.078 below"
    )
    assert [claim for claim, v in found.items() if v.cause.word] == ["H1", "H2", "A1", "A2"]


@pytest.mark.parametrize(
    ("figure", "value", "parts"),
    [
        (("cfs_p", "HARP", "home"), 0.051, ["H1 direction"]),
        (("cfs", BASELINE, "home"), 95, ["H1 direction", "H1 cause"]),
        (("cfs", "HARP", "away"), 101, ["H2 direction", "H2 cause"]),
        (("entropy", COLLAPSING, "home"), 0.006, ["H4 direction"]),
        (("cfs", COLLAPSING, "home"), 95.9, ["H4 direction"]),
        (("cfs", CURVED, "home"), 100.1, ["Curvature direction"]),
        (("dw", CURVED, "home"), 0.51, ["Curvature direction"]),
        (("cfs_p", OURS, "home"), 0.051, ["A1 direction"]),
        (("cfs", OURS_SHUFFLED, "home"), 74, ["A1 cause"]),
        (("one_atom_p", OURS, "home"), 0.051, ["A2 direction"]),
        (("one_atom_change", OURS, "home"), -0.04, ["A2 direction", "A2 cause"]),
        (("one_atom_change", OURS_SHUFFLED, "home"), 0.021, ["A2 cause"]),
    ],
)
def test_one_figure_overturns_only_its_claims(figure, value, parts):
    assert others({figure: value}) == dict.fromkeys(parts, "fails")
    one_seed = [FIGURES[figure], value, FIGURES[figure]]
    assert others({figure: one_seed}) == dict.fromkeys(parts, "mixed")


@pytest.mark.parametrize(("corpus", "claim"), [("home", "H1"), ("away", "H2")])
def test_a_cause_fails_if_both_controls_keep_half_and_is_mixed_if_one_does(corpus, claim):
    kept = [{("cfs", control, corpus): 97.9} for control in (SHUFFLED, REWIRED)]
    assert [others(one) for one in kept] == [{f"{claim} cause": "mixed"}] * 2
    assert others(kept[0] | kept[1]) == {f"{claim} cause": "fails"}
    assert not judged(kept[0])[claim].cause.fragile, "each control's answer is safe"


def test_each_size_that_depends_on_the_weight_names_the_runs():
    named = [claim for claim, v in judged({}, lambda_s=0.3).items() if "λ_s = 0.3," in v.size]
    assert named == ["H1", "H2", "H3", "H4", "Curvature", "A1"]


@pytest.mark.parametrize(("corpus", "claim"), [("home", "H1"), ("away", "H2")])
@pytest.mark.parametrize("explained", [0, -0.3])
def test_harps_cause_is_untestable_where_its_head_has_learnt_nothing(corpus, claim, explained):
    kept = {("cfs", control, corpus): 96.5 for control in (SHUFFLED, REWIRED)}
    assert others(kept | {("target_explained", "HARP", corpus): 0.01}) == {
        f"{claim} cause": "fails"
    }
    kept["target_explained", "HARP", corpus] = explained
    assert others(kept) == {f"{claim} cause": "untestable"}
    verdict = judged(kept)[claim]
    assert "target explained is 0 or below" in verdicts.frame([verdict])["evidence"][0]
    assert "with shuffled targets, 3.5% below the baseline's" in verdict.size


@pytest.mark.parametrize(("anchored", "shuffled", "told"), [(50, 74, 2), (50, 76, 0), (101, 74, 0)])
def test_a_real_effect_whose_cause_fails_says_why(anchored, shuffled, told):
    changes = {("cfs", OURS, "home"): anchored, ("cfs", OURS_SHUFFLED, "home"): shuffled}
    verdict = judged(changes)["A1"]
    table = verdicts.markdown(verdicts.Group("Here", [verdict], "there", [verdict]))
    assert table.count("**fails**: most of it survives shuffling") == told


@pytest.mark.parametrize(
    ("harp", "shuffled", "words"),
    [(80, 85, "shuffled reports too"), (80, 110, "needs the true"), (110, 130, "no drop")],
)
def test_a_chapter_credits_the_reports_only_for_a_drop_that_shuffling_loses(harp, shuffled, words):
    changes = {("cfs", "HARP", "home"): harp, ("cfs", SHUFFLED, "home"): shuffled}
    assert words in planted(changes).cause()


def test_only_a_head_that_has_learnt_nothing_excuses_the_method():
    assert "weak test" in planted({("target_explained", "HARP", "home"): 0}).head()
    assert "weak test" not in planted({}).head()


def test_curvatures_size_counts_the_seeds_that_decide_it():
    """The means fall as the claim says, but never both at one seed."""
    apart = {("cfs", CURVED, "home"): [90, 101, 101], ("dw", CURVED, "home"): [0.51, 0.4, 0.4]}
    verdict = judged(apart)["Curvature"]
    assert verdict.direction.word == "fails" and "both fall at 0 of 3 seeds" in verdict.size


def test_target_explained_near_zero_marks_the_cause():
    for seeds, wanted in (([-0.02, -0.01, 0.01], "untestable †"), ([0.02, 0.01, -0.01], "holds †")):
        assert str(judged({("target_explained", "HARP", "home"): seeds})["H1"].cause) == wanted


def test_target_explained_excuses_none_of_our_claims():
    unlearnt = {("target_explained", m, "home"): -0.3 for m in ("HARP", OURS, OURS_SHUFFLED)}
    kept = {("cfs", OURS_SHUFFLED, "home"): 50, ("one_atom_change", OURS_SHUFFLED, "home"): 0.04}
    wanted = {"H1 cause": "untestable", "A1 cause": "fails", "A2 cause": "fails"}
    assert others(unlearnt | kept) == wanted


def test_the_probes_may_lose_one_deviation_over_seeds_and_no_more():
    assert others({("auroc", "HARP", "away"): 0.78 + SPREAD}) == {"H3 direction": "fails"}
    one_seed = {("auroc", "HARP", corpus): [0.81, 0.801, 0.792] for corpus in BOTH}
    assert others(one_seed) == {"H3 direction": "mixed"}


def test_what_no_method_could_pass_is_untestable_with_its_reason():
    assert others({}, external=()) == {"H2 direction": "untestable"}
    assert others({}, seeds=1) == {"H3 direction": "untestable"}
    few = {(p, m, "home"): np.nan for p, m, _ in FIGURES if p.endswith("_p")}
    assert others(few) == {f"{claim} direction": "untestable" for claim in ("H1", "A1", "A2")}
    assert all("six" in judged(few)[claim].evidence for claim in ("H1", "A1", "A2"))


@pytest.mark.parametrize(
    ("margins", "wanted"),
    [
        ([4, 5, 6], "holds"),
        ([1, 2, 3], "holds †"),
        ([-1, 2, 3], "mixed †"),
        ([-1, -2, -3], "fails †"),
        ([-4, -5, -6], "fails"),
        ([100], "holds †"),
    ],
)
def test_an_answer_near_its_threshold_is_marked(margins, wanted):
    assert str(verdicts.answer([np.array(margins, float)])) == wanted


def test_one_safe_failure_settles_a_test_whose_other_margin_is_near():
    assert str(verdicts.answer([np.array([-1.0, 0, 1]), np.array([-4.0, -5, -6])])) == "fails"


@pytest.mark.parametrize(
    ("fresh", "departs"), [("holds", 0), ("fails", 1), ("mixed", 1), ("mixed †", 0)]
)
def test_the_regression_check_compares_the_answers_that_are_not_marked(fresh, departs):
    def manifest(word):
        records = Manifest("claims", "open")
        records.add("t", "direction", word, method="H1")
        return records.frame()

    assert len(departures(manifest(fresh), manifest("holds"))[1]) == departs


def test_the_file_has_single_words_and_the_mark_in_its_evidence():
    found = judged({("cfs_p", "HARP", "home"): [0.001, 0.01, 0.04]})
    line = verdicts.frame(list(found.values())).iloc[0]
    assert line.index.tolist() == ["paper", "claim", "direction", "size", "cause", "evidence"]
    assert (line["direction"], line["cause"]) == ("holds", "holds")
    assert line["evidence"].endswith("† Rounding could change the direction.")


def test_the_chapter_opens_with_the_published_verdicts():
    folder = bundled("book", "results", "claims")
    table = (folder / "verdicts.md").read_text("utf-8")
    links = re.findall(r"\]\((\w+)\.ipynb#(.*?)\)", table)
    for chapter, name in links:
        assert bundled("book", "results", chapter, f"{name}.csv").is_file()
    rows = [row.split(" | ") for row in table.splitlines() if re.match(r"\| \w+: ", row)]
    shown = [(row[0].split()[1], row[1].strip("*† "), row[2].replace("\\", "")) for row in rows]
    lines = pd.read_csv(folder / "verdicts.csv").itertuples()
    assert len(links) == len(rows)
    assert sorted(shown) == sorted((f"{v.paper}:", v.direction, v.size) for v in lines)


def test_the_readmes_findings_are_the_front_pages():
    section = bundled("README.md").read_text("utf-8").split("\n## ")[1]
    findings = section.split("\n- ")[1:]
    assert 3 <= len(findings) <= 5
    for finding in findings:
        words, picture = re.fullmatch(r'(.*)<br><img src="(.*?)".*', finding, re.S).groups()
        published = bundled(picture).with_suffix(".md").read_text("utf-8")
        ours, theirs = (set(re.findall(r"\d+%?", text)) for text in (words, published))
        assert len(ours) > 1 and ours <= theirs


@pytest.mark.parametrize(
    ("met", "word"),
    [([True, True], "Yes"), ([True, False], "Not in every run"), ([False, False], "No")],
)
def test_a_chapters_yes_needs_every_run(met, word):
    assert verdicts.whether(met) == word
