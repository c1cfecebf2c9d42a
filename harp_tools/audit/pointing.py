"""A test of heat maps: does a class's atom point at that class, among four pictures?"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy import sparse

from harp_core import HarpError, metrics
from harp_core._blocks import mean_vector
from harp_core.dictionary import Dictionary
from harp_core.settings import Settings
from harp_core.training import train
from harp_tools.audit.heat import HeatMaps
from harp_tools.ingest.corpora import prepare
from harp_tools.ingest.encode import encode
from harp_tools.io.data import Data, load_data
from harp_tools.io.images import image_paths, read_image
from harp_tools.io.progress import Progress, silent
from harp_tools.io.provenance import seen_box
from harp_tools.io.tables import write_table

SIDE, MOST_MOSAICS = 448, 1000


def mosaics(
    folder: str | Path,
    *,
    encoder: str | Path = "dinov2",
    per_class: int = 25,
    atoms: int = 512,
    k: int = 16,
    epochs: int = 30,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Test heat maps on a folder with a subfolder of pictures for each class.

    A plain dictionary is trained on the tokens of ``per_class`` pictures of each class, and the
    rest make 2 × 2 mosaics. A case is a class that fills exactly one quarter of a mosaic.

    The table has a line for each ``class``, and a last for all: the ``cases``; the share in which
    the hottest patch of the class's atom is in that quarter, for the ``trained`` dictionary and
    for ``random`` weights; ``chance``; and the share in which the trained atom is ``silent``,
    which is a miss.
    """
    say = progress or silent
    settings = Settings(method="plain", atoms=atoms, k=k, epochs=epochs, seed=seed)
    rng = np.random.default_rng(seed)
    with TemporaryDirectory() as temporary:
        home = Path(temporary)
        prepare("folder", folder, home / "all", views="all", split="random", progress=say)
        known, rest = _divide(load_data(home / "all", features=False), per_class, rng)
        training = _encoded(known, home / "training", encoder, device, say)
        if training.grid is None or (box := seen_box(training.about, SIDE, SIDE)) is None:
            raise HarpError(f"The places of {encoder}'s patches are unknown. Use another encoder.")
        tiles = _deal(rest["label"].to_numpy(), rng)
        files = [str(home / f"{number}.png") for number in range(len(tiles))]
        for file, four in zip(files, tiles, strict=True):
            _mosaic(rest["image"].iloc[four].tolist(), box).save(file, compress_level=1)
        mixed = _encoded(pd.DataFrame({"image": files}), home / "mosaics", encoder, device, say)

        say("Training the dictionary.")
        trained = train(training.features, settings, device=device).dictionary
        labels, marks, cases = rest["label"].to_numpy()[tiles], pd.get_dummies(known["label"]), {}
        for name, model in {"trained": trained, "random": _random(training, settings)}.items():
            chosen = _class_atoms(model, training.features, marks.to_numpy())
            own = dict(zip(marks.columns, chosen, strict=True))
            cases[name] = _cases(HeatMaps(mixed, model, training.grid), own, labels)
    table = cases["trained"].rename(columns={"hit": "trained"})
    table.insert(2, "random", cases["random"]["hit"])
    table.insert(3, "chance", 1 / 4)
    groups = pd.concat([table.sort_values("class"), table.assign(**{"class": "(all)"})])
    by_class = groups.groupby("class", sort=False)
    return by_class.size().to_frame("cases").join(by_class.mean()).reset_index()


def _divide(data: Data, each: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `image` and `label` of the training pictures, and of other patients' pictures."""
    lines = [
        (str(paths[0]), labels[0], person)
        for cell, labels, person in zip(data.rows["image"], data.concepts, data.people, strict=True)
        if labels and len(labels) == len(paths := image_paths(cell, data.folder)) == 1
    ]
    table = pd.DataFrame(lines, columns=["image", "label", "person"])
    table = table.iloc[rng.permutation(len(table))]
    known = table.groupby("label").head(max(each, 0))
    rest = table[~table["person"].isin(known["person"])]
    if each < 1 or rest["label"].nunique() < 2:
        raise HarpError(
            f"--per-class is {each}. Give 1 or more, but few enough that two classes have "
            "pictures left for the mosaics."
        )
    return known, rest


def _encoded(
    table: pd.DataFrame, folder: Path, encoder: str | Path, device: str, say: Progress
) -> Data:
    folder.mkdir()
    write_table(table[["image"]].assign(id=np.arange(len(table))), folder / "rows.csv")
    if encode(folder, encoder=encoder, pooling="none", device=device, progress=say).unreadable:
        problem = pd.read_csv(folder / "unreadable.csv")["problem"][0]
        raise HarpError(f"{problem} Mend it, or remove it.")
    return load_data(folder)


def _deal(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(mosaics, 4) pictures. Each leads a mosaic, with three of other classes, in random order."""
    members, tiles = pd.Series(labels).groupby(labels).indices, []
    for lead, label in enumerate(labels[:MOST_MOSAICS]):
        others = [rows for name, rows in members.items() if name != label]
        three = rng.choice(len(others), 3, replace=len(others) < 3)
        tiles.append(rng.permutation([lead, *(rng.choice(others[other]) for other in three)]))
    return np.array(tiles)


def _mosaic(files: list[str], box: tuple[float, ...]) -> Image.Image:
    """Four whole pictures, row by row, which fill just the part that the encoder sees."""
    left, top, right, bottom = np.clip(box, 0, SIDE).round().astype(int).tolist()
    width, height = (right - left) // 2, (bottom - top) // 2
    canvas = Image.new("RGB", (SIDE, SIDE), "grey")
    for quarter, file in enumerate(files):
        corner = left + quarter % 2 * width, top + quarter // 2 * height
        canvas.paste(read_image(file).resize((width, height)), corner)
    return canvas


def _random(data: Data, settings: Settings) -> Dictionary:
    """Random unit atoms about the mean token, with no training."""
    mean = mean_vector(data.features, data.select("all")).float()
    draws = torch.randn(
        settings.atoms, len(mean), generator=torch.Generator().manual_seed(settings.seed)
    )
    unit = torch.nn.functional.normalize(draws)
    return Dictionary(
        encoder=unit, encoder_bias=-unit @ mean, decoder=unit, decoder_bias=mean, k=settings.k
    )


def _class_atoms(model: Dictionary, features: np.ndarray, marks: np.ndarray) -> list[int]:
    """Each class's atom of the best AUROC; of equals, the most active on that class."""
    codes = sparse.csr_array(model.encode(features) * model.norms)
    aurocs, mass = metrics.atom_aurocs(codes, marks), metrics.activation_mass(codes, marks)
    return np.lexsort((mass, aurocs))[:, -1].tolist()


def _cases(maps: HeatMaps, atoms: Mapping[str, int], labels: np.ndarray) -> pd.DataFrame:
    """`class, hit, silent`, for each class that is alone among a mosaic's 4 `labels`."""
    cases = []
    for row, four in enumerate(labels.tolist()):
        for quarter, drawn in enumerate(maps.of_row(row, [atoms[name] for name in four])):
            if four.count(four[quarter]) == 1:
                cell = np.unravel_index(drawn.argmax(), drawn.shape)
                lower, right = np.add(cell, 0.5) / drawn.shape >= 0.5
                fires = drawn.any()
                cases.append((four[quarter], fires and 2 * lower + right == quarter, not fires))
    return pd.DataFrame(cases, columns=["class", "hit", "silent"])
