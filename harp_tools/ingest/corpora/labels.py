"""From released labels and codes to the cells of the `concepts` column."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_core.ontology import Ontology, fold
from harp_tools.io.data.cells import NO_FINDING
from harp_tools.io.files import blaming
from harp_tools.io.tables import check_keys, read_table

_NORMAL, _UNCODED = "normal", "no indexing"


class Translator:
    """Applies the user's `label, concept` table, and counts the labels that reach no concept."""

    def __init__(self, ontology: Ontology, table: Path | None) -> None:
        self.ontology = ontology
        self.unmapped: Counter[str] = Counter()
        self.given: dict[str, list[str]] = {}
        if table is None:
            return
        rows = read_table(table, ["label", "concept"])
        check_keys(rows["label"], table, unique=False)
        for line, label, cell in zip(rows.index, rows["label"], rows["concept"], strict=True):
            targets = self.given.setdefault(fold(label), [])  # a blank concept drops the label
            for name in _parts(cell, "|"):
                with blaming(f"{table}, line {line}"):
                    position = ontology.find(name)
                if position is None:
                    raise HarpError(
                        f"{table}, line {line}: the ontology has no concept {name!r}. Give an id, "
                        "name or synonym, or leave the cell empty to drop the label."
                    )
                targets.append(ontology.concepts[position].id)

    def translate(self, cells: pd.Series, *, codes: bool) -> pd.Series:
        done = {}
        for cell, count in cells.value_counts().items():
            done[cell], missed = (self._codes if codes else self._labels)(str(cell))
            self.unmapped.update(dict.fromkeys(missed, int(count)))
        return cells.map(done)

    def _labels(self, cell: str) -> tuple[str, list[str]]:
        concepts, missed = [], []
        for label in _parts(cell, "|"):
            if fold(label) in self.given:
                concepts += self.given[fold(label)]
            elif fold(label) not in NO_FINDING:
                concepts.append(label)
                try:
                    if label != "?" and self.ontology.find(label) is None:
                        missed.append(label)
                except HarpError as error:
                    raise HarpError(f"{error} Do so in a table for --labels.") from None
        return join(concepts), missed

    def _codes(self, cell: str) -> tuple[str, list[str]]:
        """The concepts and the unknown heads in OpenI's coding, `Head/qualifier/…;Head/…`."""
        codes = [code for code in _parts(cell, ";") if fold(code) != _UNCODED]
        if not codes:
            return "?", []  # never coded: unknown, not healthy
        concepts, missed = [], []
        for code in codes:
            head, *qualifiers = _parts(code, "/") or [_NORMAL]
            if (ids := self._code(head, qualifiers)) is None:
                missed.append(head)
            concepts += ids or []
        return join(concepts), missed

    def _code(self, head: str, qualifiers: list[str]) -> list[str] | None:
        """The ids of one code's concepts, or None if neither the table nor the ontology has it.

        A head is often anatomy, with the finding in a qualifier (`Lung/hypoinflation`). So each
        known `Head/qualifier` pair counts, and the head alone only if none is known.
        """
        forms = [f"{head}/{qualifier}" for qualifier in qualifiers], [head]
        for labels in forms:
            if keys := [key for key in map(fold, labels) if key in self.given]:
                return [concept for key in keys for concept in self.given[key]]
        if fold(head) == _NORMAL:
            return []
        with suppress(HarpError):  # ambiguous in this ontology
            for labels in forms:
                if positions := [v for v in map(self.ontology.find, labels) if v is not None]:
                    return [self.ontology.concepts[v].id for v in positions]
        return None


def code_coverage(cells: Iterable[str], ontology: Ontology) -> tuple[int, int]:
    """How many uses of OpenI's codes the cells hold, and how many of them reach a concept."""
    codes = (code for cell in cells for code in _parts(cell, ";"))
    uses = pd.Series([code for code in codes if fold(code) not in (_NORMAL, _UNCODED)])
    translator = Translator(ontology, None)
    translator.translate(uses, codes=True)
    return len(uses), len(uses) - translator.unmapped.total()


def join(concepts: list[str]) -> str:
    """Join concepts into one cell. `?` stays only if there is no concept beside it."""
    return "|".join(sorted(set(concepts) - {"?", ""})) or ("?" if "?" in concepts else "")


def _parts(cell: str, separator: str) -> list[str]:
    return [" ".join(words) for part in cell.split(separator) if (words := part.split())]
