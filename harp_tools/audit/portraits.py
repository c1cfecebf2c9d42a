"""A linear map from features to pixels, which draws an atom as a change of the average image."""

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
from harp_core.hierarchy import unit_rows
from harp_tools.io.checkpoints.tensors import read_tensors
from harp_tools.io.data import Data
from harp_tools.io.images import image_paths, read_image
from harp_tools.io.progress import Progress, metered, silent

FILE, SIDE, COMPONENTS = "portraits.safetensors", 96, 64
#: Patients. With fewer, a portrait could resemble one of them.
LEAST, MOST = 100, 2000
#: A component that fewer patients make up, in effect, is a picture of them.
LEAST_IN_COMPONENT = 10
#: Atoms on a page. Each adds about 4 kB.
MOST_DRAWN = 400
LABEL = "A computed picture, of no patient."
#: The colours of a darker and a lighter pixel, which colour-blind readers can tell apart.
DARKER, LIGHTER = np.array([0, 114, 178]), np.array([213, 94, 0])


class Portraits(NamedTuple):
    mean_features: np.ndarray  #: (m,)
    mean_image: np.ndarray  #: (s, s) grey, from 0 to 1.
    basis: np.ndarray  #: (K, s, s) the images' leading principal components.
    weights: np.ndarray  #: (m, K) from features to those.
    explained: float | None = None  #: The share of held-out pixel variance that it predicts.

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

    def of_atoms(self, typical: pd.Series, decoder: np.ndarray) -> dict[int, np.ndarray]:
        """Draw the first atoms of a series of their typical activations at unit norm."""
        typical = typical.dropna().head(MOST_DRAWN)  # an atom of a few patients could draw them
        steps = typical.to_numpy()[:, None] * unit_rows(decoder[typical.index])
        return dict(zip(typical.index.tolist(), map(self.draw, steps), strict=True))


def for_data(data: Data, seed: int, progress: Progress, notes: list[str]) -> Portraits | None:
    """The folder's own map, or else one fitted to its images. Adds a note if that fails."""
    if data.tokens:
        notes.append("There are no portraits: they need pooled features.")
        return None
    if (own := stored(data)) or data.restricted or "image" not in data.rows:
        return own
    if not (fitted := fit(data, data.select("all"), seed, progress)):
        why = f"they need {LEAST} patients with a readable row of one image"
    elif not fitted.explained:
        why = "the features predict nothing of held-out images"
    else:
        return fitted
    notes.append(f"There are no portraits: {why}.")
    return None


def stored(data: Data) -> Portraits | None:
    """The map that came with a DATA folder, unless that is restricted."""
    if data.restricted or not (path := data.folder / FILE).is_file():
        return None
    names = Portraits._fields[:4]
    tensors = read_tensors(path, *names)
    mean, image, basis, weights = [tensors[name].to(torch.float32).numpy() for name in names]
    fits = weights.shape == (data.features.shape[1], len(basis)) and mean.shape == weights.shape[:1]
    if not (fits and image.ndim == 2 and basis.shape[1:] == image.shape):
        raise HarpError(f"{path} does not fit the features beside it. Delete it.")
    share = data.about.get("portraits_explained")
    return Portraits(mean, image, basis, weights, share if isinstance(share, float) else None)


def fit(data: Data, rows: np.ndarray, seed: int, progress: Progress = silent) -> Portraits | None:
    """Fit on one image of each patient among these rows. None if too few can be read."""
    cells = data.rows["image"].tolist()
    files: dict[int, tuple[int, Path]] = {}
    for row in np.random.default_rng(seed).permutation(rows).tolist():
        if len(files) == MOST:
            break
        # A study's features are the mean over its images, so only rows of one image will do.
        paths = [] if data.people[row] in files else image_paths(cells[row], data.folder)
        if len(paths) == 1 and np.isfinite(data.features[row]).all():
            files[data.people[row]] = row, paths[0]
    with ThreadPoolExecutor(4) as pool:
        chosen = metered([row for row, _ in files.values()], progress, "Images read for portraits")
        read = zip(chosen, pool.map(_pixels, [path for _, path in files.values()]), strict=True)
        pixels = {row: image for row, image in read if image is not None}
    if len(pixels) < LEAST:
        return None
    images = np.stack(list(pixels.values()))
    x, held = np.asarray(data.features[list(pixels)], np.float32), np.arange(len(images)) % 5 == 0
    trial = _regression(x[~held], images[~held], seed)
    change = images[held] - trial.mean_image
    error = np.square(change - trial.change(x[held] - trial.mean_features)).sum()
    explained = max(float(1 - error / np.square(change).sum()), 0) if change.any() else 0.0
    return _regression(x, images, seed)._replace(explained=explained)


def _regression(x: np.ndarray, images: np.ndarray, seed: int) -> Portraits:
    """A ridge from (n, m) features to the leading components of (n, s, s) images."""
    mean, average = x.mean(axis=0), images.mean(axis=0)
    x, pixels = x - mean, (images - average).reshape(len(x), -1)
    loadings, _, basis = randomized_svd(pixels, min(COMPONENTS, len(x) // 10), random_state=seed)
    basis[1 / (loadings**4).sum(axis=0) < LEAST_IN_COMPONENT] = 0
    penalties = max(np.square(x).sum() / x.shape[1], 1e-12) * np.logspace(-3, 2, 11)
    ridge = RidgeCV(penalties, fit_intercept=False).fit(x, pixels @ basis.T)
    return Portraits(mean, average, basis.reshape(-1, SIDE, SIDE), ridge.coef_.T)


def _pixels(file: Path) -> np.ndarray | None:
    try:
        small = read_image(file).convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    except HarpError:
        return None
    return np.asarray(small, np.float32) / 255
