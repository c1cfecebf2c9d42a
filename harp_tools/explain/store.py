"""A model's two files: `model.json` and `model.safetensors`."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError
from safetensors.numpy import load, save

from harp_core import HarpError, __version__
from harp_core.hierarchy import Tree
from harp_core.ontology import Concept, Edge, Ontology
from harp_core.whitening import Whitening
from harp_tools.explain.model import Options, PathModel
from harp_tools.explain.pictures import without_place
from harp_tools.io.files import digest, read_json, reading, recover_folder, user_path

KIND, ABOUT, ARRAYS = "explanation", "model.json", "model.safetensors"
#: A release that reads only format 1 would give a stranger a class.
VERSION = 2
#: The fields that a model and `model.json` have in common.
_AS_THEY_ARE = ("options", "temperature", "far_below", "floors", "restricted")


class _Encoder(BaseModel):
    """What `features.json` said. A folder made by hand may give none of it."""

    encoder: str | None = None
    model: str | None = None
    layer: int | None = None
    site: str | None = None
    pooling: str | None = None
    weights: str | None = None
    preprocessing: dict[str, Any] | None = None


class _Version(BaseModel):
    format_version: int = Field(1, ge=1)


class _About(_Version):
    options: Options
    temperature: FiniteFloat = Field(gt=0)
    far_below: FiniteFloat
    encoder: _Encoder
    concepts: list[Concept]
    edges: list[Edge]
    #: `HCEPClassifier`'s own label for each leaf, and the names of its columns.
    labels: list[bool | int | float | str] | None
    columns: list[str] | None
    checksum: str
    # Format 1 lacks these.
    patients: int | None = Field(None, ge=0)
    floors: list[FiniteFloat] | None = None
    restricted: bool = False


def encoder_of(source: Path) -> dict[str, Any]:
    """The part of a `features.json`, if there is one, that says how to encode another image."""
    about = read_json(source) if source.exists() else {}
    return checked(_Encoder, about, f"{source} is damaged").model_dump(exclude_none=True)


def checked(kind: Any, content: dict[str, Any] | bytes, fault: str) -> Any:
    """Validate fields, or their JSON, as a `kind`. `fault` opens the error."""
    adapter = TypeAdapter(kind)
    try:
        if isinstance(content, bytes):
            return adapter.validate_json(content)
        return adapter.validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        cause = ": ".join(filter(None, (".".join(map(str, first["loc"])), cause)))
        raise HarpError(f"{fault}. {cause}") from None


def _checksum(arrays: bytes, concepts: Any, edges: Any) -> str:
    """A hash that ties the two files together, as the tree's nodes are numbers of concepts."""
    return digest([hashlib.sha256(arrays).hexdigest(), [c.id for c in concepts], edges])


def write_model(
    folder: Path,
    model: PathModel,
    labels: list[Any] | None = None,
    columns: list[str] | None = None,
) -> None:
    tree, graph = model.tree, model.hierarchy
    arrays = {"parent": tree.parent, "embeddings": tree.embeddings, "concepts": tree.concepts}
    arrays |= {"wrong": model.wrong} | (vars(model.whitening) if model.whitening else {})
    optional = {"unwhitened": model.unwhitened, "seen": model.seen}
    arrays |= {name: array for name, array in optional.items() if array is not None}
    content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    (folder / ARRAYS).write_bytes(content)
    about = {
        "format_version": VERSION,
        "harp_core_version": __version__,
        **{name: getattr(model, name) for name in _AS_THEY_ARE},
        "patients": model.patients,
        "encoder": without_place(model.encoder),
        "labels": labels,
        "columns": columns,
        "checksum": _checksum(content, graph.concepts, graph.edges),
        "concepts": graph.concepts,
        "edges": graph.edges,
    }
    (folder / ABOUT).write_bytes(TypeAdapter(dict).dump_json(about, indent=2) + b"\n")


def read_model(source: str | Path) -> tuple[PathModel, list[Any] | None, list[str] | None]:
    """The stored model, and the `labels` and `columns` of the classifier that saved it."""
    recover_folder(source)
    if not ((folder := user_path(source)) / ABOUT).is_file():
        raise HarpError(
            f"{source} has no {ABOUT}. Give the --out folder of a `harp explain` that fitted a "
            "model, or fit it again."
        )
    with reading(folder / ABOUT):
        text, fault = (folder / ABOUT).read_bytes(), f"{folder / ABOUT} is cut short or damaged"
    if (version := checked(_Version, text, fault).format_version) > VERSION:
        raise HarpError(
            f"{folder / ABOUT} has format version {version}, newer than the {VERSION} that this "
            "release reads. Upgrade harp-core."
        )
    about: _About = checked(_About, text, fault)
    with reading(folder / ARRAYS, "Copy the whole folder."):
        content = (folder / ARRAYS).read_bytes()
    damaged = HarpError(
        f"{folder / ARRAYS} is damaged, or does not belong with {ABOUT}. Copy the folder again, or "
        "fit the model again."
    )
    if _checksum(content, about.concepts, about.edges) != about.checksum:
        raise damaged
    arrays = load(content)
    tree = Tree(arrays["parent"], arrays["embeddings"], arrays["concepts"])
    whitened = "matrix" in arrays
    labels_fit = about.labels is None or len(set(about.labels)) == tree.is_leaf.sum()
    floors_fit = about.floors is None or len(about.floors) == (2 if whitened else 1)
    if not (labels_fit and floors_fit and about.options.whiten == whitened):
        raise damaged
    model = PathModel(
        hierarchy=Ontology(about.concepts, about.edges),
        tree=tree,
        whitening=Whitening(arrays["mean"], arrays["matrix"]) if whitened else None,
        patients=len(arrays["wrong"]) if about.patients is None else about.patients,
        encoder=about.encoder.model_dump(exclude_none=True),
        wrong=arrays["wrong"],
        unwhitened=arrays.get("unwhitened"),
        seen=arrays.get("seen"),
        **{name: getattr(about, name) for name in _AS_THEY_ARE},
    )
    return model, about.labels, about.columns
