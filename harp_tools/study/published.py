"""What the package holds of a chapter: its published figures, and those of `make long`."""

from collections.abc import Mapping

import pandas as pd

from harp_tools.io.files import bundled, read_json
from harp_tools.study.manifest import read_manifest


def has_parameters(chapter: str, own: Mapping[str, object]) -> bool:
    """Whether the chapter was published with these values of its own parameters."""
    path = bundled("book", "results", chapter, "settings.json")
    published = read_json(path).get("parameters", {}) if path.exists() else own
    # `long` decides whether a figure is computed, and not what it is.
    return {**published, "long": None} == {**own, "long": None}


def figures(chapter: str) -> pd.DataFrame | None:
    """The chapter's published manifest, if it has one."""
    path = bundled("book", "results", chapter, "manifest.csv")
    return read_manifest(path) if path.exists() else None


def long_figures(chapter: str) -> tuple[pd.DataFrame, str]:
    """The manifest of the chapter's last long run, and the command and commit that made it."""
    folder = bundled("book", "long")
    maker = (folder / f"{chapter}.txt").read_text(encoding="utf-8").strip()
    return read_manifest(folder / f"{chapter}.csv"), maker
