"""A study's settings: a named preset or a YAML file, with the user's parameters on top."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_origin

import numpy as np
import yaml
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from harp_core import HarpError
from harp_core._checks import suggestion
from harp_core.ontology import Ontology
from harp_core.settings import Settings, TargetSettings
from harp_tools.io.data import Data, is_data, load_data, refuse_tokens, remembered_digest
from harp_tools.io.data.ontology import AUTO, CHEST, HIERARCHY, ontology_of
from harp_tools.io.files import user_path
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.progress import Progress, silent

__all__ = ["Preset", "resolve"]


@dataclass(frozen=True, kw_only=True)
class Preset(TargetSettings):
    """The settings of a whole study. The defaults are the `open` preset.

    Each field but `method`, which a chapter chooses itself, is a parameter of every chapter.
    """

    data: str = "openi"
    """The DATA folder or bundled set that trains the dictionaries."""
    external: tuple[str, ...] = ("nih", "kermany")
    """The corpora on which frozen dictionaries are scored, joined by commas."""
    ontology: str = AUTO
    """An OBO file, the bundled `chest`, or `auto` to suit the data."""
    seeds: int = 3
    """How many dictionary seeds to run, counting up from `seed`."""
    retrieved: int = 10
    """K of DW@K."""
    null_draws: int = 20
    """Random sets drawn for each concept's null."""
    photographs: tuple[str, ...] = (
        *("imagenette-siglip", "cifar100-siglip"),
        *("imagenette", "cifar100", "tinyimagenet"),
    )
    """HCEP's sets, joined by commas. Each is a DATA folder with labels and a hierarchy.csv."""
    beam_width: int = 16
    """B, the hypotheses that HB-OMP keeps."""
    umls_names: bool = False
    """Show UMLS concepts by name. Their strings are licensed, so by default only ids appear."""
    fitted: Mapping[str, object] = field(default_factory=dict, compare=False, repr=False)
    """The parameters that were left to the data, with the values that they took. :meta private:"""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("above 0", "seeds", "retrieved", "null_draws", "beam_width")

    @property
    def settings(self) -> Settings:
        """The part that defines one dictionary run."""
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def names(self, ontology: Ontology) -> list[str]:
        """What the book may call each concept."""
        return [
            c.id if not self.umls_names and re.fullmatch(r"(UMLS:)?C\d{7}", c.id) else c.name
            for c in ontology.concepts
        ]


#: The embedding of HARP's section 5.3 and Table 9.
PAPER_EMBEDDING = {"edges_only": True, "plain_rsgd": True, "sharpness": 1.0, "embedding_lr": 0.05}
PRESETS: dict[str, dict[str, Any]] = {
    "open": {},
    # HARP's Tables 8 and 9, on the user's own downloads.
    "paper": {
        "data": "harp-data/mimic",
        "external": ("harp-data/chexpert", "harp-data/nih", "harp-data/openi"),
        "ontology": "harp-data/umls.obo",
        "atoms": 2048,
        "epochs": 20,
        "batch_size": 1024,
        **PAPER_EMBEDDING,
    },
}
#: Each chapter chooses its own methods, and their own numbers.
PARAMETERS = tuple(
    field.name for field in fields(Preset) if field.name not in ("method", "parameters", "fitted")
)
#: The defaults that suit the `open` preset's data, and give way to other data.
FITTING = ("min_support", "external")


def resolve(preset: str = "open", overrides: Mapping[str, object] | None = None) -> Preset:
    """The named preset, or that of a YAML file, with `overrides` converted and applied."""
    values = dict(PRESETS[preset]) if preset in PRESETS else _read(preset)
    values |= converted(overrides or {})
    return _fitted(Preset(**values), [name for name in FITTING if name not in values])


def vary(preset: Preset, overrides: Mapping[str, object]) -> Preset:
    """A preset with further `overrides`. What was left to its data is left to the new data."""
    free = [name for name in FITTING if is_fitted(preset, name) and name not in overrides]
    return _fitted(replace(preset, **converted(overrides)), free)


def is_fitted(preset: Preset, name: str) -> bool:
    """Whether the data chose this parameter's value, and not the user."""
    return bool(preset.fitted.get(name) == getattr(preset, name))


def default_support(counts: np.ndarray) -> int:
    """The default τ for concepts with these numbers of rows.

    Where none has 50, it is the fewest rows of any concept that has half those of the commonest.
    For classes of one size, that is their size.
    """
    if not 0 < (most := counts.max(initial=0)) < Preset.min_support:
        return Preset.min_support
    return int(counts[2 * counts >= most].min())


def _fitted(preset: Preset, free: list[str]) -> Preset:
    """The preset with the `free` parameters at the defaults that suit its data."""
    values: dict[str, Any] = {name: getattr(Preset, name) for name in free}
    # Data that cannot be read is refused when it is needed: some chapters never read it.
    if free and preset.data != Preset.data and is_data(preset.data):
        with suppress(HarpError):
            data = load_data(preset.data, seed=preset.seed)
            ontology, called = find_ontology(preset, lambda: data)
            if "external" in free:
                radiographs = preset.ontology != AUTO or called.startswith(CHEST)
                values["external"] = tuple(
                    name for name in Preset.external if radiographs and _alike(data, name)
                )
            if "min_support" in free:
                test = data.labels(ontology).matrix[data.select("test")]
                values["min_support"] = default_support(test.sum(axis=0))
    return replace(preset, **values, fitted=values)


def _alike(data: Data, name: str) -> bool:
    """Whether this is another corpus, which a dictionary of `data` can read."""
    other = load_data(name)
    encoded = data.encoder in (other.encoder, Data.encoder)
    shaped = data.features.shape[1:] == other.features.shape[1:]
    return encoded and shaped and data.folder != other.folder


def find_ontology(
    preset: Preset, data: Callable[[], Data], progress: Progress = silent
) -> tuple[Ontology, str]:
    """The ontology in use, and what a caption calls it. Only `auto` reads the data."""
    if preset.ontology == AUTO:
        return ontology_of(data(), progress)
    named = load_ontology(preset.ontology, progress=progress)
    return named, f"the {Path(preset.ontology).stem} ontology"


def changes(preset: Preset, base: Preset) -> dict[str, Any]:
    """Where the user made a preset differ from another."""
    given = {name: getattr(preset, name) for name in PARAMETERS if not is_fitted(preset, name)}
    return {name: value for name, value in given.items() if value != getattr(base, name)}


def origin(preset: Preset, own: Mapping[str, object]) -> object:
    """What a chapter's results come from: its parameters, and the user's files that they name."""
    names = preset.data, *preset.external, preset.ontology, *preset.photographs
    for path in (named := [user_path(name) for name in names]):
        refuse_tokens(path, "a chapter")  # before any is hashed, or any chapter starts
    paths = [path / name for path in named for name in ("", "rows.csv", "features.npy", HIERARCHY)]
    contents = [remembered_digest(path) for path in paths if path.is_file()]
    return to_jsonable_python([changes(preset, Preset()), sorted(own.items()), contents])


def _read(name: str) -> dict[str, Any]:
    path = user_path(name)
    if not path.is_file():
        raise HarpError(f"There is no preset {name!r}. Use {', '.join(PRESETS)} or a YAML file.")
    try:
        # As text, so that `1e-3` and a folder named `no` are converted by their field's type.
        values = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except (yaml.YAMLError, OSError, RecursionError, OverflowError, ValueError) as error:
        raise HarpError(f"{path} is not readable YAML: {error}") from None
    if not isinstance(values, dict):
        raise HarpError(f"{path} must hold lines of the form `name: value`.")
    base = values.pop("preset", "open")
    if not isinstance(base, str) or base not in PRESETS:
        raise HarpError(f"{path} builds on the preset {base!r}. Use {', '.join(PRESETS)}.")
    return PRESETS[base] | converted(values, f" in {path}")


def converted(
    values: Mapping[str, object], where: str = "", own: Mapping[str, float] | None = None
) -> dict[str, Any]:
    """Parameters in their types. Any of a method's `own` numbers go under `parameters`."""
    own = own or {}
    types: dict[str, Any] = {f.name: f.type for f in fields(Preset) if f.name in PARAMETERS}
    types |= {name: type(default) for name, default in own.items()}
    if unknown := [name for name in values if name not in types]:
        hint = suggestion(unknown[0], types)
        raise HarpError(f"There is no parameter {unknown[0]!r}{where}. {hint}")
    typed = {name: convert(name, value, types[name], where) for name, value in values.items()}
    numbers = {name: typed.pop(name) for name in own if name in typed}
    return typed | ({"parameters": numbers} if numbers else {})


def _items(text: str) -> object:
    """A list, typed with commas alone, or as in Python or YAML."""
    inner = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
    if inner.strip().startswith(("'", '"')):
        with suppress(yaml.YAMLError):
            return yaml.load(f"[{inner}]", yaml.BaseLoader)
    return [part.strip().strip("'\"") for part in inner.split(",") if part.strip()]


def convert(name: str, value: object, kind: Any, where: str = "") -> Any:
    """A parameter's value in its type."""
    if isinstance(value, bool) and kind in (int, float, str, tuple[str, ...]):
        raise HarpError(f"{name} cannot be {value}{where}: it is not a switch.")
    if get_origin(kind) in (list, tuple) and not isinstance(value, list | tuple):
        value = _items(str(value).strip())
    elif kind is str and isinstance(value, int | Path):
        value = str(value)  # papermill reads a folder named 2024 as a number
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise HarpError(f"{name} cannot be {value!r}{where}. {reason}.") from None
