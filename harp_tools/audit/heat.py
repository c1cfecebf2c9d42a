"""Where in a picture an atom fires."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harp_core._blocks import Matrix
from harp_core.dictionary import Dictionary
from harp_tools.audit import tokens
from harp_tools.audit.inputs import load_codes
from harp_tools.io.crops import seen_box
from harp_tools.io.data import Data
from harp_tools.io.images import image_paths


class HeatMap(NamedTuple):
    """One atom's activations on one picture's patches."""

    values: np.ndarray  #: (rows, columns)
    about: dict[str, Any]  #: `features.json`

    def place(self, size: tuple[int, int]) -> dict[str, Any] | None:
        """What the page draws on a picture of that width and height; None if the crop is unknown.

        `box` is the grid's left, top, right and bottom, as shares of the picture.
        """
        if (seen := seen_box(self.about, *size)) is None:
            return None
        values = [[float(f"{value:.3g}") or 0 for value in line] for line in self.values.tolist()]
        return {"size": size, "box": np.divide(seen, size * 2).tolist(), "values": values}

    def hottest(self, size: tuple[int, int]) -> tuple[float, float] | None:
        """The middle of the hottest patch as `place` puts it; None if the atom is silent."""
        if not (self.values.any() and (placed := self.place(size))):
            return None
        left, top, right, bottom = placed["box"]
        cell = np.unravel_index(self.values.argmax(), self.values.shape)
        down, across = np.add(cell, 0.5) / self.values.shape
        return left + across * (right - left), top + down * (bottom - top)


@dataclass(frozen=True, eq=False)
class HeatMaps:
    """Atoms' activations on the patches of DATA's pictures, from a dictionary or token codes."""

    data: Data
    source: Dictionary | Matrix
    about: dict[str, Any]  #: `features.json`
    grid: tuple[int, int]

    def of_row(self, row: int, atoms: list[int]) -> list[HeatMap]:
        """A map for each atom. A dictionary's activations are those of unit-norm atoms."""
        if isinstance(self.source, Dictionary):
            self.data.check_unchanged()
            codes = self.source.encode(self.data.features[row])[:, atoms].toarray()
            codes *= self.source.decoder[atoms].norm(dim=1).numpy()
        else:
            count = self.grid[0] * self.grid[1]
            codes = tokens.of_images(self.source, count, row, row + 1)[:, atoms].toarray()
        return [HeatMap(values.reshape(self.grid), self.about) for values in codes.T]

    def of_examples(self, samples: pd.DataFrame) -> dict[tuple[int, str], HeatMap]:
        """The map of each `atom` and `id`, but for a row of several pictures."""
        rows, found = pd.Index(self.data.rows["id"]), {}
        for name, own in samples.groupby("id")["atom"]:
            row, atoms = int(rows.get_indexer_for([name])[0]), own.tolist()
            if len(image_paths(self.data.rows["image"].iloc[row], self.data.folder)) == 1:
                for atom, drawn in zip(atoms, self.of_row(row, atoms), strict=True):
                    found[atom, str(name)] = drawn
        return found


def for_data(
    data: Data, source: Dictionary | Path, count: int, trained_pooled: bool, notes: list[str]
) -> HeatMaps | None:
    """The heat maps of rows with `count` tokens. Adds a note where none may be drawn."""
    about, grid = tokens.described(data)
    if trained_pooled:
        why = "the dictionary was trained on pooled features, and such maps failed our tests"
    elif data.restricted or "image" not in data.rows:
        why = "there are no pictures to show"
    elif grid is None or grid[0] * grid[1] != count:
        why = "features.json gives no grid that holds the tokens"
    elif seen_box(about, 640, 480) is None:
        why = "features.json does not say which part of a picture the encoder saw"
    else:
        codes = load_codes(source, len(data.rows)) if isinstance(source, Path) else source
        return HeatMaps(data, codes, about, grid)
    notes.append(f"There are no heat maps: {why}.")
    return None
