"""What ignoring negation does to a corpus's concept sets, and to the CFS scored on them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from harp_core.ontology import membership
from harp_tools.ingest.reports import mentions
from harp_tools.runs.cache import digest
from harp_tools.runs.lab import Arm
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import measure
from harp_tools.study.chapter import Study

__all__ = ["Readings"]

HANDLED, IGNORED, GIVEN = "Negation handled", "Negation ignored", "As in rows.csv"
#: Only negation differs: a doubted mention is absent in both.
READINGS = {HANDLED: True, IGNORED: False}


class Readings:
    """Three readings of the test rows' concepts: `rows.csv`, and `mentions.csv` with negation
    handled and ignored. The methods record their figures under `table`.
    """

    def __init__(self, study: Study) -> None:
        self.study, self.data, self.ontology = study, study.lab.data, study.lab.ontology
        path = self.data.folder / "mentions.csv"
        self.found = mentions.read_mentions(path, self.ontology) if path.exists() else {}

    @cached_property
    def scored(self) -> ScoredRows:
        whole = ScoredRows.of(self.study.lab)
        keep = np.flatnonzero(self.data.rows["id"].iloc[whole.rows].isin(self.found))
        return replace(whole, rows=whole.rows[keep], labels=whole.labels[keep])

    def labels(self, *, negation: bool) -> sparse.csr_array:
        """(n, V) concepts of all the corpus's rows, with or without `negation` handled."""
        found = map(self.found.get, self.data.rows["id"])
        sets = (m.concepts(negation=negation) if m else () for m in found)
        return membership(sets, len(self.ontology))

    @cached_property
    def sets(self) -> dict[str, sparse.csr_array]:
        read = {name: self.labels(negation=negation) for name, negation in READINGS.items()}
        return {GIVEN: self.scored.labels} | {n: s[self.scored.rows] for n, s in read.items()}

    @cached_property
    def shared(self) -> np.ndarray:
        """The concepts that every reading supports, so that all are scored on the same ones."""
        least = np.min([labels.sum(axis=0) for labels in self.sets.values()], axis=0)
        return np.flatnonzero(least >= self.study.preset.min_support)

    @property
    def usable(self) -> bool:
        """Whether there is anything to compare."""
        return bool(self.found and len(self.scored.rows) and len(self.shared))

    def sizes(self, table: str) -> None:
        """Concepts for each row, and their agreement with rows.csv on the concepts that it uses."""
        used = self.sets[GIVEN].sum(axis=0) > 0
        true = self.sets[GIVEN][:, used]
        for name, labels in self.sets.items():
            found, mean = labels[:, used], self.scored.mean
            figures = {"set_size": mean(found.sum(axis=1))}
            if name != GIVEN:
                both = mean(found.multiply(true).sum(axis=1))
                figures["set_precision"] = both / figures["set_size"]
                figures["set_recall"] = both / mean(true.sum(axis=1))
            fields = self.scored.where | {"method": name}
            for metric, value in figures.items():
                self.study.record(table, metric, value, **fields)

    def inflation(self, table: str, most: int = 10) -> None:
        """The share of rows that carry each of the concepts denied most often."""
        shares = {name: s.sum(axis=0) / s.shape[0] for name, s in self.sets.items()}
        for v in np.argsort(shares[HANDLED] - shares[IGNORED], kind="stable")[:most]:
            for name, share in shares.items():
                fields = self.scored.where | {"method": name, "item": self.study.names[v]}
                self.study.record(table, "prevalence", float(share[v]), **fields)

    def fragmentation(self, table: str, arms: Sequence[Arm], *, shared: bool) -> None:
        """CFS on the concepts that the readings share, or on all that each one supports."""
        for name, labels in self.sets.items():
            scored = labels[:, self.shared] if shared else labels
            content = [a.tolist() for a in (self.scored.rows, *scored.nonzero())]
            scored = replace(self.scored, labels=scored, key=[*self.scored.key, digest(content)])
            for arm, runs in measure.each(self.study.lab, arms):
                found = [measure.cfs_on(run, scored).values for run in runs]
                fields = scored.where | {"method": arm.label, "item": name}
                measure.enter(self.study.manifest, table, runs, found, **fields)

    def accuracy(self, table: str) -> bool:
        """Against OpenI's manual codes, each report once. False where the rows have none."""
        rows = self.data.rows
        if "codes" not in rows:
            return False
        numbers = rows["id"].str.extract(r"^(?:CXR)?(\d+)_", expand=False).dropna()
        halves: dict[str, list[Any]] = {"Even": [], "Odd": []}
        first = rows.assign(number=numbers).loc[numbers.drop_duplicates().index]
        for key, codes, number in zip(first["id"], first["codes"], first["number"], strict=True):
            if key in self.found and (true := mentions.coded_findings(codes)) is not None:
                halves["Odd" if int(number) % 2 else "Even"].append((self.found[key], true))
        if not all(halves.values()):
            return False
        rules = {name: {"negation": negation} for name, negation in READINGS.items()}
        for name, rule in (rules | {"Handled, uncertain as present": {"uncertain": True}}).items():
            for half, reports in halves.items():
                figures = mentions.agreement(
                    (mentions.named_findings(found.concepts(**rule), self.ontology), true)
                    for found, true in reports
                )
                fields = {"method": name, "item": half, "dataset": self.data.title, "split": "all"}
                for metric, value in figures.items():
                    self.study.record(table, f"set_{metric}", value, count=len(reports), **fields)
        return True
