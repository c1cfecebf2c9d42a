"""Is a class's atom named after its class? Real SigLIP, and a plain dictionary on CIFAR-100."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import report

from harp_core.dictionary import Dictionary
from harp_core.hierarchy import unit_rows
from harp_tools.audit.codes import check_codes
from harp_tools.audit.names import RANKS, name_atoms
from harp_tools.audit.origin import trace
from harp_tools.audit.selection import select_data
from harp_tools.ingest.encode.text import TextTower
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.data import Data, load_data
from harp_tools.io.progress import silent


def random_twin(model: Dictionary, data: Data) -> Dictionary:
    """Of the same size and k. Its weights are not those that the audit draws for chance."""
    weights = unit_rows(np.random.default_rng(1).standard_normal(model.encoder.shape))
    mean = data.features[data.select("train")].mean(axis=0, dtype=np.float32)
    weights, mean = torch.from_numpy(weights), torch.from_numpy(mean)
    return Dictionary(
        encoder=weights, encoder_bias=-weights @ mean, decoder=weights, decoder_bias=mean, k=model.k
    )


def class_atoms(model: Dictionary, data: Data) -> np.ndarray:
    """For each class, the unit-norm atom that is most raised on its training rows."""
    rows = data.select("train")
    z = model.encode(data.features, rows).toarray() * model.norms
    members = data.labels().matrix[rows].toarray().T
    return np.array([(z[own].mean(axis=0) - z[~own].mean(axis=0)).argmax() for own in members])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dictionary", type=Path, help="harp train cifar100-siglip --method plain")
    folder = parser.parse_args().dictionary
    data, trained = load_data("cifar100-siglip"), load_dictionary(folder)
    classes = [name.replace("_", " ") for name in data.labels().names]
    tree = pd.read_csv(data.folder.parent / "tinyimagenet" / "hierarchy.csv")
    listed = [*classes, *tree["child_name"], *tree["parent_name"]]
    phrases = list(dict.fromkeys(phrase.lower() for phrase in listed))
    tower = TextTower(data)
    text = tower.embed(tower.tokens(phrases), silent)
    past = [trace(folder, data, other=False, progress=silent)]
    chosen = select_data(data, past, on=None, by=None, min_support=1, probes=False, seed=0)

    print(f"{len(phrases)} phrases, scored on {len(chosen.rows):,} test rows.\n")
    print("| Dictionary | Among five | First | Its score | Chance | Atoms named | Names shown |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    shares = {}
    for label, model, decoder in (
        ("Trained", trained, trained.decoder.numpy()),
        ("Its codes alone", trained, None),
        ("Random weights", twin := random_twin(trained, data), twin.decoder.numpy()),
    ):
        codes = check_codes(model.encode(data.features), chosen.known, model.norms)
        names = name_atoms(codes, decoder, data.features, chosen, phrases, text)
        hits = names.merge(pd.DataFrame({"atom": class_atoms(model, data), "name": classes}))
        shares[label], size = len(hits) / len(classes), len(model.decoder)
        figures = [shares[label], (hits["rank"] == 1).sum() / len(classes)]
        figures += [hits["score"].median(), hits["chance"].median()]
        figures += [names["atom"].nunique() / size, len(names) / size / RANKS]
        print(f"| {label} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")
    goal = "A class is among its atom's first five names in at least 0.9 of cases"
    report({goal: shares["Trained"] >= 0.9})


if __name__ == "__main__":
    main()
