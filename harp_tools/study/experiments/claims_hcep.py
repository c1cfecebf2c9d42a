"""The conditions that HCEP's claims must meet, on each set of photographs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from harp_tools.study.chapter import Study
from harp_tools.study.experiments.synsets import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import BASELINES, BEAM, FULL, METRICS

__all__: list[str] = []

TABLES = ("conditions", "proposition", "trade-off", "few-shot")
CLUSTERED, ORTHOGONAL = 0.9, 0.1


class Claim(NamedTuple):
    name: str
    statement: str
    condition: str
    holds: Sequence[bool]
    """For each set of photographs."""
    evidence: str


def verdict(holds: Sequence[bool]) -> str:
    return "supported" if all(holds) else "inconclusive" if any(holds) else "not supported"


def enter(study: Study, table: str, found: Sequence[Claim]) -> None:
    for claim in found:
        texts = {"verdict": verdict(claim.holds), "evidence": claim.evidence}
        texts["seeds_met"] = f"{sum(claim.holds)} of {len(claim.holds)} sets"
        for metric, text in (texts | {"condition": claim.condition}).items():
            study.record(table, metric, text, method=claim.name, item=claim.statement)


def claims(study: Study) -> list[Claim]:
    """From the figures that the chapter has recorded."""

    def wide(table: str, metric: str) -> Any:
        records = study.records(table, metric=metric)
        return records.pivot(index=["dataset", "item"], columns="method", values="value")

    def on_each_set(holds: Any) -> list[bool]:
        return list(holds.groupby("dataset").all())

    def span(values: Any, spec: str) -> str:
        return f"{values.min():{spec}} to {values.max():{spec}}"

    near, cosine = wide("conditions", "clustered"), wide("conditions", "cosine")
    wrong, rivals = wide("proposition", "wrong"), list(BASELINES)
    accuracy, precision = (wide("trade-off", metric) for metric in METRICS[:2])
    beaten = accuracy[rivals].gt(accuracy[BEAM], axis=0) & precision[rivals].gt(
        precision[BEAM], axis=0
    )
    few = [wide("few-shot", metric) for metric in METRICS]
    leads = sum((f[BEAM] >= f[rivals].max(axis=1)).astype(int) for f in few)
    full = precision.xs(FULL, level="item")
    return [
        Claim(
            "Clustering",
            "Synsets are well clustered",
            f"In at least {CLUSTERED:.0%} of pairs of a test image and a synset above it, no "
            "sibling is nearer; and in more than under a shuffled hierarchy.",
            on_each_set((near[REAL] >= CLUSTERED) & (near[REAL] > near[SHUFFLED])),
            f"{span(near[REAL], '.0%')} are; shuffled, {span(near[SHUFFLED], '.0%')}.",
        ),
        Claim(
            "Orthogonality",
            "Differences are orthogonal to parents",
            f"The mean |cos| is at most {ORTHOGONAL}, and below that under a shuffled hierarchy.",
            on_each_set((cosine[REAL] <= ORTHOGONAL) & (cosine[REAL] < cosine[SHUFFLED])),
            f"|cos| is {span(cosine[REAL], '.2f')}; shuffled, {span(cosine[SHUFFLED], '.2f')}.",
        ),
        Claim(
            "Proposition",
            "HB-OMP adds fewer wrong atoms",
            "From a correct prefix, HB-OMP picks an atom off the true path less often than OMP.",
            on_each_set(wrong[BEAM] < wrong["OMP"]),
            f"HB-OMP errs in {span(wrong[BEAM], '.0%')} of steps, "
            f"and OMP in {span(wrong['OMP'], '.0%')}.",
        ),
        Claim(
            "Trade-off",
            "HCEP has the best trade-off",
            "At no sparsity does a baseline beat HB-OMP on both accuracy and support precision.",
            on_each_set(~beaten.any(axis=1)),
            f"At full depth HB-OMP's precision is {span(full[BEAM], '.2f')}, OMP's "
            f"{span(full['OMP'], '.2f')}, and the nearest class mean's "
            f"{span(full[BASELINES[-1]], '.2f')}.",
        ),
        Claim(
            "Few-shot",
            "HCEP leads with few images",
            "At every size, no baseline beats HB-OMP on accuracy, precision or recall.",
            on_each_set(leads == len(few)),
            f"HB-OMP leads in {int(np.sum(leads))} of {len(few[0]) * len(few)} comparisons.",
        ),
    ]
