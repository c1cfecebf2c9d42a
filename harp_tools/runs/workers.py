"""Has a cluster's workers fill entries of the shared cache."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from harp_core import HarpError
from harp_tools import cluster
from harp_tools.io.data.ontology import AUTO
from harp_tools.io.files import cache_folder, user_path, using_cache
from harp_tools.runs.cache import LIBRARIES, Entry
from harp_tools.runs.presets import Preset

#: Makes an entry, here or on a worker, so it must pickle: a `partial` of a module's function.
Maker = Callable[[], Entry]


def own_files(preset: Preset) -> dict[str, str]:
    """The training inputs that are not bundled, by paths that hold in any working folder."""
    data, ontology = user_path(preset.data), user_path(preset.ontology)
    paths = {"data": data} if os.access(data / "rows.csv", os.F_OK) else {}
    if preset.ontology not in ("chest", AUTO) and os.access(ontology, os.F_OK):
        paths["ontology"] = ontology
    # A link keeps its own name, since the suffix tells an ontology's format.
    return {name: str(path.parent.resolve() / path.name) for name, path in paths.items()}


def connect(
    scheduler: str, preset: Preset, progress: Callable[[str], None]
) -> AbstractContextManager[cluster.Cluster]:
    reads = (os.path.normpath(path) for path in own_files(preset).values())
    return cluster.connect(
        scheduler, progress, shared=cache_folder(), reads=reads, libraries=LIBRARIES
    )


def fill(
    scheduler: str, preset: Preset, makers: Iterable[Maker], progress: Callable[[str], None]
) -> None:
    """Return once every entry is in the cache."""
    entries = ((make(), make) for make in makers)
    missing = {entry.key: (entry.path, make) for entry, make in entries if not entry.path.exists()}
    if not missing:
        return
    jobs = [partial(_fill, cache_folder(), key, make) for key, (_, make) in missing.items()]
    paths = [path for path, _ in missing.values()]
    with connect(scheduler, preset, progress) as workers:
        for position, _ in workers.run(jobs):
            if not cluster.visible(paths[position]):
                raise HarpError(
                    f"A worker wrote {paths[position]}, but it is not here. "
                    "Point HARP_CACHE to a folder that every machine shares."
                )


def _fill(cache: Path, key: str, make: Maker) -> None:
    with using_cache(cache):
        entry = make()
        if entry.key != key:
            raise HarpError(
                "A worker reads other data or another ontology than this machine does, or lacks "
                "a change made to the code in this kernel. Keep the files in a shared folder, and "
                "leave them and the code unchanged during the run."
            )
        entry.fill()
