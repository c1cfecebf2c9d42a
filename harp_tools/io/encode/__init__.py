"""From the images in ``rows.csv`` to ``features.npy``, in shards that outlive a kill."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import torch
from filelock import FileLock, Timeout

from harp_core import HarpError
from harp_tools.io.cluster import Cluster, connect
from harp_tools.io.data import load_data
from harp_tools.io.drafts import discard
from harp_tools.io.encode.encoder import Encoder, load_encoder
from harp_tools.io.encode.models import NAMES
from harp_tools.io.extras import require
from harp_tools.io.files import read_json, whole_file, write_json
from harp_tools.io.images import UnreadableImage, image_paths, read_image
from harp_tools.io.progress import Progress, silent
from harp_tools.io.tables import write_table

__all__ = ["Encoded", "encode"]

#: The most work that a kill can lose.
SHARD_ROWS = 256
_WORK = ".encoding"
_READERS = 4  # Pillow decodes outside the interpreter's lock
_LIBRARIES = ("pillow", "pydicom", "transformers")

Rows = list[list[Path]]


class Shard(NamedTuple):
    features: np.ndarray  #: rows × m; NaN where the row has a problem
    problems: np.ndarray  #: for each row, why it could not be encoded, or ""


class Encoded(NamedTuple):
    """What :func:`encode` wrote."""

    path: Path  #: Of ``features.npy``.
    shape: tuple[int, int]  #: Rows and features.
    unreadable: int  #: The number of rows listed in ``unreadable.csv``.
    notes: tuple[str, ...]  #: Warnings, which ``progress`` was given too.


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


def encode(
    data: str | Path,
    *,
    encoder: str | Path = "dinov2",
    layer: int = -1,
    site: str | None = None,
    pooling: str | None = None,
    batch_size: int = 32,
    device: str = "auto",
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Encoded:
    """Write DATA's ``features.npy`` and ``features.json``, going on from an interrupted run.

    ``encoder`` is ``dinov2``, ``clip``, ``biomedclip``, a Hugging Face name, a local folder or
    ``timm:NAME``. ``layer`` counts blocks from 0, or from the end if negative. ``site`` is
    ``norm``, ``block`` or ``mlp``, and ``pooling`` is ``cls``, ``mean`` or ``cls+mean``; left
    out, they follow the encoder.

    A row with an unreadable image holds NaN, and is listed in ``unreadable.csv``. ``overwrite``
    replaces earlier features, and drops an interrupted run that had other settings or rows.
    With the address of a Dask ``scheduler``, its workers do the encoding.
    """
    progress = progress or silent
    if batch_size < 1:
        raise HarpError("A batch cannot be empty. Give --batch-size 1 or more.")
    loaded = load_data(data, features=False)
    folder, table = loaded.folder, loaded.rows
    if "image" not in table:
        raise HarpError(f"{folder / 'rows.csv'} has no 'image' column. Add each image's path.")
    target, work = folder / "features.npy", folder / _WORK
    rows = [image_paths(cell, folder) for cell in table["image"].tolist()]
    with _alone(folder), ExitStack() as stack:
        if target.exists() and not overwrite:
            raise HarpError(f"{target} exists. Give --overwrite to replace it.")
        if not any(path.is_file() for row in rows for path in row):
            raise HarpError(
                f"None of the images in {folder / 'rows.csv'} exists; the first is "
                f"{table['image'][0]!r}. Give paths that are absolute, or relative to {folder}."
            )
        require("pydicom", "encode")  # now, not hours later at the first DICOM file
        cluster = None
        if scheduler is not None:
            reads = [folder, *filter(None, [_model_folder(encoder)])]
            cluster = stack.enter_context(
                connect(scheduler, progress, reads=reads, libraries=_LIBRARIES)
            )
            device = cluster.device(device)
        # With a cluster, this copy only gives the settings.
        here = "cpu" if cluster else device
        model = load_encoder(encoder, layer=layer, site=site, pooling=pooling, device=here)
        settings = model.settings()
        listed = json.dumps([table["id"].tolist(), table["image"].tolist()]).encode()
        plan = {"rows": hashlib.sha256(listed).hexdigest(), "shard size": SHARD_ROWS}
        _begin(work, settings | plan, overwrite)
        where = f"the workers' {device}" if cluster else model.device
        progress(f"Encoding {len(rows):,} rows with {model.name} on {where}.")

        def shards(parts: list[Rows]) -> Iterator[tuple[int, Shard]]:
            if cluster:
                name = str(_model_folder(encoder) or encoder)
                source = _Source(name, layer, site, pooling, device, _identity(settings))
                return _on_workers(cluster, source, parts, batch_size)
            return enumerate(encode_shard(model, part, batch_size) for part in parts)

        files = _encode_shards(shards, rows, work, progress)
        result = _publish(folder, table, files, settings)
        discard(work)
    for note in result.notes:
        progress(note)
    return result


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / f"{_WORK}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise HarpError(f"Another `harp encode` is at work in {folder}. Wait for it.") from None
    except OSError as error:
        raise HarpError(f"Cannot write in {folder}: {error.strerror}. Copy it elsewhere.") from None
    try:
        yield
    finally:
        lock.release()


def _begin(work: Path, plan: dict[str, Any], overwrite: bool) -> None:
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


def _encode_shards(
    shards: Callable[[list[Rows]], Iterator[tuple[int, Shard]]],
    rows: Rows,
    work: Path,
    progress: Progress,
) -> list[Path]:
    parts = {
        work / f"{start:09d}.npz": rows[start : start + SHARD_ROWS]
        for start in range(0, len(rows), SHARD_ROWS)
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


class _Source(NamedTuple):
    """How a worker loads the caller's encoder."""

    name: str
    layer: int
    site: str | None
    pooling: str | None
    device: str
    identity: str


def _model_folder(encoder: str | Path) -> Path | None:
    local = str(encoder).lower() not in NAMES and Path(encoder).is_dir()
    return Path(encoder).resolve() if local else None


def _identity(settings: dict[str, Any]) -> str:
    return json.dumps(settings | {"encoder": None})  # a folder goes by its full path on a worker


def _on_workers(
    cluster: Cluster, source: _Source, parts: list[Rows], batch_size: int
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


def _worker_shard(source: _Source, rows: Rows, batch_size: int) -> Shard:
    return encode_shard(_worker_encoder(source), rows, batch_size)


@lru_cache(maxsize=1)
def _worker_encoder(source: _Source) -> Encoder:
    name, layer, site, pooling, device, identity = source
    model = load_encoder(name, layer=layer, site=site, pooling=pooling, device=device)
    if _identity(model.settings()) != identity:
        raise HarpError(
            f"A worker's copy of {name} differs from this machine's. "
            "Give --encoder a model folder that every machine shares."
        )
    return model


def _read_shard(file: Path) -> Shard:
    with np.load(file) as saved:
        return Shard(saved["features"], saved["problems"])


def _finished(file: Path, rows: Rows) -> bool:
    """False too if a row that failed can now be read, as when a lost drive has come back."""
    try:
        problems = _read_shard(file).problems
    except (OSError, ValueError, EOFError, BadZipFile):
        return False
    return not any(_readable(rows[number]) for number in np.flatnonzero(problems != ""))


def _readable(row: list[Path]) -> bool:
    try:
        return bool([read_image(path) for path in row])
    except UnreadableImage:
        return False


def _publish(
    folder: Path, table: pd.DataFrame, files: list[Path], settings: dict[str, Any]
) -> Encoded:
    target, listing = folder / "features.npy", folder / "unreadable.csv"
    described = folder / "features.json"
    earlier = read_json(described) if described.exists() else {}
    kept = {key: earlier[key] for key in ("title", "unit", "concept_source") if key in earlier}
    shape = (len(table), _read_shard(files[0]).features.shape[1])
    problems: list[str] = []
    low, high = np.full(shape[1], np.inf), np.full(shape[1], -np.inf)
    with whole_file(target) as draft, ExitStack() as beside:
        # Plain writes: a full disk under a memory map kills the process without a message.
        with draft.open("wb") as out:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(out, header)
            for shard in map(_read_shard, files):
                out.write(shard.features.astype("<f4").tobytes())
                problems += shard.problems.tolist()
                low = np.fmin(low, np.fmin.reduce(shard.features))
                high = np.fmax(high, np.fmax.reduce(shard.features))
            out.flush()
            os.fsync(out.fileno())
        if all(problems):
            raise HarpError(f"No row of {folder / 'rows.csv'} could be read. {problems[0]}")
        failed = table[["id", "image"]].assign(problem=problems).query("problem != ''")
        write_json(beside.enter_context(whole_file(described)), kept | settings)
        if len(failed):
            write_table(failed, beside.enter_context(whole_file(listing)))
        # Only renames remain, so a full disk has cost nothing. Old features go first and new
        # ones come last, so none lie beside the wrong settings.
        target.resolve().unlink(missing_ok=True)
        listing.unlink(missing_ok=True)
    notes = []
    if len(failed):
        notes.append(
            f"{len(failed):,} of {len(table):,} rows could not be read, and will be left out of "
            f"every split. {listing} says why. Mend them and give --overwrite to have them back."
        )
    # Batches of different sizes round differently, so equal images are only nearly equal.
    if len(table) - len(failed) > 1 and (high - low).max() <= 1e-4 * np.abs(high).max():
        notes.append(
            "Warning: the features are constant, the same for every row, so nothing can be "
            "learned from them. Check that the images differ and are not blank."
        )
    return Encoded(target, shape, len(failed), tuple(notes))
