"""Finds the ontology that a user names."""

from pathlib import Path

from harp_core.ontology import Ontology
from harp_tools.io.files import bundled
from harp_tools.io.obo import read_obo

__all__ = ["load_ontology"]


def load_ontology(source: str | Path = "chest") -> Ontology:
    """The bundled `chest` ontology, or an OBO file."""
    return read_obo(bundled("data", "chest.obo") if source == "chest" else Path(source))
