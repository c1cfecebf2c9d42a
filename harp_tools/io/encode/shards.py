"""Rows encoded a shard at a time, here or on workers, and kept so that a run can resume."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import torch

from harp_core import HarpError
from harp_tools.io.cluster import Cluster
from harp_tools.io.encode.encoder import Encoder, load_encoder
from harp_tools.io.encode.models import NAMES
from harp_tools.io.files import discard, read_json, whole_file, write_json
from harp_tools.io.images import UnreadableImage, read_image
from harp_tools.io.progress import Progress

__all__: list[str] = []

_READERS = 4  # Pillow decodes outside the interpreter's lock
Rows = list[list[Path]]


class Shard(NamedTuple):
    features: np.ndarray  #: rows × m; NaN where the row has a problem
    problems: np.ndarray  #: for each row, why it could not be encoded, or ""


Work = Callable[[list[Rows]], Iterator[tuple[int, Shard]]]


def encode_shard(encoder: Encoder, rows: Sequence[Sequence[Path]], batch_size: int = 32) -> Shard:
    """The mean features of each row's images. Reads those files, and writes nothing."""
    problems = ["" if row else "The image cell is blank." for row in rows]

    def read(job: tuple[int, Path]) -> tuple[int, torch.Tensor | str]:
        try:
            return job[0], encoder.tower.recipe(read_image(job[1]))
        except UnreadableImage as error:
            return job[0], str(error)

    def readable(pool: ThreadPoolExecutor) -> Iterator[tuple[int, torch.Tensor]]:
        jobs = [(number, path) for number, row in enumerate(rows) for path in row]
        for number, result in pool.map(read, jobs):
            if isinstance(result, str):
                problems[number] = f"{problems[number]} {result}".strip()
            else:
                yield number, result

    width = encoder(torch.zeros(1, 3, *encoder.tower.recipe.size)).shape[1]
    features = np.zeros((len(rows), width), np.float32)
    with ThreadPoolExecutor(_READERS) as pool:
        images = readable(pool)
        while batch := list(islice(images, batch_size)):
            numbers, pixels = zip(*batch, strict=True)
            np.add.at(features, list(numbers), encoder(torch.stack(pixels)))
    if not np.isfinite(features).all():
        raise HarpError(f"{encoder.name} gives NaN or infinity. Download its weights again.")
    # A study that lacks one of its images would be another row, so it gets no mean of the rest.
    counts = [np.nan if problem else len(row) for row, problem in zip(rows, problems, strict=True)]
    return Shard(features / np.array(counts, np.float32)[:, None], np.array(problems))


def begin(work: Path, plan: dict[str, Any], overwrite: bool) -> None:
    plan = json.loads(json.dumps(plan))
    if (work / "plan.json").exists() and any(work.glob("[0-9]*.npz")):
        earlier = read_json(work / "plan.json")
        if not (changed := [key for key in plan if earlier.get(key) != plan[key]]):
            for draft in work.glob(".harp-*"):  # what the kill cut short
                draft.unlink()
            return
        if not overwrite:
            then = " ".join(
                f"--{k} {earlier.get(k)}" for k in ("encoder", "layer", "site", "pooling")
            )
            raise HarpError(
                f"The interrupted run in {work.parent} differs in its {', '.join(changed)}. To go "
                f"on, use the same rows.csv with {then}. To start again, give --overwrite."
            )
    discard(work)
    write_json(work / "plan.json", plan)


def encode_shards(
    shards: Work, rows: Rows, size: int, work: Path, progress: Progress
) -> list[Path]:
    """The files of all shards in order, encoding those that `work` lacks."""
    parts = {
        work / f"{start:09d}.npz": rows[start : start + size] for start in range(0, len(rows), size)
    }
    todo = [file for file, part in parts.items() if not _finished(file, part)]
    left = total = sum(len(parts[file]) for file in todo)
    if left < len(rows):
        progress(f"Resuming: {len(rows) - left:,} rows are done.")
    began = monotonic()
    for position, shard in shards([parts[file] for file in todo]):
        with whole_file(todo[position]) as draft:
            np.savez(draft, features=shard.features, problems=shard.problems)
        left -= len(shard.features)
        wait = timedelta(seconds=round((monotonic() - began) * left / (total - left)))
        progress(f"{len(rows) - left:,} of {len(rows):,} rows; {wait} to go.")
    return list(parts)


class Source(NamedTuple):
    """How a worker loads the caller's encoder."""

    name: str
    layer: int
    site: str | None
    pooling: str | None
    device: str
    identity: str


def model_folder(encoder: str | Path) -> Path | None:
    local = str(encoder).lower() not in NAMES and Path(encoder).is_dir()
    return Path(encoder).resolve() if local else None


def identity(settings: dict[str, Any]) -> str:
    return json.dumps(settings | {"encoder": None})  # a folder goes by its full path on a worker


def here(encoder: Encoder, batch_size: int, parts: list[Rows]) -> Iterator[tuple[int, Shard]]:
    return enumerate(encode_shard(encoder, part, batch_size) for part in parts)


def on_workers(
    cluster: Cluster, source: Source, batch_size: int, parts: list[Rows]
) -> Iterator[tuple[int, Shard]]:
    """Shards come back to be written here, so a worker that outlives the run can spoil nothing."""
    jobs = [partial(_worker_shard, source, part, batch_size) for part in parts]
    for position, shard in cluster.run(jobs):
        for row, problem in zip(parts[position], shard.problems, strict=True):
            if problem and _readable(row):
                raise HarpError(
                    f"A worker fails on an image that this machine reads. {problem} Keep the "
                    "images in a shared folder, with the same path on every machine."
                )
        yield position, shard


def _worker_shard(source: Source, rows: Rows, batch_size: int) -> Shard:
    return encode_shard(_worker_encoder(source), rows, batch_size)


@lru_cache(maxsize=1)
def _worker_encoder(source: Source) -> Encoder:
    name, layer, site, pooling, device, wanted = source
    model = load_encoder(name, layer=layer, site=site, pooling=pooling, device=device)
    if identity(model.settings()) != wanted:
        raise HarpError(
            f"A worker's copy of {name} differs from this machine's. "
            "Give --encoder a model folder that every machine shares."
        )
    return model


def read_shard(file: Path) -> Shard:
    with np.load(file) as saved:
        return Shard(saved["features"], saved["problems"])


def _finished(file: Path, rows: Rows) -> bool:
    """False too if a row that failed can now be read, as when a lost drive has come back."""
    try:
        problems = read_shard(file).problems
    except (OSError, ValueError, EOFError, BadZipFile):
        return False
    return not any(_readable(rows[number]) for number in np.flatnonzero(problems != ""))


def _readable(row: list[Path]) -> bool:
    try:
        return bool([read_image(path) for path in row])
    except UnreadableImage:
        return False
