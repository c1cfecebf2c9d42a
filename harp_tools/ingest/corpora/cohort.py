"""The cohort table, patient splits, and rows made of images."""

from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd
from numpy.random import RandomState

from harp_tools.ingest.corpora.download import GROUP, Step
from harp_tools.ingest.corpora.labels import join
from harp_tools.io.data.rows import SPLITS

VAL_SHARE, TEST_SHARE = 0.1, 0.2
PATHS = ("source", "ontology", "labels", "index", "images", "reports", "table")


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """What :func:`prepare` kept and why. It names no patient, and prints as a table."""

    title: str  #: The corpus's name in captions.
    layout: str  #: Which edition of the download was found.
    unit: str  #: What a row is: ``study`` or ``image``.
    concept_source: str  #: Where the concepts come from, in words.
    restricted: bool  #: Credentialed: no id, text or image may be shown.
    choices: dict[str, Any]  #: The options, as they were settled.
    listed: Step  #: All that the download's tables list.
    excluded: list[Step]  #: The exclusions, in order. With ``kept`` they add up to ``listed``.
    kept: Step  #: What is left.
    splits: dict[str, dict[str, int]]  #: The ``rows`` and ``patients`` of each split.
    unmapped: dict[str, int]  #: The labels that the ontology lacks, with their numbers of images.
    notes: list[str] = field(default_factory=list)  #: What we assumed, for the caller to show.

    def record(self) -> dict[str, Any]:
        """The content of ``cohort.json``."""
        content = asdict(self)
        content["counts"] = {
            "listed": content.pop("listed")._asdict(),
            "excluded": [step._asdict() for step in content.pop("excluded")],
            "kept": content.pop("kept")._asdict(),
            "rows": sum(split["rows"] for split in self.splits.values()),
            "splits": content.pop("splits"),
        }
        if self.restricted:  # a note can quote a cell, and a path can name a person
            content["notes"] = []
            content["choices"] |= dict.fromkeys(PATHS)
        return content

    def __str__(self) -> str:
        lines = [self.layout, f"{'':<40}{'images':>10}{'studies':>10}"]
        minus = [step._replace(name=f"  - {step.name}") for step in self.excluded]
        lines += [f"{a:<40}{b:>10,}{c:>10,}" for a, b, c in (self.listed, *minus, self.kept)]
        lines += ["", f"{f'One row per {self.unit}':<40}{'rows':>10}{'patients':>10}"]
        lines += [f"{s:<40}{n['rows']:>10,}{n['patients']:>10,}" for s, n in self.splits.items()]
        shown = ("views", "uncertain", "split", "seed", "concepts_from")
        lines += ["", ", ".join(f"{name}: {self.choices[name]}" for name in shown), *self.notes]
        if self.unmapped:
            names = ", ".join(f"{name} ({n:,})" for name, n in list(self.unmapped.items())[:20])
            lines.append(
                f"Labels that reach no concept ({len(self.unmapped)}; all are in cohort.json): "
                f"{names}. Map them with --labels FILE, a table of label, concept."
            )
        return "\n".join(lines)


def whole_patients(images: pd.DataFrame, official: bool) -> pd.Series:
    """Name each group of images after its first patient. An official split still parts a group."""
    if GROUP not in images:
        return images["patient"]
    groups = images.sort_values("patient").groupby([GROUP, "split"] if official else GROUP)
    return groups["patient"].transform("first")


def assign_split(
    images: pd.DataFrame, official: bool, rng: RandomState, notes: list[str]
) -> pd.Series:
    """Each image's split. Whole patients are drawn, whatever the order of the table."""
    split = images["split"].copy() if official else pd.Series("train", images.index)
    total = images["patient"].nunique()

    def move(source: str, target: str, count: int) -> int:
        pool = sorted(set(images["patient"][split == source]))
        chosen = [pool[i] for i in rng.permutation(len(pool))[: min(max(count, 1), len(pool) - 1)]]
        split[images["patient"].isin(chosen)] = target
        return len(chosen)

    if not official:
        move("train", "val", round(VAL_SHARE * total))
        move("train", "test", round(TEST_SHARE * total))
    elif not (split == "val").any():
        sizes = images["patient"].groupby(split).nunique()
        source = "train" if sizes.get("train", 0) > 1 else str(sizes.idxmax())
        if moved := move(source, "val", round(VAL_SHARE * sizes[source])):
            notes.append(f"With no official val rows, {moved:,} {source} patients became val.")
    if empty := [name for name in SPLITS if not (split == name).any()]:
        remedy = "Use --split random, or add images." if official else "Add more patients."
        notes.append(f"There are no {' or '.join(empty)} rows. {remedy}")
    return split


def make_rows(images: pd.DataFrame, unit: str, subgroups: list[str]) -> pd.DataFrame:
    columns = ["id", "patient", "split", "image", "concepts", *subgroups]
    images = images.sort_values(["patient", "study", "id"])
    if unit == "image":
        return images[columns]
    # Plain lists: pandas takes minutes to apply a function to 200,000 groups.
    rows = {"id": images["study"].unique().tolist()}
    lines = images.groupby("study").indices
    for name in columns[1:]:
        values = images[name].tolist()
        merge = {"image": "|".join, "concepts": _union}.get(name, _shared)
        rows[name] = [merge([values[i] for i in lines[study]]) for study in rows["id"]]
    return pd.DataFrame(rows)


def _union(cells: list[str]) -> str:
    return join("|".join(cells).split("|"))


def _shared(values: list[str]) -> str:
    return "+".join(sorted(set(values) - {""}))
