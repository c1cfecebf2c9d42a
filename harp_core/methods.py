"""The table of methods. A method is one entry: its targets, its term and its controls."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, replace
from keyword import iskeyword
from numbers import Integral
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from torch import Tensor

from harp_core import HarpError, controls, losses
from harp_core._blocks import require_pooled
from harp_core._checks import number, suggestion
from harp_core.anchors import fit_anchors
from harp_core.batch import Batch
from harp_core.sampling import shuffle_patients
from harp_core.targets import (
    Anchors,
    Supervision,
    Targets,
    check_room,
    make_supervision,
    make_targets,
)

__all__ = ["Definition", "Source", "find", "register"]


class NamedLabels(NamedTuple):
    """C names, the n labelled training rows, and their (n, C) labels."""

    names: list[str]
    rows: np.ndarray
    patients: np.ndarray
    labels: sparse.csr_array


class Source(Protocol):
    """The n rows that a method makes targets for."""

    settings: Any  #: The run's `Preset`.
    features: np.ndarray  #: The features of the whole corpus, which `rows` index.
    rows: np.ndarray  #: (n,) row numbers.
    patients: np.ndarray  #: (n,) each row's patient.
    labels: sparse.csr_array  #: (n, V) the ontology's concepts that each row has.
    known: np.ndarray  #: (n,) false where a row's concepts are unknown.
    prototypes: Tensor  #: (V, r) the concepts' embeddings, at the run's curvature.
    reserved: np.ndarray  #: The concepts that have τ training rows.
    findings: NamedLabels  #: :meta private:


Maker = Callable[[Source], Any]


@dataclass(frozen=True, kw_only=True)
class Definition:
    """A method. Training minimises reconstruction + λ_sp × sparsity + `weight` × `term`."""

    label: str
    """Its name in tables."""
    targets: Maker | None = None
    """From a `Source` to `Targets`, or to an array or tensor with a line for each row."""
    term: Callable[[Batch], Tensor] | None = None
    """From a `Batch` to one number."""
    weight: float | str = 1.0
    """A number, or the name of the setting or own number that holds it."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    """Its own numbers and their defaults. One whose default is an int takes only whole numbers."""
    controls: Mapping[str, Callable[[Maker, Source], Any]] = field(default_factory=dict)
    """Each takes `targets` and a `Source`, and returns targets with their meaning removed."""
    head: Literal["sample", "atom"] | None = None
    """Train a linear head too, from the codes or the atoms to the width of the targets."""
    curved: bool = False
    """The head's points lie in the Poincaré ball, not in Euclidean space."""
    expects: type | None = None  #: :meta private:
    built_in: bool = True  #: :meta private:
    # The parts of its `Source`, and the optional settings, that a built-in method reads.
    uses: tuple[str, ...] = ()  #: :meta private:


def concept_means(source: Source) -> Targets:
    labels = source.labels  # a fault in them shows before the embedding, which takes long
    return make_targets(source.prototypes, labels, source.settings.geometry)


def reserved_labels(source: Source) -> Supervision:
    check_room(len(source.reserved), source.settings.atoms)
    return make_supervision(source.labels[:, source.reserved], source.known)


def detectors(source: Source) -> Anchors:
    s, (names, rows, _, labels) = source.settings, source.findings
    check_room(len(names), s.atoms)  # before the fit, which would take long
    return fit_anchors(
        source.features, labels, rows=rows, penalty=s.anchor_penalty, rate=s.anchor_rate
    )


def sample_term(batch: Batch) -> Tensor:
    """Equations 7 and 8: each row's code is pulled to its target."""
    targets, c = batch.targets, batch.settings.geometry
    q = losses.place(batch.project(batch.head) + batch.head_bias, c)
    return losses.sample(q, targets.means, targets.mask, c)


def atom_term(batch: Batch) -> Tensor:
    """Equation 3: each atom is pulled to its nearest concept."""
    c = batch.settings.geometry
    b = losses.place(batch.decoder @ batch.head + batch.head_bias, c)
    loss, batch.assignment = losses.prototype(b, batch.targets.prototypes, c)
    return loss


def concept_term(batch: Batch) -> Tensor:
    """Each reserved atom predicts its concept."""
    require_pooled(batch.x, "A reserved atom")
    count = len(batch.targets.prevalence)
    before = batch.encoder_bias[:count].addmm(batch.x, batch.encoder[:count].T)
    return losses.concept(before, batch.targets.labels, batch.targets.weights())


def altered(source: Source, **values: object) -> Source:
    changed = copy(source)
    vars(changed).update(values)
    return changed


def _shuffled(make: Maker, source: Source) -> Any:
    if isinstance(targets := make(source), Anchors):
        raise HarpError("Anchors belong to no row. Give a `shuffled` control of your own.")
    return controls.shuffled(targets, source.patients, seed=source.settings.seed)


def _constant(make: Maker, source: Source) -> Any:
    return controls.constant(make(source))


def _rewired(make: Maker, source: Source) -> Any:
    dealt = controls.rewired(source.prototypes, seed=source.settings.seed)
    return make(altered(source, prototypes=dealt))


def _shuffled_findings(make: Maker, source: Source) -> Any:
    real = source.findings
    order = shuffle_patients(real.patients, np.random.default_rng(source.settings.seed))
    return make(altered(source, findings=real._replace(labels=real.labels[order])))


def _half_of_the_findings(make: Maker, source: Source) -> Any:
    every = source.findings
    half = every._replace(names=every.names[::2], labels=every.labels[:, ::2])
    return make(altered(source, findings=half))


_HARP = Definition(
    label="HARP",
    targets=concept_means,
    term=sample_term,
    weight="lambda_s",
    controls={"shuffled": _shuffled, "constant": _constant, "rewired": _rewired},
    head="sample",
    curved=True,
    expects=Targets,
    uses=("ontology", "prototypes", "reembed", "curvature", "lambda_s", "head_scale", "head_init"),
)
_ATOMS = replace(_HARP, term=atom_term, head="atom")
TABLE = {
    "plain": Definition(label="Plain"),
    "atom-euclidean": replace(_ATOMS, label="Atom Euclidean", curved=False),
    "atom-poincare": replace(_ATOMS, label="Atom Poincaré"),
    "sample-euclidean": replace(_HARP, label="Sample Euclidean", curved=False),
    "harp": _HARP,
    "supervised": Definition(
        label="AlignSAE-style",
        targets=reserved_labels,
        term=concept_term,
        weight="lambda_c",
        controls={"shuffled": _shuffled},
        expects=Supervision,
        uses=("ontology", "reserved", "min_support", "lambda_c"),
    ),
    "anchored": Definition(
        label="Anchored (ours)",
        targets=detectors,
        controls={"shuffled": _shuffled_findings, "half": _half_of_the_findings},
        uses=("ontology", "findings", "min_support", "anchor_penalty", "anchor_rate"),
    ),
}


def find(name: str) -> Definition:
    """The method of this name."""
    if not isinstance(name, str) or name not in TABLE:
        raise HarpError(
            f"There is no method {name!r}. {suggestion(name, TABLE)} Or first add it with "
            "harp_core.methods.register."
        )
    return TABLE[name]


def check_tokens(method: Definition, features: np.ndarray) -> None:
    """Refuse tokens for a method whose detectors read a row's one vector."""
    # This names no method's code, which would then enter the cache key of every run.
    detects = method.term is None or method.expects is Supervision or "findings" in method.uses
    if features.ndim == 3 and method.targets and detects:
        raise HarpError(
            f"The method {method.label} needs one vector for each image, not tokens. Train plain "
            "or harp on these, or use pooled features."
        )


def _defaults(parameters: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(parameters, Mapping):
        raise HarpError("Give `parameters` as names and defaults, such as {'margin': 0.5}.")
    for name in parameters:
        if not (isinstance(name, str) and name.isidentifier()) or iskeyword(name):
            raise HarpError(f"{name!r} is no name in Python. Choose another name.")
    return {name: number(name, v, isinstance(v, Integral)) for name, v in parameters.items()}


def register(name: str, *, like: str = "plain", **parts: Any) -> Definition:
    """Add a method: the one named by `like`, with these fields of `Definition` changed.

    One with targets gets the control `shuffled`. Its `parameters` are added to those of `like`.
    Registering a name again replaces its method.
    """
    if name in TABLE and TABLE[name].built_in:
        raise HarpError(f"{name} is a built-in method. Give yours another name.")
    private = ("expects", "built_in", "uses")
    known = [part.name for part in fields(Definition) if part.name not in private]
    if unknown := sorted(set(parts) - set(known)):
        raise HarpError(f"A method has no part {unknown[0]!r}. It has: {', '.join(known)}.")
    base = find(like)
    if "targets" in parts:  # the other's controls and checks were for its own targets
        base = replace(base, controls={}, expects=None, uses=())
    parts["parameters"] = {**base.parameters, **_defaults(parts.get("parameters", {}))}
    method = replace(base, **{"label": name, **parts}, built_in=False)
    if method.term is None and method.targets is None:
        raise HarpError(f"{name} has no term, so it would train a plain dictionary. Give `term`.")
    functions = method.targets, method.term, *method.controls.values()
    if not all(part is None or callable(part) for part in functions):
        raise HarpError(f"The targets, term and controls of {name} must be functions.")
    if method.head not in ("sample", "atom", None):
        raise HarpError(f"head is {method.head!r}. Use sample, atom or None.")
    if method.targets is None and (method.head or method.controls):
        raise HarpError(f"{name} needs `targets` for its head or its controls.")
    if any(other.label == method.label for key, other in TABLE.items() if key != name):
        raise HarpError(f"Another method has the label {method.label!r}. Choose a new one.")
    if method.targets:
        every = {"shuffled": _shuffled, **base.controls, **method.controls}
        method = replace(method, controls=every)
    TABLE[name] = method
    return method
