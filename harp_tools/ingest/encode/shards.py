"""Rows encoded a shard at a time, here or on workers, and kept so that a run can resume."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import torch
from numpy.linalg import norm
from PIL import Image

from harp_core import HarpError
from harp_tools.cluster import Cluster
from harp_tools.ingest.encode.encoder import MODULE, Encoder, load_encoder
from harp_tools.ingest.encode.models import NAMES
from harp_tools.io.files import discard, read_json, real_path, whole_file, write_json
from harp_tools.io.images import UnreadableImage, read_image
from harp_tools.io.progress import Meter, Progress
from harp_tools.io.provenance import parse_encoder

_READERS = 4  # Pillow decodes outside the interpreter's lock
#: The settings that are options of `load_encoder`, and of the command.
_READING = ("layer", "site", "pooling", "precision")
_BLANK = "The image cell is blank."
Rows = list[list[Path]]


class Shard(NamedTuple):
    features: np.ndarray  #: rows × m, or rows × tokens × m; NaN where the row has a problem
    problems: np.ndarray  #: for each row, why it could not be encoded, or ""


def encode_shard(
    encoder: Encoder,
    rows: Sequence[Sequence[Path]],
    batch_size: int | None = None,
    advance: Callable[[int], None] = lambda images: None,
) -> Shard:
    """The mean features of each row's images. Reads those files, and writes nothing."""
    # A processor gains nothing from larger batches, and would be silent for longer.
    size = batch_size or (min(32, 2 * torch.get_num_threads()) if encoder.device == "cpu" else 32)
    failures: list[list[str]] = [[] for _ in rows]

    def read(number: int) -> list[tuple[int, torch.Tensor]]:
        images = []
        for path in rows[number]:
            try:
                images.append(encoder.tower.recipe(read_image(path, windowed=encoder.windowed)))
            except UnreadableImage as error:
                failures[number].append(str(error))
        return [(number, pixels) for pixels in images]

    features = None
    with ThreadPoolExecutor(_READERS) as pool:
        readable = chain.from_iterable(pool.map(read, range(len(rows))))
        # A processor that neither crops nor squeezes gives images of several shapes.
        for _, images in groupby(readable, lambda image: image[1].shape):
            while batch := list(islice(images, size)):
                outputs = encoder(torch.stack([pixels for _, pixels in batch]))
                if not np.isfinite(outputs).all():
                    raise HarpError(
                        f"{encoder.name} gives NaN or infinity. Check or download its weights."
                    )
                if features is None:
                    features = np.zeros((len(rows), *outputs.shape[1:]), np.float32)
                for (number, _), output in zip(batch, outputs, strict=True):
                    features[number] += output
                advance(len(batch))
    advance(sum(map(len, failures)))
    problems = [" ".join(own) if row else _BLANK for row, own in zip(rows, failures, strict=True)]
    if features is None:  # the shard still needs its shape
        blank = encoder.tower.recipe(Image.new("RGB", (224, 224)))
        features = encoder(blank[None]).repeat(len(rows), 0)
    for number, row in enumerate(rows):
        # A study that lacks one of its images would be another row: it gets no mean of the rest.
        features[number] /= np.nan if problems[number] else len(row)
    return Shard(features, np.array(problems))


def problem_of(row: list[Path]) -> str:
    """Why the row cannot be read here and now, or ""."""
    try:
        for path in row:
            read_image(path)
    except UnreadableImage as error:
        return str(error)
    return "" if row else _BLANK


def check_room(target: Path, work: Path, size: int) -> None:
    """Refuse unless the shards and the final file, each of `size` bytes, fit at the same time."""
    saved = sum(file.stat().st_size for file in work.glob("*.npz"))  # kept, or about to be deleted
    here, there = work.parent, real_path(target).parent  # the file may be a link to another disk
    together = here.stat().st_dev == there.stat().st_dev
    needs = {here: 2 * size - saved} if together else {here: size - saved, there: size}
    for place, need in needs.items():
        if need > (free := shutil.disk_usage(place).free):
            raise HarpError(
                f"The features take {in_units(size)}, and twice that while they are written. That "
                f"needs {in_units(need)} free in {place}, which has {in_units(free)}. Make room, "
                "move the folder to a larger disk, or encode fewer rows."
            )


def in_units(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def begin(work: Path, plan: dict[str, Any], overwrite: bool, sample: np.ndarray) -> None:
    """Keep an interrupted run only if it is this one. `sample` is the first row's features."""
    plan = json.loads(json.dumps(plan))
    if (work / "plan.json").exists() and any(work.glob("[0-9]*.npz")):
        earlier = read_json(work / "plan.json")
        changed = [key for key in plan if earlier.get(key) != plan[key]]
        if not changed and plan["model"].startswith(MODULE):  # its settings miss a change of code
            saved = np.load(work / "sample.npy")
            far = saved.shape != sample.shape or norm(saved - sample) > 0.02 * norm(sample)
            changed = ["output on the first row"] if far else []
        if not changed:
            return
        if not overwrite:
            raise HarpError(_conflict(work.parent, earlier, changed))
    discard(work)
    with whole_file(work / "sample.npy") as draft:
        np.save(draft, sample)
    write_json(work / "plan.json", plan)


def _conflict(folder: Path, earlier: dict[str, Any], changed: list[str]) -> str:
    changed = [key for key in changed if key != "encoder"] or changed  # it follows from the rest
    advice = ""
    named = not earlier.get("model", MODULE).startswith(MODULE)
    if named and set(changed) & {"model", "rows", *_READING}:
        then = [f"--{key} {earlier[key]}" for key in _READING if earlier[key] is not None]
        options = " ".join(["--encoder", earlier["model"], *then])
        advice = f"To go on, use the same rows.csv with {options}. "
    return (
        f"The interrupted run in {folder} differs in its {', '.join(changed)}. "
        f"{advice}To start again, give --overwrite."
    )


def encode_shards(
    model: Encoder,
    parts: dict[Path, Rows],
    batch_size: int | None,
    cluster: Cluster | None,
    device: str,
    progress: Progress,
) -> None:
    """Encode each file's rows into it, unless it is finished. `device` is the workers'."""
    files = [file for file, part in parts.items() if not _finished(file, part)]
    rows, todo = [row for part in parts.values() for row in part], [parts[file] for file in files]
    if done := len(rows) - sum(map(len, todo)):
        progress(f"Resuming: {done:,} rows are done.")
    images, waiting = sum(map(len, rows)), sum(len(row) for part in todo for row in part)
    meter = Meter(progress, "Images", images, images - waiting)
    here = enumerate(encode_shard(model, part, batch_size, meter.advance) for part in todo)
    for at, shard in _on_workers(cluster, device, model, todo, batch_size) if cluster else here:
        if cluster:
            meter.advance(sum(map(len, todo[at])))
        with whole_file(files[at]) as draft:
            np.savez(draft, features=shard.features, problems=shard.problems)
        done += len(shard.features)
        progress(f"{done:,} of {len(rows):,} rows are saved.")


def model_folder(encoder: str | Path) -> Path | None:
    name = parse_encoder(str(encoder)).model
    return Path(name).resolve() if name.lower() not in NAMES and Path(name).is_dir() else None


def identity(settings: dict[str, Any]) -> str:
    # A folder goes by its full path on a worker.
    return json.dumps(settings | {"encoder": None, "model": None})


def _on_workers(
    cluster: Cluster, device: str, model: Encoder, parts: list[Rows], batch_size: int | None
) -> Iterator[tuple[int, Shard]]:
    """Each part's place and shard. Workers write nothing, so one that lingers spoils nothing."""
    name, wanted = str(model_folder(model.name) or model.name), identity(model.settings())
    jobs = [partial(_worker_shard, name, device, wanted, part, batch_size) for part in parts]
    for position, shard in cluster.run(jobs):
        for row, problem in zip(parts[position], shard.problems, strict=True):
            if problem and not problem_of(row):
                raise HarpError(
                    f"A worker fails on an image that this machine reads. {problem} Keep the "
                    "images in a shared folder, with the same path on every machine."
                )
        yield position, shard


def _worker_shard(name: str, device: str, wanted: str, rows: Rows, batch_size: int | None) -> Shard:
    return encode_shard(_worker_encoder(name, device, wanted), rows, batch_size)


@lru_cache(maxsize=1)
def _worker_encoder(name: str, device: str, wanted: str) -> Encoder:
    """The caller's encoder, whose `identity` is `wanted`."""
    settings = json.loads(wanted)
    model = load_encoder(name, device=device, **{key: settings[key] for key in _READING})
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
    """Whether the shard is saved, and none of its failed rows can be read by now."""
    try:
        problems = read_shard(file).problems
    except (OSError, ValueError, EOFError, BadZipFile):
        return False
    return all(problem_of(rows[number]) for number in np.flatnonzero(problems != ""))
