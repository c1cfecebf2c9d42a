"""From a table of reports to a table of their concepts."""

from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_core.ontology import Ontology
from harp_tools.ingest.reports.matcher import report_reader
from harp_tools.io.messages import check_choice
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.outputs import Output, file_digest
from harp_tools.io.progress import Progress, metered, silent
from harp_tools.io.tables import check_keys, read_table, write_table

__all__ = ["extract_concepts"]


def extract_concepts(
    reports: str | Path,
    out: str | Path,
    *,
    ontology: str | Path = "chest",
    uncertain: str = "absent",
    negation: bool = True,
    matcher: str = "patterns",
    index: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Read ``id, text``; write and return ``id, concepts``, with names joined by ``|``.

    A report with no usable section in English gets ``?``: unknown, not healthy. Doubted mentions
    count when ``uncertain`` is "present", and denied ones when ``negation`` is off. ``matcher`` is
    ``patterns``, or ``quickumls`` with the folder of its ``index``. Without ``overwrite``, ``out``
    replaces only an unedited table that came from the same reports and ontology.
    """
    progress = progress or silent
    check_choice("--uncertain", uncertain, ("absent", "present"))
    table = read_table(reports, ["id", "text"])
    if table.empty:
        raise HarpError(f"{reports} has no reports. Add a line for each, below the header.")
    check_keys(table["id"], reports)
    graph = load_ontology(ontology, progress=progress)
    origin = [file_digest(reports), graph.concepts]
    output = Output(out, "concepts", origin=origin, reads=[reports, ontology], overwrite=overwrite)
    output.check()
    read, names = report_reader(graph, matcher, Path(index) if index else None), _names(graph)
    cells: list[str] = []
    for report in metered(table["text"].tolist(), progress, "Reading reports"):
        if (mentions := read(report)) is None:
            cells.append("?")
        else:
            counted = mentions.concepts(uncertain=uncertain == "present", negation=negation)
            cells.append("|".join(sorted(names[v] for v in counted)))
    result = pd.DataFrame({"id": table["id"].tolist(), "concepts": cells})
    with output.file() as draft:
        write_table(result, draft)
    progress(
        f"{len(cells):,} reports: {cells.count(''):,} with no concept, and {cells.count('?'):,} "
        f"with no usable section in English, marked '?'. Uncertain mentions count as {uncertain}, "
        f"negated ones as {'absent' if negation else 'present'}."
    )
    return result


def _names(ontology: Ontology) -> list[str]:
    """Each concept's name, or its id where the name would not lead back to it."""

    def leads_back(name: str, v: int) -> bool:
        try:
            return "|" not in name and ontology.find(name) == v
        except HarpError:
            return False

    return [c.name if leads_back(c.name, v) else c.id for v, c in enumerate(ontology.concepts)]
