"""A small DATA folder and an ontology for it, on which a dictionary trains in milliseconds."""

from pathlib import Path

import numpy as np
import pandas as pd

LEAVES = ("effusion", "edema", "nodule", "mass", "catheter", "pacemaker")
PARENTS = {"finding": "root", "device": "root"}
PARENTS |= dict.fromkeys(LEAVES[:4], "finding") | dict.fromkeys(LEAVES[4:], "device")
#: Parameters that suit `write_data` and `write_ontology`.
TINY = {"atoms": 24, "k": 4, "epochs": 2, "batch_size": 32, "seeds": 2, "min_support": 3}
TINY |= {"dimensions": 4, "negatives": 3, "embedding_epochs": 3, "null_draws": 2, "retrieved": 2}


def write_ontology(path: Path, parents: dict[str, str] = PARENTS) -> Path:
    terms = ["[Term]\nid: T:root\nname: root\n"]
    terms += [f"[Term]\nid: T:{c}\nname: {c}\nis_a: T:{p}\n" for c, p in parents.items()]
    path.write_text("\n".join(["format-version: 1.2\nontology: tiny\n", *terms]), encoding="utf-8")
    return path


def write_data(folder: Path, *, mean=0.0, spread=1.0, seed=0, dtype="f4") -> Path:
    """200 rows of 12 features, two for each patient: 120 train, 20 val and 60 test rows.

    Each concept adds its own direction to the features. About a tenth of the rows have none.
    """
    rng = np.random.default_rng(seed)
    present = (rng.random((100, len(LEAVES))) < 0.3).repeat(2, axis=0)
    features = present @ rng.normal(size=(len(LEAVES), 12)) + 0.5 * rng.normal(size=(200, 12))
    features = (features - features.mean(0)) / features.std(0)
    rows = {
        "id": [f"r{n}" for n in range(200)],
        "concepts": ["|".join(np.array(LEAVES)[row]) for row in present],
        "patient": [f"p{n // 2}" for n in range(200)],
        "split": np.repeat(["train", "val", "test"], [120, 20, 60]),
    }
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv(folder / "rows.csv", index=False)
    np.save(folder / "features.npy", (mean + spread * features).astype(dtype))
    return folder


def write_photographs(folder, noise=0.3):
    """Four classes under two parents, for HCEP."""
    folder.mkdir()
    rng, labels = np.random.default_rng(0), np.arange(48) % 4
    np.save(folder / "features.npy", np.eye(6)[labels] + rng.normal(0, noise, (48, 6)))
    rows = {"id": range(48), "label": np.array(list("abcd"))[labels]}
    pd.DataFrame(rows).assign(split=["train"] * 32 + ["test"] * 16).to_csv(folder / "rows.csv")
    (folder / "hierarchy.csv").write_text("child,parent\nx,r\ny,r\na,x\nb,x\nc,y\nd,y\n")
    return folder
