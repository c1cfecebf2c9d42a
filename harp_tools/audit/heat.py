"""Where in a picture an atom fires."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harp_core._blocks import Matrix
from harp_core.dictionary import Dictionary
from harp_tools.audit.codes import of_images
from harp_tools.audit.inputs import load_codes
from harp_tools.io.data import Data
from harp_tools.io.images import image_paths
from harp_tools.io.provenance import seen_box


@dataclass(frozen=True, eq=False)
class HeatMaps:
    """Atoms' activations on the patches of DATA's pictures, from a dictionary or token codes."""

    data: Data
    source: Dictionary | Matrix
    grid: tuple[int, int]

    def of_row(self, row: int, atoms: list[int]) -> np.ndarray:
        """(atoms, rows, columns) activations. A dictionary's are those of unit-norm atoms."""
        if isinstance(self.source, Dictionary):
            self.data.check_unchanged()
            codes = self.source.encode(self.data.features[row])[:, atoms].toarray()
            codes *= self.source.decoder[atoms].norm(dim=1).numpy()
        else:
            count = self.grid[0] * self.grid[1]
            codes = of_images(self.source, count, row, row + 1)[:, atoms].toarray()
        return codes.T.reshape(len(atoms), *self.grid)

    def on_picture(self, name: str, atoms: list[int], size: tuple[int, int]) -> dict[int, Any]:
        """Each atom's map as the page draws it on the row `name`, unless that has several pictures.

        `size` is the picture's width and height. `box` is the grid's left, top, right and bottom,
        as shares of those.
        """
        row, seen = int((self.data.rows["id"] == name).argmax()), seen_box(self.data.about, *size)
        pictures = image_paths(self.data.rows["image"].iloc[row], self.data.folder)
        if seen is None or len(pictures) > 1:
            return {}
        box, maps = np.divide(seen, size * 2).tolist(), {}
        for atom, lines in zip(atoms, self.of_row(row, atoms).tolist(), strict=True):
            values = [[float(f"{value:.3g}") or 0 for value in line] for line in lines]
            maps[atom] = {"size": size, "box": box, "values": values}
        return maps


def for_data(
    data: Data, source: Dictionary | Path, trained_pooled: bool, notes: list[str]
) -> HeatMaps | None:
    """The heat maps of rows with tokens. Adds a note where none may be drawn."""
    if trained_pooled:
        why = "the dictionary was trained on pooled features, and such maps failed our tests"
    elif data.restricted or "image" not in data.rows:
        why = "there are no pictures to show"
    elif data.grid is None:
        why = "features.json gives no grid that holds the tokens"
    elif seen_box(data.about, 640, 480) is None:
        why = "features.json does not say which part of a picture the encoder saw"
    else:
        codes = load_codes(source, len(data.rows)) if isinstance(source, Path) else source
        return HeatMaps(data, codes, data.grid)
    notes.append(f"There are no heat maps: {why}.")
    return None
