"""A model's two files: `model.json` and `model.safetensors`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from safetensors.numpy import load, save

from harp_core import HarpError, __version__
from harp_core._classify import Readout
from harp_core.hierarchy import Tree
from harp_core.ontology import Concept, Edge, Ontology
from harp_core.pursuit import Code
from harp_core.whitening import Whitening
from harp_tools.explain.model import Model, Options
from harp_tools.io.files import digest, read_json, reading, recover_folder, user_path, write_json

__all__: list[str] = []

KIND, ABOUT, ARRAYS = "explanation", "model.json", "model.safetensors"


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
class _About:
    options: Options
    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    far_below: Annotated[float, Field(allow_inf_nan=False)]
    encoder: _Encoder
    concepts: list[Concept]
    edges: list[Edge]
    #: `HCEPClassifier`'s own label for each leaf, and the names of its columns.
    labels: list[bool | int | float | str] | None
    columns: list[str] | None
    checksum: str


def encoder_of(about: dict[str, Any], source: Path) -> dict[str, Any]:
    """The part of a `features.json` that says how to encode another image."""
    found = vars(checked(_Encoder, about, f"{source} is damaged"))
    return {key: value for key, value in found.items() if value is not None}


def checked(kind: Any, content: dict[str, Any], fault: str) -> Any:
    try:
        return TypeAdapter(kind).validate_python(content)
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
    if model.readout:
        code, classes, penalty = model.readout
        arrays |= code._asdict() | {"classes": classes, "penalty": np.array([penalty])}
    content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    (folder / ARRAYS).write_bytes(content)
    about = _About(
        model.options,
        model.temperature,
        model.far_below,
        _Encoder(**model.encoder),
        list(graph.concepts),
        list(graph.edges),
        labels,
        columns,
        _checksum(content, graph.concepts, graph.edges),
    )
    plain = TypeAdapter(_About).dump_python(about, mode="json")
    write_json(folder / ABOUT, {"harp_core_version": __version__} | plain)


def read_model(source: str | Path) -> tuple[Model, list[Any] | None, list[str] | None]:
    """With its `labels` and `columns`."""
    recover_folder(source)
    if not ((folder := user_path(source)) / ABOUT).is_file():
        raise HarpError(
            f"{source} has no {ABOUT}. Give the --out folder of a `harp explain` that fitted a "
            "model, or fit it again."
        )
    about: _About = checked(_About, read_json(folder / ABOUT), f"{folder / ABOUT} is damaged")
    with reading(folder / ARRAYS, "Copy the whole folder."):
        content = (folder / ARRAYS).read_bytes()
    damaged = HarpError(
        f"{folder / ARRAYS} is damaged, or does not belong with {ABOUT}. Copy the folder again, or "
        "fit the model again."
    )
    if _checksum(content, about.concepts, about.edges) != about.checksum:
        raise damaged
    a = load(content)
    tree, readout = Tree(a["parent"], a["embeddings"], a["concepts"]), None
    labelled = about.labels is None or len(set(about.labels)) == tree.is_leaf.sum()
    if not labelled or about.options.whiten != ("matrix" in a):
        raise damaged
    if "penalty" in a:
        readout = Readout(Code(a["atoms"], a["values"]), a["classes"], float(a["penalty"][0]))
    model = Model(
        hierarchy=Ontology(about.concepts, about.edges),
        tree=tree,
        options=about.options,
        whitening=Whitening(a["mean"], a["matrix"]) if "matrix" in a else None,
        temperature=about.temperature,
        wrong=a["wrong"],
        far_below=about.far_below,
        encoder={key: value for key, value in vars(about.encoder).items() if value is not None},
        readout=readout,
    )
    return model, about.labels, about.columns
