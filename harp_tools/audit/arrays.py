"""The audit on arrays, which are checked here."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core import HarpError
from harp_core._blocks import Matrix
from harp_core.ontology import Ontology
from harp_tools.audit.analysis import analyse
from harp_tools.audit.atoms import Background
from harp_tools.audit.codes import POOLS, check_codes, count_tokens
from harp_tools.audit.result import Audit
from harp_tools.audit.selection import Selection
from harp_tools.io.messages import check_choice
from harp_tools.io.progress import Progress, silent

Column = Sequence[object] | np.ndarray


def audit(
    codes: Matrix,
    labels: Matrix,
    names: Sequence[str],
    *,
    patients: Column | None = None,
    split: Column | None = None,
    features: np.ndarray | None = None,
    on: str | None = None,
    known: Column | None = None,
    trained: Column | None = None,
    groups: Column | None = None,
    views: Column | None = None,
    ids: Column | None = None,
    pictured: Column | None = None,
    columns: Mapping[str, Column] | None = None,
    norms: np.ndarray | None = None,
    decoder: np.ndarray | None = None,
    atom_names: Mapping[int, str] | None = None,
    ontology: Ontology | None = None,
    pool: str = "max",
    min_support: int = 50,
    probes: bool = True,
    seed: int = 0,
    title: str = "Dictionary audit",
    progress: Progress | None = None,
) -> Audit:
    """Audit (n, d) codes against (n, V) labels of 0 and 1; either may be sparse.

    ``patients``, ``split`` (train, val or test), ``groups`` (to compare), ``ids`` and ``known``
    (false to leave a row out) have a value for each row. ``on`` names the split to score: by
    default test, or all where there is no ``split``. The reference probe reads the (n, m)
    ``features``, or else all atoms. The null keeps each concept's mix of the rows' ``views``.
    Atoms are also scored against ``columns``, such as age. Examples prefer ``pictured`` rows.

    ``cfs`` is that of unit-norm atoms, given the (d, m) ``decoder`` or its (d,) ``norms``. With
    neither, it is ``cfs_raw``, and atoms are chosen as if all had the same mean when they fire.
    The ``decoder`` also finds each atom's nearest, which without it are those that fire with it.

    Codes of tokens are (n, tokens, d), or sparse (n × tokens, d). An image's code is their ``max``
    or ``mean``, as ``pool`` says. Of (n, tokens, m) ``features``, the probe reads the mean token.

    ``trained`` is true for the rows that trained the dictionary. They and their patients' other
    rows are scored only if ``on`` asks for them, and never test a probe.
    """
    check_choice("pool", pool, POOLS)
    marks = _labels(labels, names)
    count = marks.shape[0]

    def column(values: Column | None, name: str, default: object = "") -> np.ndarray:
        array = np.full(count, default) if values is None else np.asarray(values)
        if array.shape != (count,):
            raise HarpError(
                f"`{name}` has shape {array.shape} but the labels have {count:,} rows. "
                "Give one value for each row."
            )
        return array

    people = column(patients, "patients", np.arange(count))
    if pd.isna(people).any():
        raise HarpError("Some patients are missing. Give each such row a name of its own.")
    if features is not None and (features.ndim not in (2, 3) or len(features) != count):
        raise HarpError(f"The features have shape {features.shape}. Give {count:,} rows of them.")
    codes = codes if sparse.issparse(codes) else np.asarray(codes)
    count_tokens(codes, count, () if features is None else features.shape)
    if decoder is not None:
        if np.ndim(decoder) != 2 or np.shape(decoder)[:1] != codes.shape[-1:]:
            raise HarpError(f"The decoder has shape {np.shape(decoder)}. Give a row for each atom.")
        norms = np.linalg.norm(decoder, axis=1) if norms is None else norms
    selection = Selection(
        marks,
        names,
        patients=people,
        known=column(known, "known", True).astype(bool),
        trained=column(trained, "trained", False).astype(bool),
        views=column(views, "views").astype(str),
        split=None if split is None else column(split, "split"),
        groups=column(groups, "groups"),
        on=on,
        min_support=min_support,
        probes=probes,
        seed=seed,
    )
    background = Background(
        title=title,
        ids=column(ids, "ids", np.arange(count)).astype(str),
        images=np.full(count, ""),
        pictured=column(pictured, "pictured", True).astype(bool),
        columns={name: column(values, name) for name, values in (columns or {}).items()},
        features=features,
        decoder=decoder,
        atom_names=atom_names or {},
        ontology=ontology,
    )
    checked = check_codes(codes, selection.known, norms, pool)
    return analyse(checked, selection, background, progress or silent)


def _labels(labels: Matrix, names: Sequence[str]) -> sparse.csr_array:
    shape = np.shape(labels)
    if len(shape) != 2 or not shape[0] or shape[1] != len(names):
        raise HarpError(
            f"The labels have shape {shape}, with {len(names):,} names. "
            "Give rows × concepts, and one name for each concept."
        )
    if len(set(names)) < len(names):
        raise HarpError("Two concepts have the same name. Rename or merge them.")
    marks = sparse.csr_array(labels if sparse.issparse(labels) else np.asarray(labels))
    if not np.isin(marks.data, (0, 1)).all():
        raise HarpError("Labels must be 0 or 1. Leave uncertain rows out with `known`.")
    return marks != 0
