"""Image files, encoded as a model's training images were."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from harp_core import HarpError
from harp_tools.explain.model import PathModel
from harp_tools.ingest.corpora.classes import is_image
from harp_tools.ingest.corpora.download import walk
from harp_tools.io.data import Data
from harp_tools.io.files import cache_folder, digest, read_json, user_path, write_json
from harp_tools.io.progress import Meter, Progress
from harp_tools.io.provenance import parse_encoder, portable, same_encoder

#: Images that are decoded at a time.
AT_ONCE = 256


def image_files(inputs: Sequence[str | Path], progress: Progress) -> list[str]:
    """Each file as it was named, and the images below each folder."""
    files = []
    for given in inputs:
        if not user_path(given).is_dir():
            files.append(str(given))
        elif images := list(filter(is_image, walk(user_path(given), progress))):
            files += images
        else:
            raise HarpError(f"{given} holds neither a rows.csv nor an image. Check the path.")
    if not any(user_path(file).exists() for file in files):
        raise HarpError(f"{files[0]} does not exist. Give image files, or one DATA folder.")
    return list(dict.fromkeys(files))


def without_place(about: dict[str, Any]) -> dict[str, Any]:
    """An encoder's settings, without the folders above it.

    A model gets passed on, so where its encoder lies is noted in the user's cache instead.
    """
    name = about.get("model", parse_encoder(about.get("encoder", Data.encoder)).model)
    about = about | {key: portable(about[key]) for key in about.keys() & {"model", "encoder"}}
    if (place := user_path(name.removeprefix("timm:"))).is_dir():
        prefix = "timm:" if name.startswith("timm:") else ""
        with suppress(HarpError):  # without a cache, --encoder names the place
            write_json(_place_note(about), {"model": f"{prefix}{place.resolve()}"})
    return about


def _place_note(about: dict[str, Any]) -> Path:
    return cache_folder() / "encoders" / f"{digest(about.get('encoder'))}.json"


def _find_encoder(about: dict[str, Any]) -> str:
    """The name or folder of the encoder with these settings."""
    stated = parse_encoder(about["encoder"])
    names = [about.get("model", stated.model)]
    with suppress(HarpError, KeyError):
        names.insert(0, read_json(_place_note(about))["model"])
    for name in names:
        if user_path(name.removeprefix("timm:")).is_dir():
            return name
    if stated.weights:  # only a folder's text has them
        raise HarpError(f"The model's encoder was the folder {names[-1]}. Give it with --encoder.")
    return names[-1]


def encode_files(
    model: PathModel, files: Sequence[str], name: str | Path | None, progress: Progress
) -> tuple[np.ndarray, list[str]]:
    """(n, m) features, and for each file why it has none, or "". `name` finds a moved encoder."""
    from harp_tools.ingest.encode import load_encoder, shards

    about = model.encoder
    text = about.get("encoder", Data.encoder)
    if text == Data.encoder and name is None:
        raise HarpError(
            "The model's training features name no encoder, so an image cannot be encoded as they "
            "were. Name theirs with --encoder."
        )
    stated = parse_encoder(text)
    name = name or _find_encoder(about)
    progress(f"Loading {name}.")
    reading = {key: about.get(key, getattr(stated, key)) for key in ("layer", "site", "pooling")}
    encoder = load_encoder(name, **reading, device=model.device)
    now = json.loads(json.dumps(encoder.settings()))
    for key, then in (("weights", stated.weights), ("preprocessing", None)):
        if about.get(key, then) not in (None, now[key]):
            raise HarpError(
                f"{name} differs in its {key} from the encoder of the model's training features, "
                f"{text}. Name that one with --encoder, or encode and fit again."
            )
    if "weights" not in about and same_encoder(text, now["encoder"]) is False:
        raise HarpError(f"The model takes features from {text}, not {name}. Leave out --encoder.")
    rows, meter = [[user_path(file)] for file in files], Meter(progress, "Images", len(files))
    parts = [
        shards.encode_shard(encoder, rows[start : start + AT_ONCE], None, meter.advance)
        for start in range(0, len(rows), AT_ONCE)
    ]
    features, problems = map(np.concatenate, zip(*parts, strict=True))
    if features.shape[1] != model.width:
        raise HarpError(
            f"The model takes rows of {model.width} values, but {now['encoder']} gives "
            f"{features.shape[1]}. Name the training features' encoder with --encoder."
        )
    return features, problems.tolist()
