"""What an audit or a comparison reads: codes, and the parts of DATA that a report may show."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from scipy import sparse

from harp_core import HarpError
from harp_core._blocks import CHUNK, Matrix, read_rows
from harp_core.dictionary import Dictionary
from harp_core.ontology import fold
from harp_tools.audit.codes import Codes, check_codes, count_tokens
from harp_tools.audit.confounders import unnamed
from harp_tools.audit.selection import Selection
from harp_tools.io.checkpoints.tensors import weights_digest
from harp_tools.io.data import Data, remembered_digest
from harp_tools.io.data.columns import ABOUT, candidates, key
from harp_tools.io.files import blaming, digest
from harp_tools.io.outputs import file_digest
from harp_tools.io.progress import Meter, Progress


def load_codes(path: Path, rows: int) -> Matrix:
    """Codes of so many rows, or their tokens. A `.npy` is memory-mapped; nothing is unpickled."""
    try:
        codes = _matrix(path)
    except HarpError:
        raise
    except OSError as error:
        raise HarpError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except Exception:  # NumPy, SciPy and zipfile raise anything at all on a damaged header
        raise HarpError(
            f"{path} is cut short, pickled or not a matrix of codes. Copy it again, "
            "or save it with numpy.save, scipy.sparse.save_npz or safetensors."
        ) from None
    with blaming(path):
        count_tokens(codes, rows)
    return sparse.csr_array(codes) if sparse.issparse(codes) else codes


def _matrix(path: Path) -> Matrix:
    """Read a matrix in the format that the file's first bytes show, whatever it is called."""
    with path.open("rb") as file:
        start = file.read(9)
        file.seek(0)
        if start.startswith(b"PK"):
            with np.load(file, allow_pickle=False) as arrays:
                if not all(name.endswith(".npy") for name in arrays.zip.namelist()):
                    raise ValueError("another kind of archive, such as torch's")
                if not {"format", "shape", "data"} <= set(arrays):
                    return arrays[_only(path, list(arrays))]
            file.seek(0)
            codes = sparse.load_npz(file)
            if hasattr(codes, "check_format"):  # SciPy trusts the indices unless asked
                codes.check_format(full_check=True)
            return codes
    if start[8:] != b"{" or start.startswith(np.lib.format.MAGIC_PREFIX):
        return np.lib.format.open_memmap(path, mode="r")
    with safe_open(path, "pt") as tensors:
        tensor = tensors.get_tensor(_only(path, tensors.keys()))
    # NumPy lacks bfloat16 and the 8-bit floats.
    narrow = tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.float16
    return (tensor.float() if narrow else tensor).numpy()


def _only(path: Path, names: list[str]) -> str:
    if len(names) != 1:
        listed = f" ({', '.join(names[:5])})" if names else ""
        raise HarpError(
            f"{path} holds {len(names):,} arrays{listed}. Save the codes alone, as rows × atoms."
        )
    return names[0]


def read_codes(
    source: Dictionary | Path, data: Data, selection: Selection, pool: str, progress: Progress
) -> Codes:
    """The codes in a file, or those of a dictionary's unit-norm atoms on the rows that are used."""
    if isinstance(source, Path):
        given, shape = load_codes(source, len(data.rows)), ()
        with suppress(Exception):  # codes need no features, so those may be absent or damaged
            shape = np.load(data.folder / "features.npy", mmap_mode="r").shape
        with blaming(source):
            count_tokens(given, len(data.rows), shape, data.grid)
        return check_codes(given, selection.known, pool=pool)
    rows = np.flatnonzero(selection.known) if selection.probe_rows else selection.rows
    meter, blocks = Meter(progress, "Rows encoded", len(rows)), []
    step = max(1, CHUNK // (data.tokens or 1))
    for block in np.split(rows, range(step, len(rows), step)):
        data.check_unchanged()  # reading the map of a file that has shrunk would kill the process
        x = read_rows(data.features, block).numpy()
        if len(bad := block[~np.isfinite(x).reshape(len(x), -1).all(axis=1)]):
            raise HarpError(
                f"{data.folder / 'features.npy'} has NaN or infinite values in row {bad[0]:,}, "
                f"counted from 0, whose id is {data.rows['id'].iloc[bad[0]]!r}. "
                "Encode that row again, or remove it from both files."
            )
        blocks.append(source.encode(x, pool=pool))
        meter.advance(len(block))
    codes = sparse.vstack(blocks, format="csr")
    starts = codes.indptr[np.searchsorted(rows, np.arange(len(data.rows) + 1))]  # others are empty
    whole = sparse.csr_array((codes.data, codes.indices, starts), (len(data.rows), codes.shape[1]))
    return replace(check_codes(whole, selection.known, source.norms, pool), tokens=data.tokens)


@contextmanager
def unchanged(data: Data, codes: Path | None) -> Iterator[None]:
    """Raise if the features or a file of codes changed in the block, before any other error."""

    def stamp() -> tuple[int, int] | None:
        if codes and codes.is_file():
            return codes.stat().st_size, codes.stat().st_mtime_ns
        return None

    before = stamp()
    try:
        yield
    finally:
        data.check_unchanged()
        if stamp() != before:
            raise HarpError(f"{codes} changed during the run. Run the command again.")


def content_digest(source: Dictionary | Path) -> str:
    return file_digest(source) if isinstance(source, Path) else weights_digest(source)


def origin_of(data: Data, contents: object, pool: str) -> list[object]:
    """Identifies the inputs, whatever the seed, and also if a feature is NaN."""
    features = remembered_digest(data.folder / "features.npy") if data.features.shape[1] else None
    origin = [digest([data.rows.to_csv(index=False), features]), contents]
    return origin if pool == "max" else [*origin, pool]  # as stored outputs have it


def shareable_notes(data: Data) -> list[str]:
    """The reader's notes, less any that quotes more than a column's name: that may be a cell."""
    headings = "|".join(re.escape(repr(name)) for name in ("patient", *data.rows.columns))
    return [note for note in data.notes if not re.search("['\"]", re.sub(headings, "", note))]


def other_columns(data: Data, by: str | None) -> dict[str, np.ndarray]:
    """The columns that atoms may follow, with no value that could be a single patient's."""
    columns = {name: data.rows[name].to_numpy() for name in data.covariates}
    # Where `harp prepare` knows no patient, it writes the row's id or its study.
    names = data.rows.get("patient", data.rows["id"])
    if not (names.isin(["", *data.rows["id"]]) | names.str.startswith("study ")).any():
        return columns
    plain = {fold(name) for name in (by or "", *candidates(data.rows, "view"))}
    return {
        name: cells if fold(name) in plain or ABOUT.fullmatch(key(name)) else unnamed(cells)
        for name, cells in columns.items()
    }
