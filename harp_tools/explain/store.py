"""A model's two files: `model.json` and `model.safetensors`."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError
from safetensors.numpy import load, save

from harp_core import HarpError, __version__
from harp_core.hierarchy import Tree
from harp_core.ontology import Concept, Edge, Ontology
from harp_core.whitening import Whitening
from harp_tools.explain.model import Model, Options
from harp_tools.explain.pictures import without_place
from harp_tools.io.files import digest, reading, recover_folder, user_path

KIND, ABOUT, ARRAYS = "explanation", "model.json", "model.safetensors"
#: A release that reads only format 1 would give a stranger a class.
VERSION = 2


@dataclass(frozen=True)
class _Encoder:
    """What `features.json` said. A folder made by hand may give none of it."""

    encoder: str | None = None
    model: str | None = None
    layer: int | None = None
    site: str | None = None
    pooling: str | None = None
    weights: str | None = None
    preprocessing: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Version:
    format_version: Annotated[int, Field(ge=1)] = 1


@dataclass(frozen=True)
class _About:
    options: Options
    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    far_below: FiniteFloat
    encoder: _Encoder
    concepts: list[Concept]
    edges: list[Edge]
    #: `HCEPClassifier`'s own label for each leaf, and the names of its columns.
    labels: list[bool | int | float | str] | None
    columns: list[str] | None
    checksum: str
    # Format 1 lacks these.
    patients: Annotated[int, Field(ge=0)] | None = None
    floors: list[FiniteFloat] | None = None
    restricted: bool = False


def encoder_of(about: dict[str, Any], source: Path) -> dict[str, Any]:
    """The part of a `features.json` that says how to encode another image."""
    found = vars(checked(_Encoder, about, f"{source} is damaged"))
    return {key: value for key, value in found.items() if value is not None}


def checked(kind: Any, content: dict[str, Any] | bytes, fault: str) -> Any:
    """A `kind`, from its fields or from their JSON."""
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
    """The tree's nodes are numbers of concepts, so the two files only make sense together."""
    return digest([hashlib.sha256(arrays).hexdigest(), [c.id for c in concepts], edges])


def write_model(
    folder: Path, model: Model, labels: list[Any] | None = None, columns: list[str] | None = None
) -> None:
    tree, graph = model.tree, model.hierarchy
    arrays = {"parent": tree.parent, "embeddings": tree.embeddings, "concepts": tree.concepts}
    arrays |= {"wrong": model.wrong} | (vars(model.whitening) if model.whitening else {})
    optional = {"unwhitened": model.unwhitened, "seen": model.seen}
    arrays |= {name: array for name, array in optional.items() if array is not None}
    content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    (folder / ARRAYS).write_bytes(content)
    about = _About(
        model.options,
        model.temperature,
        model.far_below,
        _Encoder(**without_place(model.encoder)),
        list(graph.concepts),
        list(graph.edges),
        labels,
        columns,
        _checksum(content, graph.concepts, graph.edges),
        model.patients,
        model.floors,
        model.restricted,
    )
    plain = TypeAdapter(_About).dump_python(about, mode="json")
    versions = {"format_version": VERSION, "harp_core_version": __version__}
    text = json.dumps(versions | plain, indent=2, ensure_ascii=False)
    (folder / ABOUT).write_text(text + "\n", encoding="utf-8")


def read_model(source: str | Path) -> tuple[Model, list[Any] | None, list[str] | None]:
    """With its `labels` and `columns`."""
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
    a = load(content)
    tree = Tree(a["parent"], a["embeddings"], a["concepts"])
    labelled = about.labels is None or len(set(about.labels)) == tree.is_leaf.sum()
    if not labelled or about.options.whiten != ("matrix" in a):
        raise damaged
    if about.floors is not None and len(about.floors) != (2 if "matrix" in a else 1):
        raise damaged
    model = Model(
        hierarchy=Ontology(about.concepts, about.edges),
        tree=tree,
        options=about.options,
        whitening=Whitening(a["mean"], a["matrix"]) if "matrix" in a else None,
        temperature=about.temperature,
        wrong=a["wrong"],
        patients=len(a["wrong"]) if about.patients is None else about.patients,
        unwhitened=a.get("unwhitened"),
        floors=about.floors,
        far_below=about.far_below,
        seen=a.get("seen"),
        encoder={key: value for key, value in vars(about.encoder).items() if value is not None},
        restricted=about.restricted,
    )
    return model, about.labels, about.columns
