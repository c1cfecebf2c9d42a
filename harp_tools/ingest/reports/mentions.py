"""`mentions.csv`, the concept ids found in each row's report."""

from pathlib import Path

from harp_core.ontology import Ontology
from harp_tools.ingest.reports.matcher import Mentions
from harp_tools.io.tables import check_keys, read_table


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
