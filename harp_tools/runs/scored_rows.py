"""The rows and labels on which a figure is scored, with their jackknife replicates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from harp_core import HarpError, probes, sampling, stats
from harp_core.dictionary import Dictionary
from harp_tools.io.data import Data
from harp_tools.io.data.rows import lasting_rng
from harp_tools.io.files import blaming
from harp_tools.runs.cache import digest
from harp_tools.runs.lab import Lab

#: Without validation rows, one in this many training patients stands in for them.
HELD_BACK = 5


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The rows of a split whose concepts are known."""

    data: Data
    split: str
    rows: np.ndarray
    labels: sparse.csr_array
    key: list[str]

    @classmethod
    def of(cls, lab: Lab, corpus: str | None = None, split: str | None = None) -> "ScoredRows":
        """By default the training corpus's test rows, or all of a corpus never trained on."""
        data = lab.corpus(corpus or lab.preset.data)
        split = split or ("test" if data.folder == lab.data.folder else "all")
        labels, rows = lab.labels(data), data.select(split)
        rows = rows[labels.known[rows]]
        if not len(rows):
            raise HarpError(f"No {split} row of {data.title} has known concepts. Add some.")
        key = [data.fingerprint, lab.ontology_key, split, digest(data.views[rows].tolist())]
        return cls(data, split, rows, labels.matrix[rows], key)

    @classmethod
    def for_readouts(cls, lab: Lab, corpus: str | None = None) -> tuple["ScoredRows", "ScoredRows"]:
        """The rows that fit a readout, and those that choose its penalty.

        The second may be training rows, which the dictionary has seen: score nothing on them.
        """
        train = cls.of(lab, corpus, "train")
        if (train.data.split == "val").any():
            return train, cls.of(lab, corpus, "val")
        people, places = np.unique(train.data.people[train.rows], return_inverse=True)
        if len(people) < 2:
            raise HarpError(f"{train.data.title} has one training patient. Mark some rows as val.")
        held = lasting_rng(0).permutation(len(people))[places] % HELD_BACK == 0
        return train._only(~held, "not held back"), train._only(held, "held back")

    def _only(self, keep: np.ndarray, name: str) -> "ScoredRows":
        return replace(self, rows=self.rows[keep], labels=self.labels[keep], key=[*self.key, name])

    @property
    def patients(self) -> np.ndarray:
        return self.data.patients[self.rows]

    @property
    def views(self) -> np.ndarray:
        return self.data.views[self.rows]

    def within(self, view: str) -> "ScoredRows":
        if not (keep := self.views == view).any():
            raise HarpError(f"No {self.split} row of {self.data.title} has the view {view!r}.")
        return self._only(keep, view)

    @cached_property
    def masks(self) -> np.ndarray:
        return stats.jackknife_masks(self.patients)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(1 + G,) mean of a value for each row, leaving out NaN."""
        values = values.astype(float)  # a product of booleans would be their `or`
        return self.masks @ np.nan_to_num(values) / (self.masks & np.isfinite(values)).sum(axis=1)

    def truth(self, concepts: Sequence[int]) -> np.ndarray:
        """(n, L) booleans."""
        return self.labels[:, list(concepts)].toarray().astype(bool)

    def aurocs(self, scores: np.ndarray, concepts: Sequence[int]) -> np.ndarray:
        """(1 + G, L) AUROCs of the concepts' (n, L) scores."""
        truth = self.truth(concepts)
        return np.array([probes.auroc(scores[keep], truth[keep]) for keep in self.masks])

    def macro_auroc(self, scores: np.ndarray, concepts: Sequence[int]) -> np.ndarray:
        """(1 + G,) AUROC of the concepts' (n, L) scores, as a mean over the concepts."""
        return probes.mean_auroc(self.aurocs(scores, concepts))

    def codes(self, dictionary: Dictionary) -> sparse.csr_array:
        return dictionary.encode(self.data.features, self.rows)

    @property
    def where(self) -> dict[str, Any]:
        """The manifest fields that say which rows were scored."""
        return {"dataset": self.data.title, "split": self.split, "count": len(self.rows)}

    def supported(self, min_support: int) -> np.ndarray:
        with blaming(f"{self.data.title}, {self.split} rows"):
            if not self.labels.sum():
                raise HarpError(
                    "None has a concept of the ontology. Give labels that it knows, or leave "
                    "`ontology` to the data."
                )
            return sampling.supported(self.labels, min_support)
