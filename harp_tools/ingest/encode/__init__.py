"""From the images in ``rows.csv`` to ``features.npy``, in shards that outlive a kill."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor, nn

from harp_core import HarpError
from harp_tools.cluster import connect
from harp_tools.ingest.encode import shards
from harp_tools.ingest.encode.encoder import load_encoder
from harp_tools.ingest.encode.layout import layout
from harp_tools.ingest.encode.modules import module_encoder
from harp_tools.io.data import load_data
from harp_tools.io.extras import require
from harp_tools.io.files import claimed, digest, discard, flush, read_json, whole_file, write_json
from harp_tools.io.images import image_paths, read_image
from harp_tools.io.outputs import Output
from harp_tools.io.progress import Progress, announce_device, silent
from harp_tools.io.tables import check_names, some, write_table

__all__ = ["Encoded", "encode"]

#: The most work that a kill can lose.
SHARD_ROWS = 256
#: A shard is held in memory, so one of tokens has fewer rows.
SHARD_BYTES = 2**27
_WORK = ".encoding"
_USERS_KEYS = ("title", "unit", "concept_source", "restricted")
_LIBRARIES = ("pillow", "pydicom", "transformers")


class Encoded(NamedTuple):
    """What :func:`encode` wrote."""

    path: Path  #: Of ``features.npy``.
    shape: tuple[int, ...]  #: Rows and features, or rows, tokens and features.
    unreadable: int  #: The number of rows listed in ``unreadable.csv``.
    notes: tuple[str, ...]  #: Warnings, which ``progress`` was given too.


def encode(
    data: str | Path,
    *,
    encoder: str | Path | nn.Module = "dinov2",
    preprocess: Callable[[Image.Image], Tensor] | None = None,
    prefix_tokens: int | None = None,
    grid: tuple[int, int] | None = None,
    layer: int = -1,
    site: str | None = None,
    pooling: str | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    precision: str | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Encoded:
    """Write DATA's ``features.npy`` and ``features.json``, going on from an interrupted run.

    ``encoder`` is ``dinov2``, ``siglip``, ``clip``, ``biomedclip``, a Hugging Face name, a local
    folder, ``timm:NAME``, or the ``encoder`` of another folder's ``features.json``. ``layer``
    counts blocks from 0, or from the end if negative. ``site`` is ``norm``, ``block``, ``mlp`` or
    ``embedding``, and ``pooling`` is ``cls``, ``mean``, ``cls+mean``, or ``none`` for every patch
    token; left out, they follow the encoder. ``precision`` is ``float32``, the default, or
    ``bfloat16``. ``batch_size`` defaults to 32 on a GPU, and two images for each thread on a CPU.

    ``encoder`` may also be a module, with ``preprocess``, from an RGB picture to one input tensor.
    If it gives tokens and is not from transformers or timm, ``prefix_tokens`` counts the class and
    register tokens that come first, and ``grid`` is the rows and columns of the rest.

    A row with an unreadable image holds NaN, and is listed in ``unreadable.csv``. ``overwrite``
    replaces features that are not ours, or that had other settings or rows, and likewise an
    interrupted run.
    With the address of a Dask ``scheduler``, its workers do the encoding.
    """
    progress = progress or silent
    if batch_size is not None and batch_size < 1:
        raise HarpError("A batch cannot be empty. Give --batch-size 1 or more.")
    if isinstance(encoder, nn.Module):
        if scheduler is not None:
            raise HarpError("Workers cannot load a module. Leave out `scheduler`, or name a model.")
        if layer != -1 or site:
            raise HarpError("A module is read at its output. Leave out `layer` and `site`.")
    elif (preprocess, prefix_tokens, grid) != (None, None, None):
        raise HarpError("Only a module takes `preprocess`, `prefix_tokens` and `grid`.")
    label = type(encoder).__name__ if isinstance(encoder, nn.Module) else str(encoder)
    loaded = load_data(data, features=False)
    folder, table = loaded.folder, loaded.rows
    if "image" not in table:
        raise HarpError(f"{folder / 'rows.csv'} has no 'image' column. Add each image's path.")
    target, work = folder / "features.npy", folder / _WORK
    rows = [image_paths(cell, folder) for cell in table["image"].tolist()]
    with claimed(target), ExitStack() as stack:
        check_names([str(folder), label])
        require("pydicom", "encode")  # now, not hours later at the first DICOM file
        first = next((row for row in rows if not shards.problem_of(row)), None)
        if first is None:
            problem = shards.problem_of(next(filter(None, rows), []))
            raise HarpError(
                f"No row of {folder / 'rows.csv'} could be read. {problem} Give the paths of "
                f"images, absolute or relative to {folder}."
            )
        cluster = None
        if scheduler is not None:
            local = shards.model_folder(label)
            reads = [folder, local] if local else [folder]
            cluster = stack.enter_context(
                connect(scheduler, progress, reads=reads, libraries=_LIBRARIES)
            )
            device = cluster.device(device)
        else:
            device = announce_device(device, progress)
            progress(f"Loading {label}.")
        # With a cluster, this copy only gives the settings.
        here = "cpu" if cluster else device
        how: dict[str, Any] = {"pooling": pooling, "device": here, "precision": precision}
        if isinstance(encoder, nn.Module):
            how |= {"prefix": prefix_tokens, "grid": grid}
            model = module_encoder(encoder, preprocess, read_image(first[0]), **how)
        else:
            model = load_encoder(encoder, layer=layer, site=site, **how)
        settings = model.settings()
        if model.pooling == "none":
            if several := table["id"][[len(row) > 1 for row in rows]].tolist():
                raise HarpError(
                    "A grid of tokens belongs to one image, but some rows have several: "
                    f"{some(several)}. Give each image a row, as `harp prepare --unit image` does, "
                    "or give --pooling mean."
                )
            settings |= layout(model)
        listed = digest([table["id"].tolist(), table["image"].tolist()])
        # Other settings give other features, on which no dictionary of these would work.
        origin = [listed, shards.identity(settings)]
        output = Output(target, "encode", origin=origin, overwrite=overwrite)
        output.check()
        (sample,) = shards.encode_shard(model, [first]).features
        shape, size = (len(rows), *sample.shape), len(rows) * sample.nbytes
        shards.check_room(target, work, size)
        step = max(1, min(SHARD_ROWS, SHARD_BYTES // sample.nbytes))
        shards.begin(work, settings | {"rows": listed, "shard size": step}, overwrite, sample)
        where = f" on the workers' {device}" if cluster else ""
        pooled = f", layer {model.layer}, pooling {model.pooling}" if model.pooling else ""
        progress(
            f"Encoding {len(rows):,} rows with {model.name}{where}: site {model.site}{pooled}, "
            f"in {model.precision}. The features, of shape {shape}, take {shards.in_units(size)}."
        )
        starts = range(0, len(rows), step)
        parts = {work / f"{start:09d}.npz": rows[start : start + step] for start in starts}
        shards.encode_shards(model, parts, batch_size, cluster, device, progress)
        result = _publish(output, table, list(parts), settings, shape)
        discard(work)
    for note in result.notes:
        progress(note)
    return result


def _publish(
    output: Output,
    table: pd.DataFrame,
    files: list[Path],
    settings: dict[str, Any],
    shape: tuple[int, ...],
) -> Encoded:
    target = Path(output.path)
    folder = target.parent
    listing, described = folder / "unreadable.csv", folder / "features.json"
    earlier = read_json(described) if described.exists() else {}
    kept = {key: earlier[key] for key in _USERS_KEYS if key in earlier}
    problems: list[str] = []
    low, high = np.full(shape[1:], np.inf), np.full(shape[1:], -np.inf)
    with whole_file(target) as draft, ExitStack() as beside:
        # Plain writes: a full disk under a memory map kills the process without a message.
        with draft.open("wb") as out:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(out, header)
            for shard in map(shards.read_shard, files):
                for row in shard.features:
                    out.write(row.astype("<f4").tobytes())
                    low, high = np.fmin(low, row), np.fmax(high, row)
                problems += shard.problems.tolist()
        flush(draft)
        if all(problems):
            raise HarpError(f"No row of {folder / 'rows.csv'} could be read. {problems[0]}")
        failed = table[["id", "image"]].assign(problem=problems).query("problem != ''")
        write_json(beside.enter_context(whole_file(described)), kept | settings)
        if len(failed):
            write_table(failed, beside.enter_context(whole_file(listing)))
        output.record(draft)
        # Only renames remain, so a full disk has cost nothing. Old features go first and new
        # ones come last, so none lie beside the wrong settings.
        target.resolve().unlink(missing_ok=True)
        listing.unlink(missing_ok=True)
    notes = []
    if len(failed):
        notes.append(
            f"{len(failed):,} of {len(table):,} rows could not be read, and will be left out of "
            f"every split. {listing} says why. Mend them and encode again to have them back."
        )
    # Batches of different sizes round differently, so equal images are only nearly equal.
    rounding = 1e-4 if settings["precision"] == "float32" else 1e-2
    if len(table) - len(failed) > 1 and (high - low).max() <= rounding * np.abs(high).max():
        notes.append(
            "Warning: the features are constant, the same for every row, so nothing can be "
            "learned from them. Check that the images differ and are not blank."
        )
    return Encoded(target, shape, len(failed), tuple(notes))
