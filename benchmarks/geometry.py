"""Times the embedding of 2,328 MeSH concepts, and Karcher targets for 200,000 synthetic studies.

`--mesh` is a table of MeSH's `mesh_id` and `mesh_tree_number`. The piece is its first 2,328
diseases in tree order. Without the table, ImageNet's bundled hierarchy stands in.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from timing import machine, report, seconds

from harp_core.embedding import ancestor_map, embed
from harp_core.model import make_targets
from harp_core.ontology import Ontology, membership
from harp_tools.io.files import bundled
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.tables import read_table

CONCEPTS, STUDIES = 2328, 200_000


def mesh_piece(path: Path) -> Ontology:
    table = read_table(path)
    table = table[table["mesh_tree_number"].str.startswith("C")].sort_values("mesh_tree_number")
    table = table[(~table["mesh_id"].duplicated()).cumsum() <= CONCEPTS]
    owner = dict(zip(table["mesh_tree_number"], table["mesh_id"], strict=True))
    above = {number: number.rpartition(".")[0] for number in owner}
    return Ontology.from_edges((owner[n], owner[up]) for n, up in above.items() if up in owner)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh", type=Path)
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args()
    stand_in = bundled("data", "imagenet1k-hierarchy.csv")
    graph = mesh_piece(options.mesh) if options.mesh else load_ontology(stand_in)

    start = time.perf_counter()
    points = embed(graph, epochs=options.epochs).points
    embedding = time.perf_counter() - start
    score, strict = ancestor_map(graph, points), ancestor_map(graph, points, strict=True)
    source = "MeSH" if options.mesh else "ImageNet"
    print(
        f"{machine()}. Embedding {len(graph):,} concepts of {source}"
        f" ({graph.ancestors.nnz:,} ancestor pairs) in 128 dimensions for {options.epochs} epochs: "
        f"{embedding:.1f} s, MAP {score:.3f} ({strict:.3f} with descendants counted as wrong)."
    )
    rng = np.random.default_rng(0)
    sets = [rng.integers(len(graph), size=size) for size in 1 + rng.poisson(7, STUDIES)]
    labels = membership(sets, len(graph))
    karcher = seconds(lambda: make_targets(points, labels, 1.0))
    print(f"Karcher targets of {STUDIES:,} random sets of about 8 of them: {karcher:.1f} s.")
    met = embedding < 30 and score >= 0.9
    report(
        {
            "MeSH reaches MAP 0.9 within 30 s": met if options.mesh else None,
            "The targets take under 20 s": karcher < 20,
        }
    )


if __name__ == "__main__":
    main()
