"""Each rule, on figures written into a manifest on either side of its thresholds."""

from types import SimpleNamespace

import numpy as np
import pytest

from harp_tools.study.chapter import Study
from harp_tools.study.experiments import claims as verdicts
from harp_tools.study.experiments import posthoc

BASE, SHUFFLED = verdicts.BASELINE, verdicts.SHUFFLED
#: A world in which every claim holds, by a little.
FIGURES = {
    ("cfs", "HARP", "home"): 89,
    ("cfs", BASE, "home"): 100,
    ("cfs", "HARP", "away"): 89,
    ("cfs", BASE, "away"): 100,
    ("cfs", SHUFFLED, "home"): 100,
    ("cfs", "Atom Poincaré", "home"): 99,
    ("cfs_p", "HARP", "home"): 0.049,
    ("entropy", "Atom Poincaré", "home"): 0.09,
    ("mse", "HARP", "home"): 1.049,
    ("mse", BASE, "home"): 1,
    **{("auroc", "HARP", corpus): 0.781 for corpus in ("home", "away")},
    **{("auroc", BASE, corpus): 0.8 for corpus in ("home", "away")},
    **{(metric, "HARP", "home"): 0.5 for metric in ("post_dw", "post_sr")},
    **{(m, c, "home"): 0.49 for m in ("post_dw", "post_sr") for c in posthoc.POST_HOC},
}


@pytest.fixture
def judge(tmp_path, monkeypatch):
    monkeypatch.setenv("HARP_RESULTS", str(tmp_path))

    def run(changes, external="away"):
        study = Study("claims", {"data": "home", "external": external})
        study.lab.corpus = lambda name: SimpleNamespace(title=name)
        for (metric, method, dataset), value in (FIGURES | changes).items():
            values, runs = np.broadcast_to(value, 3), dict(enumerate("abc"))
            study.manifest.add_seeds("t", metric, values, runs, method=method, dataset=dataset)
        found = {c.name: verdicts.verdict(c.holds) for c in verdicts.harp_claims(study, "t")}
        return {name: word for name, word in found.items() if word != "supported"}

    return run


def test_all_hold_just_inside_the_thresholds(judge):
    assert judge({}) == {}


@pytest.mark.parametrize(
    ("figure", "value", "claims"),
    [
        (("cfs", BASE, "home"), 98, ["H1"]),
        (("cfs_p", "HARP", "home"), 0.051, ["H1"]),
        (("mse", "HARP", "home"), 1.051, ["H1"]),
        (("auroc", "HARP", "home"), 0.779, ["H1", "H3"]),
        (("cfs", "HARP", "away"), 91, ["H2"]),
        (("auroc", "HARP", "away"), 0.779, ["H3"]),
        (("entropy", "Atom Poincaré", "home"), 0.11, ["H4"]),
        (("cfs", "Atom Poincaré", "home"), 97, ["H4"]),
        (("post_dw", posthoc.POST_HOC[0], "home"), 0.5, ["Post-hoc"]),
        (("post_sr", posthoc.POST_HOC[-1], "home"), 0.51, ["Post-hoc"]),
        (("cfs", SHUFFLED, "home"), 98, ["Cause (ours)"]),
    ],
)
def test_one_figure_overturns_only_its_claims(judge, figure, value, claims):
    assert judge({figure: value}) == dict.fromkeys(claims, "not supported")
    one_seed = [FIGURES[figure], value, FIGURES[figure]]
    assert judge({figure: one_seed}) == dict.fromkeys(claims, "inconclusive")


def test_what_cannot_be_tested_is_inconclusive(judge):
    assert judge({}, external="") == {"H2": "inconclusive"}
    assert judge({("cfs_p", "HARP", "home"): np.nan}) == {"H1": "inconclusive"}
