"""A linear map from features to pixels, which draws an atom as a change of the average image."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import RidgeCV
from sklearn.utils.extmath import randomized_svd

from harp_core import HarpError
from harp_tools.io.checkpoints.tensors import read_tensors
from harp_tools.io.data import Data
from harp_tools.io.files import read_json
from harp_tools.io.images import image_paths, read_image
from harp_tools.io.progress import Meter, Progress, silent

__all__: list[str] = []

FILE, SIDE, COMPONENTS = "portraits.safetensors", 96, 64
#: With fewer images, a portrait could resemble one of them.
LEAST, MOST = 100, 2000
LABEL = "A computed picture, of no patient."
#: The colours of a darker and a lighter pixel, which colour-blind readers can tell apart.
DARKER, LIGHTER = np.array([0, 114, 178]), np.array([213, 94, 0])


class Portraits(NamedTuple):
    mean_features: np.ndarray  #: (m,)
    mean_image: np.ndarray  #: (s, s) grey, from 0 to 1.
    basis: np.ndarray  #: (K, s, s) the images' leading principal components.
    weights: np.ndarray  #: (m, K) from features to those.
    explained: float = np.nan  #: The share of held-out images' pixel variance that it predicts.

    def change(self, directions: np.ndarray) -> np.ndarray:
        """(..., m) steps in feature space → (..., s, s) steps from the average image."""
        return np.tensordot(directions @ self.weights, self.basis, 1)

    def draw(self, direction: np.ndarray) -> np.ndarray:
        """(s, 2s, 3) bytes: the picture, beside its change, scaled to fill its colours."""
        change = self.change(direction)[..., None]
        grey = 255 * (self.mean_image[..., None] + change).clip(0, 1).repeat(3, axis=2)
        strength = abs(change) / (abs(change).max() or 1)
        tinted = 255 + strength * (np.where(change > 0, LIGHTER, DARKER) - 255)
        return np.hstack([grey, tinted]).round().astype(np.uint8)


def stored(data: Data) -> Portraits | None:
    """The map that came with a DATA folder."""
    if not (path := data.folder / FILE).is_file():
        return None
    names = Portraits._fields[:4]
    tensors = read_tensors(path, *names)
    mean, image, basis, weights = [tensors[name].to(torch.float32).numpy() for name in names]
    fits = weights.shape == (data.features.shape[1], len(basis)) and mean.shape == weights.shape[:1]
    if not (fits and image.ndim == 2 and basis.shape[1:] == image.shape):
        raise HarpError(f"{path} does not fit the features beside it. Delete it.")
    explained = (
        read_json(about).get("portraits_explained")
        if (about := path.with_name("features.json")).exists()
        else None
    )
    share = explained if isinstance(explained, float) else np.nan
    return Portraits(mean, image, basis, weights, share)


def fit(data: Data, rows: np.ndarray, seed: int, progress: Progress = silent) -> Portraits | None:
    """From these rows' images, less a fifth of the patients. None if too few can be read."""
    cells = data.rows["image"].tolist()
    rows = np.random.default_rng(seed).permutation(rows)
    # A study's features are the mean over its images, so only rows of one image will do.
    files = {
        row: paths[0]
        for row in rows[: 2 * MOST]
        if len(paths := image_paths(cells[row], data.folder)) == 1
    }
    chosen = list(files)[:MOST]
    read = _pixels([files[row] for row in chosen], progress) if len(chosen) >= LEAST else []
    rows = np.array(
        [row for row, pixels in zip(chosen, read, strict=False) if pixels is not None], int
    )
    held = np.isin(data.patients[rows], pd.unique(data.patients[rows])[::5])
    if len(rows) < LEAST or held.mean() > 0.5:
        return None
    pixels = np.stack([one for one in read if one is not None]).reshape(len(rows), -1)
    x = np.asarray(data.features[rows], np.float32)
    mean, average = x[~held].mean(axis=0), pixels[~held].mean(axis=0)
    x, pixels = x - mean, pixels - average
    basis = randomized_svd(pixels[~held], min(COMPONENTS, len(rows) // 10), random_state=seed)[2]
    penalties = max(np.square(x).sum() / x.shape[1], 1e-12) * np.logspace(-3, 2, 11)
    ridge = RidgeCV(penalties, fit_intercept=False).fit(x[~held], pixels[~held] @ basis.T)
    error = np.square(pixels[held] - ridge.predict(x[held]) @ basis).sum()
    explained = float(1 - error / max(np.square(pixels[held]).sum(), 1e-12))
    image = average.reshape(SIDE, SIDE)
    return Portraits(mean, image, basis.reshape(-1, SIDE, SIDE), ridge.coef_.T, explained)


def _pixels(files: Sequence[Path], progress: Progress) -> list[np.ndarray | None]:
    meter = Meter(progress, "Images read for portraits", len(files))

    def read(file: Path) -> np.ndarray | None:
        meter.advance()
        try:
            small = read_image(file).convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        except HarpError:
            return None
        return np.asarray(small, np.float32) / 255

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(read, files))
