"""One run, as a notebook sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_core.targets import Anchors, take
from harp_core.training import Trained
from harp_tools.io.checkpoints import roster, save_trained
from harp_tools.io.progress import silent
from harp_tools.runs import fit
from harp_tools.runs.lab import Run
from harp_tools.runs.scored_rows import ScoredRows


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A trained dictionary, on the n rows of a split whose concepts are known.

    Make one with `Study.run`.
    """

    trained: Trained  #: The dictionary with its head, settings and history.
    rows: np.ndarray  #: (n,) row numbers in the corpus.
    codes: sparse.csr_array  #: (n, d).
    labels: sparse.csr_array  #: (n, V), over all of the ontology's concepts.
    patients: np.ndarray  #: (n,).
    _run: Run
    _scored: ScoredRows
    _least: int

    @classmethod
    def _of(cls, run: Run, scored: ScoredRows, min_support: int | None = None) -> "Result":
        trained = run.load()
        codes = scored.codes(trained.dictionary)
        least = min_support or run.lab.preset.min_support
        return cls(trained, scored.rows, codes, scored.labels, scored.patients, run, scored, least)

    @property
    def dictionary(self) -> Dictionary:
        """The dictionary, which takes raw features."""
        return self.trained.dictionary

    @property
    def features(self) -> np.ndarray:
        """(n, m) features of these rows."""
        return self._scored.data.features[self.rows]

    @property
    def concepts(self) -> np.ndarray:
        """The columns of `labels` that have τ rows in the split."""
        return self._scored.supported(self._least)

    @property
    def where(self) -> dict[str, Any]:
        """The `dataset`, `split` and `count`, for `Study.record`."""
        return self._scored.where

    @cached_property
    def targets(self) -> Any:
        """These rows' targets, under the arm's control. Those of `train` trained the dictionary."""
        run, data = self._run, self._scored.data
        if run.maker().key != run.entry.key:
            raise HarpError(f"{run.preset.method} has changed since this run. Ask for it again.")
        trained_on = fit.targets(fit.training(run.lab, run.preset), run.control)
        if trained_on is None or isinstance(trained_on, Anchors):  # they belong to no row
            return trained_on
        every = data.select(self._scored.split)
        made = fit.targets(fit.Source(run.lab, run.preset, data, every), run.control)
        return take(made, every.searchsorted(self.rows))

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the dictionary's folder, for `harp audit` and `harp compare`. It cannot resume."""
        lab = self._run.lab.variant(self._run.preset)
        inputs = lab.run_inputs()
        if self._run.control:  # its atoms are not those concepts'
            inputs.pop("reserved concepts", None)
        rows = roster.take(lab.data, silent)
        save_trained(folder, self.trained, inputs=inputs, rows=rows, overwrite=overwrite)

    def replicates(self, score: Callable[["Result"], float]) -> np.ndarray:
        """(1 + G,) `score` of all rows, then without each group of patients, for an interval."""
        parts = ("rows", "codes", "labels", "patients")
        fewer = ({n: getattr(self, n)[keep] for n in parts} for keep in self._scored.masks)
        return np.array([score(replace(self, **part)) for part in fewer], float)
