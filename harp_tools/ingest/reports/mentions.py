"""`mentions.csv`, the concept ids found in each row's report, and their score on OpenI's codes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from harp_core.ontology import Ontology, fold
from harp_tools.ingest.reports.matcher import Mentions
from harp_tools.io.tables import check_keys, read_table, write_table

#: NIH's 14 findings: the OpenI codes that stand for each, and the concepts that do.
FINDINGS = {
    "Atelectasis": ("atelectasis|pulmonary atelectasis", "atelectasis|lobar collapse"),
    "Cardiomegaly": ("cardiomegaly|cardiac shadow/enlarged", "cardiomegaly"),
    "Consolidation": ("consolidation", "consolidation"),
    "Edema": ("edema|pulmonary edema", "pulmonary edema"),
    "Effusion": ("effusion|pleural effusion", "pleural effusion"),
    "Emphysema": ("emphysema|pulmonary emphysema|bullous emphysema", "emphysema|bullous emphysema"),
    "Fibrosis": ("fibrosis|pulmonary fibrosis", "pulmonary fibrosis"),
    "Hernia": (
        "hernia|hernia, hiatal|hernia, diaphragmatic",
        "hernia|hiatal hernia|diaphragmatic hernia",
    ),
    "Infiltration": ("infiltration|infiltrate", "infiltrate"),
    "Mass": ("mass", "mass|mediastinal mass|pleural mass"),
    "Nodule": ("nodule", "nodule"),
    "Pleural thickening": ("thickening/pleura", "pleural thickening"),
    "Pneumonia": ("pneumonia", "pneumonia"),
    "Pneumothorax": ("pneumothorax", "pneumothorax|tension pneumothorax"),
}
_BY_CODE = {code: name for name, (codes, _) in FINDINGS.items() for code in codes.split("|")}
_BY_NAME = {word: name for name, (_, words) in FINDINGS.items() for word in words.split("|")}


def write_mentions(found: Mapping[str, Mentions | None], ontology: Ontology, path: Path) -> None:
    """A line for each row id. None, for a report with no usable section, is written `?`."""

    def cells(mentions: Mentions | None) -> list[str]:
        if mentions is None:
            return ["?"] * len(Mentions._fields)
        return ["|".join(ontology.concepts[v].id for v in sorted(part)) for part in mentions]

    lines = [[key, *cells(mentions)] for key, mentions in found.items()]
    write_table(pd.DataFrame(lines, columns=["id", *Mentions._fields]), path)


def read_mentions(path: Path, ontology: Ontology) -> dict[str, Mentions]:
    """The rows that are not `?`. Ids that the ontology lacks, as after pruning, are left out."""
    table = read_table(path, ["id", *Mentions._fields])
    check_keys(table["id"], path)
    at = ontology.index
    return {
        key: Mentions(*(frozenset(at[i] for i in cell.split("|") if i in at) for cell in cells))
        for key, *cells in table[["id", *Mentions._fields]].itertuples(index=False, name=None)
        if "?" not in cells
    }


def coded_findings(codes: str) -> set[str] | None:
    """The NIH findings among a report's manual codes, joined by `;`. None if it was not coded."""
    forms = set()
    for code in codes.split(";"):
        head, *qualifiers = map(fold, code.split("/"))
        forms |= {head, *(f"{head}/{qualifier}" for qualifier in qualifiers)}
    if forms <= {"", "no indexing"}:
        return None
    return {_BY_CODE[form] for form in forms if form in _BY_CODE}


def named_findings(concepts: Iterable[int], ontology: Ontology) -> set[str]:
    """The NIH findings among these concepts."""
    names = (fold(ontology.concepts[v].name) for v in concepts)
    return {_BY_NAME[name] for name in names if name in _BY_NAME}


def agreement(pairs: Iterable[tuple[set, set]]) -> dict[str, float]:
    """Micro precision, recall and F1 of (found, true) sets. NaN where there is nothing to count."""
    both = found = true = 0
    for ours, theirs in pairs:
        both, found, true = both + len(ours & theirs), found + len(ours), true + len(theirs)
    shares = {"precision": (both, found), "recall": (both, true), "f1": (2 * both, found + true)}
    return {name: part / whole if whole else float("nan") for name, (part, whole) in shares.items()}
