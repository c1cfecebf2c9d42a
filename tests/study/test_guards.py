"""The regression check, on the published manifest with each verdict's effect taken out."""

import pandas as pd
import pytest

from harp_tools.io.files import bundled
from harp_tools.study.experiments.anchored import AS_OFTEN
from harp_tools.study.experiments.claims import (
    BASELINE,
    COLLAPSING,
    CURVED,
    FLAT,
    OURS,
    OURS_SHUFFLED,
)
from harp_tools.study.experiments.claims_hcep import TABLES
from harp_tools.study.experiments.classifier import WHITE
from harp_tools.study.experiments.recovery import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import BEAM, EXACT, METRICS, POSITIVE
from harp_tools.study.manifest import KEY, departures, read_manifest, select

FOLDER = bundled("book", "results", "claims")
PUBLISHED = select(read_manifest(FOLDER / "manifest.csv"))
#: As the chapter's two checks group them. The verdicts' words are in other tables.
CHECKED = (["evidence", "siglip-evidence", "against-harp"], list(TABLES))
DECIDING = ["Imagenette, SigLIP", "CIFAR-100, SigLIP"]
#: Effects that rounding between processors could hide. book/checks.md names them.
UNGUARDED = ["H3", "Curvature"]


def replaced(metrics, table, method, dataset, **source):
    """The manifest, with a method's figures set to those of another `method` or `table`.

    A change that the source lacks is 0, as the source is then what it was measured from.
    """
    own = select(PUBLISHED, table=table, method=method, dataset=dataset, metric=metrics)
    wanted = own.assign(**{name.removeprefix("as_"): value for name, value in source.items()})
    values = wanted[KEY].merge(PUBLISHED, "left")["value"].set_axis(own.index)
    values = values.mask(values.isna() & own["metric"].str.endswith("_change"), 0)
    assert len(values) and values.notna().all()
    return PUBLISHED.assign(value=values.combine_first(PUBLISHED["value"]))


def fixed(value, **where):
    own = select(PUBLISHED, **where)
    return PUBLISHED.assign(value=PUBLISHED["value"].mask(PUBLISHED.index.isin(own.index), value))


def uncut():
    """Every path keeps all its nodes, and so is at risk unless it is wholly right."""
    where = {"table": "risk", "method": WHITE, "dataset": DECIDING}
    risk, right = (
        select(PUBLISHED, **where, metric=metric) for metric in ("risk", "path_accuracy")
    )
    values = (1 - right["value"]).set_axis(risk.index)
    return PUBLISHED.assign(value=values.combine_first(PUBLISHED["value"]))


def as_rival(metrics, table, method, rival):
    return replaced(metrics, table, method, DECIDING, as_method=rival)


CFS, ATOM = ["cfs", "cfs_change"], ["one_atom", "one_atom_change"]
AUROC, SCORES = ["auroc", "auroc_change"], list(METRICS)
#: By claim. A name after a colon is a second way to lose the same claim.
WITHOUT_EFFECT = {
    "H1": lambda: replaced(CFS, "evidence", "HARP", "OpenI", as_method=BASELINE),
    "H2": lambda: replaced(CFS, "evidence", "HARP", "NIH", as_method=BASELINE),
    "H3": lambda: replaced(AUROC, "evidence", "HARP", ["OpenI", "NIH"], as_method=BASELINE),
    "H3: at chance": lambda: fixed(0.5, table="evidence", method="HARP", metric="auroc"),
    "H4": lambda: replaced(CFS, CHECKED[0], COLLAPSING, "OpenI", as_method="HARP"),
    "Curvature": lambda: replaced([*CFS, "dw"], CHECKED[0], CURVED, "OpenI", as_method=FLAT),
    "Curvature: compacted": lambda: fixed(-0.1, method=CURVED, metric="cfs_change"),
    "A1": lambda: replaced(CFS, "evidence", OURS, "OpenI", as_method=BASELINE),
    "A2": lambda: replaced(ATOM, "evidence", OURS, "OpenI", as_method=AS_OFTEN),
    "A2: cause": lambda: replaced(ATOM, "evidence", OURS_SHUFFLED, "OpenI", as_method=OURS),
    "Clustering": lambda: as_rival("nested", "conditions", REAL, SHUFFLED),
    "Clustering: cause": lambda: as_rival("nested", "conditions", SHUFFLED, REAL),
    "Orthogonality": lambda: as_rival("cosine", "conditions", REAL, SHUFFLED),
    "Proposition": lambda: as_rival("wrong", "proposition", BEAM, "OMP"),
    "Proposition, positive steps": lambda: as_rival(
        "wrong", "proposition", POSITIVE, "OMP, positive steps"
    ),
    "Trade-off": lambda: as_rival(SCORES, "trade-off", BEAM, "OMP"),
    "Trade-off, positive steps": lambda: as_rival(SCORES, "trade-off", POSITIVE, "OMP"),
    "Few-shot": lambda: as_rival(SCORES, "few-shot", BEAM, "OMP"),
    "Few-shot, positive steps": lambda: as_rival(SCORES, "few-shot", POSITIVE, "OMP"),
    "Exact": lambda: as_rival(SCORES, "trade-off", EXACT, "OMP"),
    "Whitening": lambda: replaced(
        "path_accuracy", "whitened", EXACT, DECIDING, as_table="trade-off"
    ),
    "Risk": uncut,
}


def departing(fresh):
    lines = []
    for tables in CHECKED:
        lines += departures(*(f[f["table"].isin(tables)] for f in (fresh, PUBLISHED)))[1]
    return lines


def test_every_verdict_that_can_be_tested_has_its_effect_removed():
    verdicts = pd.read_csv(FOLDER / "verdicts.csv").query("direction != 'untestable'")
    claims = {claim.partition(":")[0] for claim in verdicts["claim"]}
    assert claims == {name for name in WITHOUT_EFFECT if ":" not in name}
    assert departing(PUBLISHED) == []


@pytest.mark.parametrize("name", WITHOUT_EFFECT)
def test_a_figure_departs_once_the_effect_is_gone(name):
    fresh = WITHOUT_EFFECT[name]()
    assert not fresh["value"].equals(PUBLISHED["value"])
    assert bool(departing(fresh)) == (name not in UNGUARDED)
