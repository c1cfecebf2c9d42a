"""The rules for HARP's claims and for ours, on the figures that a chapter has recorded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harp_tools.study import Study
from harp_tools.study.display.prose import gap, relative, signed
from harp_tools.study.experiments import verdicts
from harp_tools.study.experiments.anchored import AS_OFTEN
from harp_tools.study.experiments.verdicts import UNTESTABLE, Answer, Verdict, answer

BASELINE, COLLAPSING, OURS = "Atom Euclidean", "Atom Poincaré", "Anchored (ours)"
SHUFFLED, REWIRED = "HARP, shuffled targets", "HARP, rewired targets"
OURS_SHUFFLED = f"{OURS}, shuffled targets"
CONTROLS = {"shuffled targets": SHUFFLED, "a rewired ontology": REWIRED}
#: The two ends of the paper's sweep, and the suffix of a run that embeds the ontology afresh.
FLAT, CURVED, AFRESH = "HARP, c = 0.5", "HARP, c = 2", ", re-embedded"
#: What the paper prints as 0.00.
COLLAPSED = 0.005
FEW = "With fewer than six supported concepts, no method could pass the paper's test."


@dataclass(frozen=True)
class Evidence:
    """One corpus's records in a table."""

    study: Study
    table: str
    dataset: str

    @property
    def weight(self) -> str:
        return f"at λ_s = {self.study.preset.lambda_s:g}"

    def seeds(self, metric: str, method: str = "HARP") -> np.ndarray:
        return self.study.by_seed(self.table, metric, **self._where(method))

    def text(self, metric: str, method: str = "HARP") -> str:
        return self.study.text(self.table, metric, **self._where(method))

    def interval(self, metric: str, method: str = "HARP") -> str:
        return self.study.interval(self.table, metric, **self._where(method))

    def drop(self, method: str = "HARP", than: str = BASELINE) -> np.ndarray:
        """(S,) the share by which a method's CFS is lower."""
        return 1 - self.seeds("cfs", method) / self.seeds("cfs", than)

    def told(self, method: str = "HARP", than: str = BASELINE) -> str:
        """A method's CFS against another's, as in "3.1% below"."""
        return relative(self.seeds("cfs", method), self.seeds("cfs", than))

    def cause(self) -> str:
        """What the drop with shuffled reports says of that with true ones."""
        if (drop := self.drop().mean()) <= 0:
            return "There is no drop to explain"
        if verdicts.survives(drop, self.drop(SHUFFLED).mean()):
            return "Most of the drop comes with shuffled reports too"
        return "Most of the drop needs the true reports"

    def head(self) -> str:
        """Target explained, in words."""
        head = "HARP's head, the layer that predicts a report from an image's atoms,"
        if self.seeds("target_explained").mean() > 0:
            return f"{head} does better than a constant guess on new patients"
        return (
            f"{head} does no better than a constant guess on new patients, so the reports can add "
            "little here, and this is a weak test of them"
        )

    def paper(self, table: str) -> Any:
        """The paper's figures, by metric, corpus and method."""
        return self.study.paper(table).set_index(["metric", "dataset", "method"])["value"]

    def _where(self, method: str) -> dict[str, str]:
        return {"method": method, "dataset": self.dataset, "item": ""}


def _harps_cause(explained: np.ndarray, tests: Sequence[verdicts.Test]) -> Answer:
    """Where (S,) target explained is 0 or below, real targets are no better than shuffled ones."""
    cause = UNTESTABLE if explained.mean() <= 0 else answer(*tests)
    return cause._replace(fragile=cause.fragile or answer([explained]).fragile)


def lowers(e: Evidence, method: str, than: str, controls: Sequence[str]) -> tuple[Answer, Answer]:
    """The direction and the cause of a lower CFS. `cfs_p` must be that against `than`."""
    drop = e.drop(method, than)
    direction = answer([drop, verdicts.significant(e.seeds("cfs_p", method))])
    if direction == UNTESTABLE:
        return direction, Answer()
    tests = [verdicts.vanishes(drop, e.drop(control, than)) for control in controls]
    if method == "HARP":  # no other method has this excuse
        return direction, _harps_cause(e.seeds("target_explained"), tests)
    return direction, answer(*tests)


def _fragmentation(e: Evidence, claim: Verdict, method: str, controls: Mapping) -> Verdict:
    direction, cause = lowers(e, method, BASELINE, list(controls.values()))
    name, shuffled = next(iter(controls.items()))
    size = (
        f"{e.weight}, CFS {e.told(method)} the baseline's and {e.told(method, 'Plain')} plain's; "
        f"with {name}, {e.told(shuffled)} the baseline's"
    )
    if direction == UNTESTABLE:
        return claim._replace(size=size, evidence=FEW)
    kept = ", and ".join(f"{e.told(c)} it with {name}" for name, c in controls.items())
    evidence = (
        f"Against the baseline, the change has the interval {e.interval('cfs_change', method)}, "
        f"Holm p is at most {e.text('cfs_p', method)}, and MSE changes by "
        f"{e.text('mse_change', method)}. CFS is {kept}."
    )
    return claim._replace(direction=direction, size=size, cause=cause, evidence=evidence)


def fragmentation(e: Evidence) -> Verdict:
    claim = Verdict("HARP", "H1", "Findings use fewer atoms than with the baseline")
    claim = _fragmentation(e, claim, "HARP", CONTROLS)
    paper = e.paper("table-1")["cfs", "MIMIC-CXR"]
    return claim._replace(
        size=f"{claim.size}; paper: {relative(paper['HARP'], paper[BASELINE])} its baseline's and "
        f"{relative(paper['HARP'], paper['Plain'])} plain's",
        evidence=f"{claim.evidence} The baseline's CFS is {e.told(BASELINE, 'Plain')} plain's, and "
        f"in the paper {relative(paper[BASELINE], paper['Plain'])} it. Target explained is "
        f"{e.text('target_explained')}.",
    )


def transfer(e: Evidence, external: Sequence[str]) -> Verdict:
    claim = Verdict("HARP", "H2", "Findings use fewer atoms on other corpora too")
    if not (away := [replace(e, dataset=title) for title in external]):
        return claim._replace(evidence="There is no external corpus with these features.")
    drops = [corpus.drop() for corpus in away]
    kept = ([corpus.drop(control) for corpus in away] for control in CONTROLS.values())
    tests = [verdicts.vanishes(np.mean(drops, axis=0), np.mean(k, axis=0)) for k in kept]
    paper = 1 - 1 / e.paper("table-2-reduction").drop("MIMIC-CXR", level="dataset")
    real, shuffled = (
        ", ".join(f"{corpus.told(method)} the baseline's on {corpus.dataset}" for corpus in away)
        for method in ("HARP", SHUFFLED)
    )
    return claim._replace(
        direction=answer(drops),
        size=f"{e.weight}, CFS {real}; with shuffled targets, {shuffled}; "
        f"paper: {paper.min():.0%} to {paper.max():.0%} below its baseline's",
        cause=_harps_cause(np.mean([c.seeds("target_explained") for c in away], axis=0), tests),
        evidence=" ".join(
            f"On {corpus.dataset} the change has the interval {corpus.interval('cfs_change')}, and "
            f"CFS is {corpus.told(than='Plain')} plain's. With a rewired ontology it is "
            f"{corpus.told(REWIRED)} the baseline's. Target explained is "
            f"{corpus.text('target_explained')}."
            for corpus in away
        ),
    )


def signal(e: Evidence, corpora: Sequence[str]) -> Verdict:
    claim = Verdict("HARP", "H3", "Codes predict labels about as well as the baseline's")
    probed = [replace(e, dataset=title) for title in corpora]
    aurocs = np.array([[c.seeds("auroc", m) for c in probed] for m in ("HARP", BASELINE)])
    paper = e.paper("table-3")["auroc"].unstack()
    theirs = paper["HARP"] - paper[BASELINE]
    sizes = ", ".join(f"{gap(a, b)} on {n}" for a, b, n in zip(*aurocs, corpora, strict=True))
    claim = claim._replace(
        size=f"{e.weight}, AUROC against the baseline's: {sizes}; "
        f"paper: {signed(theirs.min())} to {signed(theirs.max())}"
    )
    if aurocs.shape[-1] < 2:
        return claim._replace(evidence="The paper's test needs a spread, and so two seeds.")
    allowed = aurocs.std(axis=-1, ddof=1).max(axis=0).mean()
    spans = ", and ".join(f"{c.interval('auroc_change')} on {c.dataset}" for c in probed)
    return claim._replace(
        direction=answer([(aurocs[0] - aurocs[1]).mean(axis=0) + allowed + 1e-12]),
        evidence=f"A loss of {allowed:.3f} is allowed. The change has the interval {spans}.",
    )


def collapse(e: Evidence) -> Verdict:
    paper = e.paper("table-5-atoms")["cfs", "MIMIC-CXR"]
    return Verdict(
        "HARP",
        "H4",
        "Atoms aligned in the ball collapse onto one concept, with a CFS above HARP's",
        answer([COLLAPSED - e.seeds("entropy", COLLAPSING), -e.drop(COLLAPSING, "HARP")]),
        f"{e.weight}, H(φ) {e.text('entropy', COLLAPSING)} (untrained, "
        f"{e.text('entropy_start', COLLAPSING)}), CFS {e.told(COLLAPSING, 'HARP')} HARP's; "
        f"paper: 0.00, {relative(paper[COLLAPSING], paper['HARP'])} HARP's",
        evidence=f"The Euclidean baseline ends at H(φ) {e.text('entropy', BASELINE)}, and the "
        f"variant's CFS is {e.told(COLLAPSING)} the baseline's.",
    )


def curvature(e: Evidence) -> Verdict:
    """The paper compares the ends of its sweep, with its embedding frozen, and makes no test."""

    def told(figure: Callable, how: str = "") -> str:
        cfs, dw = ([figure(m, end + how) for end in (CURVED, FLAT)] for m in ("cfs", "dw"))
        return f"CFS {relative(*cfs)} and DW@K {gap(*dw)}"

    paper = {"cfs": e.paper("table-5"), "dw": e.paper("table-5-retrieval")}
    falls = [e.drop(CURVED, FLAT), e.seeds("dw", FLAT) - e.seeds("dw", CURVED)]
    both = np.min(falls, axis=0) > 0
    return Verdict(
        "HARP",
        "Curvature",
        "More curvature lowers both CFS and retrieval (DW@K)",
        answer(falls),
        f"{e.weight}, both fall at {both.sum()} of {len(both)} seeds: c = 2 has {told(e.seeds)} "
        f"those of c = 0.5; paper: {told(lambda m, end: paper[m][m, 'MIMIC-CXR', end])}",
        evidence="The paper does not say how frozen points change curvature. We rescale them, so a "
        "higher c aligns less. Embedded afresh, at one seed, c = 2 has "
        f"{told(e.seeds, AFRESH)} those of c = 0.5.",
    )


def harp_claims(e: Evidence, external: Sequence[str] = ()) -> list[Verdict]:
    """HARP's five claims. `external` holds the titles of the other corpora that count."""
    afterwards = Verdict("HARP", "Post-hoc", "Labelling atoms afterwards is not enough")._replace(
        size="The paper does not define its measures",
        evidence="Its Table 6 defines neither its three scores nor its five controls.",
    )
    corpora = [e.dataset, *external]
    return [fragmentation(e), transfer(e, external), signal(e, corpora), collapse(e), afterwards]


def our_claims(e: Evidence) -> list[Verdict]:
    """The anchored dictionary's two claims, by the same rules."""
    compact = Verdict("Ours", "A1", "Anchoring gives a lower CFS than the baseline")
    telling = Verdict("Ours", "A2", "One anchored atom beats one plain atom", evidence=FEW)
    gain, kept = (e.seeds("one_atom_change", method) for method in (OURS, OURS_SHUFFLED))
    telling = telling._replace(
        direction=answer([gain, verdicts.significant(e.seeds("one_atom_p", OURS))]),
        size=f"AUROC {e.text('one_atom', OURS)} over all concepts, against "
        f"{e.text('one_atom', AS_OFTEN)} for plain atoms that fire as often; with shuffled "
        f"labels, {e.text('one_atom', OURS_SHUFFLED)}",
    )
    if telling.direction != UNTESTABLE:
        telling = telling._replace(
            cause=answer(verdicts.vanishes(gain, kept)),
            evidence=f"The gain has the interval {e.interval('one_atom_change', OURS)}, and Holm p "
            f"is at most {e.text('one_atom_p', OURS)}.",
        )
    compact = _fragmentation(e, compact, OURS, {"shuffled labels": OURS_SHUFFLED})
    unit = relative(*(e.seeds("cfs_unit", method) for method in (OURS, BASELINE)))
    size = f"{compact.size}; with atoms of unit norm, {unit} the baseline's"
    return [compact._replace(size=size), telling]
