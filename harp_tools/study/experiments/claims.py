"""Turns the manifest's figures into a verdict on each claim, by fixed rules."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from harp_tools.study.chapter import Study
from harp_tools.study.display.prose import gap, relative
from harp_tools.study.experiments import posthoc

__all__: list[str] = []

CFS_MARGIN, MSE_MARGIN, AUROC_MARGIN, ALPHA, COLLAPSED = 0.10, 0.05, 0.02, 0.05, 0.1
BASELINE = "Atom Euclidean"
SHUFFLED = "HARP, shuffled targets"


class Claim(NamedTuple):
    name: str
    statement: str
    condition: str
    holds: Sequence[bool]
    """For each seed, or each set of photographs; empty where this data cannot test the claim."""
    evidence: str


def verdict(holds: Sequence[bool], yes: str = "supported", no: str = "not supported") -> str:
    if len(holds) and all(holds):
        return yes
    return no if len(holds) and not any(holds) else "inconclusive"


def enter(study: Study, table: str, claims: Sequence[Claim], unit: str = "seeds") -> None:
    for claim in claims:
        add, fields = study.manifest.add, {"method": claim.name, "item": claim.statement}
        met = f"{sum(claim.holds)} of {len(claim.holds)} {unit}" if len(claim.holds) else "untested"
        texts = {"verdict": verdict(claim.holds), "seeds_met": met}
        for metric, text in (
            texts | {"evidence": claim.evidence, "condition": claim.condition}
        ).items():
            add(table, metric, text, **fields)


def harp_claims(study: Study, table: str) -> list[Claim]:
    """From the figures that the chapter has recorded in `table`."""
    home = study.lab.data.title
    external = [study.lab.corpus(name).title for name in study.preset.external]

    def get(metric: str, method: str, dataset: str = home) -> np.ndarray:
        return study.by_seed(table, metric, method=method, dataset=dataset)

    def lower(than: str, dataset: str = home) -> Any:
        return get("cfs", "HARP", dataset) <= (1 - CFS_MARGIN) * get("cfs", than, dataset)

    def keeps_signal(dataset: str) -> Any:
        return get("auroc", "HARP", dataset) >= get("auroc", BASELINE, dataset) - AUROC_MARGIN

    def told(words: Any, metric: str, than: str, dataset: str = home, method: str = "HARP") -> str:
        return str(words(get(metric, method, dataset), get(metric, than, dataset)))

    p, entropy = get("cfs_p", "HARP"), get("entropy", "Atom Poincaré")
    cheap = get("mse", "HARP") <= (1 + MSE_MARGIN) * get("mse", BASELINE)
    worse = get("cfs", "Atom Poincaré") >= (1 + CFS_MARGIN) * get("cfs", "HARP")
    rivals = {m: {c: get(m, c) for c in posthoc.POST_HOC} for m in ("post_dw", "post_sr")}
    ahead = [get(m, "HARP") > rival for m in rivals for rival in rivals[m].values()]
    best = {m: max(rivals[m], key=lambda control: rivals[m][control].mean()) for m in rivals}
    return [
        Claim(
            "H1",
            "HARP reduces fragmentation",
            f"HARP's CFS is at least {CFS_MARGIN:.0%} below the atom-Euclidean baseline's, with "
            f"Holm p < {ALPHA}, MSE at most {MSE_MARGIN:.0%} higher, and macro-AUROC at most "
            f"{AUROC_MARGIN} lower.",
            [] if np.isnan(p).any() else lower(BASELINE) & (p < ALPHA) & cheap & keeps_signal(home),
            f"Against the baseline, CFS is {told(relative, 'cfs', BASELINE)}, MSE "
            f"{told(relative, 'mse', BASELINE)} and AUROC {told(gap, 'auroc', BASELINE)}.",
        ),
        Claim(
            "H2",
            "The reduction transfers",
            f"On every external corpus, HARP's CFS is at least {CFS_MARGIN:.0%} below the "
            "baseline's.",
            np.all([lower(BASELINE, name) for name in external], axis=0) if external else [],
            "CFS against the baseline: "
            + (
                "; ".join(f"{told(relative, 'cfs', BASELINE, n)} on {n}" for n in external)
                or "no corpus"
            )
            + ".",
        ),
        Claim(
            "H3",
            "The codes keep their label signal",
            f"HARP's macro-AUROC is at most {AUROC_MARGIN} below the baseline's on every corpus.",
            np.all([keeps_signal(name) for name in (home, *external)], axis=0),
            "AUROC against the baseline: "
            + "; ".join(f"{told(gap, 'auroc', BASELINE, n)} on {n}" for n in (home, *external))
            + ".",
        ),
        Claim(
            "H4",
            "Poincaré prototypes collapse, and fragment more",
            f"The atom-Poincaré variant has H(φ) < {COLLAPSED}, and a CFS at least "
            f"{CFS_MARGIN:.0%} above HARP's.",
            (entropy < COLLAPSED) & worse,
            f"H(φ) is {entropy.mean():.2f}, and CFS is "
            f"{told(relative, 'cfs', 'HARP', method='Atom Poincaré')} HARP's.",
        ),
        Claim(
            "Post-hoc",
            "Labelling atoms afterwards is not enough",
            "HARP exceeds every post-hoc control on DW and SR.",
            np.all(ahead, axis=0),
            f"Against the best control, HARP's DW is {told(gap, 'post_dw', best['post_dw'])} and "
            f"its SR {told(gap, 'post_sr', best['post_sr'])}.",
        ),
        Claim(
            "Cause (ours)",
            "The ontology is what lowers CFS",
            f"HARP's CFS is at least {CFS_MARGIN:.0%} below that with shuffled targets.",
            lower(SHUFFLED),
            f"CFS is {told(relative, 'cfs', SHUFFLED)} that with shuffled targets.",
        ),
    ]
