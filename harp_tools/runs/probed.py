"""Which labels a corpus is probed on (HARP section 4.4), and one cached probe of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harp_core import HarpError, probes, sampling
from harp_core._blocks import Matrix
from harp_tools.io.files import read_json
from harp_tools.runs.cache import Arrays, Entry
from harp_tools.runs.lab import Lab, Run
from harp_tools.runs.scored_rows import ScoredRows

#: A corpus with at most this many labels is probed on all of them, as the paper does for NIH.
SMALL = 14
FREQUENT = 5
#: The corpora that name their own labels to probe, by the reader that prepared them.
COMPETITION = {
    "chexpert": ("atelectasis", "cardiomegaly", "consolidation", "edema", "pleural effusion")
}


@dataclass(frozen=True, eq=False)
class Task:
    """A corpus's three splits and the concepts that are probed on it."""

    train: ScoredRows
    val: ScoredRows
    test: ScoredRows
    family: str
    concepts: list[int]
    left_out: list[str]

    @classmethod
    def of(cls, lab: Lab, corpus: str | None = None) -> "Task":
        train, val = ScoredRows.for_readouts(lab, corpus)
        test = ScoredRows.of(lab, corpus, "test")
        family, chosen, unmapped = _family(lab, train)
        usable = np.ones(len(lab.ontology), bool)
        for scored in (train, test):
            counts = scored.labels.sum(axis=0)
            usable &= (counts > 0) & (counts < len(scored.rows))
        if not usable[chosen].any():
            raise HarpError(
                f"{train.data.title} has no label to probe. One must be in the ontology, and "
                "both present and absent among the train rows and among the test rows."
            )
        left_out = [lab.preset.names(lab.ontology)[v] for v in chosen if not usable[v]] + unmapped
        return cls(train, val, test, family, [v for v in chosen if usable[v]], left_out)


def _family(lab: Lab, train: ScoredRows) -> tuple[str, list[int], list[str]]:
    """The probed labels' title, their concepts, and any of them that the ontology lacks."""
    record = train.data.folder / "cohort.json"
    choices = read_json(record).get("choices") if record.exists() else None
    if isinstance(choices, dict) and (names := COMPETITION.get(str(choices.get("corpus")))):
        concepts = {name: lab.ontology.find(name) for name in names}
        missing = [name for name, v in concepts.items() if v is None]
        return "Competition findings", [v for v in concepts.values() if v is not None], missing
    labels = lab.labels(train.data)
    used = labels.matrix.sum(axis=0) > 0
    order = [int(v) for v in np.argsort(-train.labels.sum(axis=0), kind="stable") if used[v]]
    if len(order) <= SMALL:
        return "All of its labels", order, list(labels.unmapped)
    return "Most frequent in training", order[:FREQUENT], []


def probe(task: Task, run: Run | None, *, shuffled: bool = False) -> Arrays:
    """(n, L) test logits and (1 + G, L) AUROCs, from a run's codes or else the dense features."""

    def build() -> dict[str, Any]:
        features, dictionary = task.test.data.features, run.load().dictionary if run else None
        rng = np.random.default_rng(run.preset.seed if run else 0)

        def inputs(scored: ScoredRows) -> Matrix:
            return dictionary.encode(features, scored.rows) if dictionary else features[scored.rows]

        pairs: list[Any] = []
        for scored in (task.train, task.val):
            order = sampling.shuffle_patients(scored.patients, rng) if shuffled else slice(None)
            pairs += [inputs(scored), scored.truth(task.concepts)[order]]
        logits = probes.logistic(*pairs)(inputs(task.test))
        return {"logits": logits, "auroc": task.test.aurocs(logits, task.concepts)}

    key = [run and run.entry.key, task.test.key, task.concepts, shuffled]
    return Entry("probes", key, build).get()
