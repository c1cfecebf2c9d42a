"""What an audit reads besides DATA, and a dictionary's codes and errors on its rows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from safetensors import safe_open
from scipy import sparse

from harp_core import HarpError
from harp_core._blocks import CHUNK, Matrix, chunks, read_rows
from harp_core.dictionary import Dictionary
from harp_core.ontology import fold
from harp_tools.audit.confounders import unnamed
from harp_tools.io.data import Data
from harp_tools.io.data.columns import ABOUT, candidates, key
from harp_tools.io.files import digest, user_path
from harp_tools.io.outputs import file_digest
from harp_tools.io.progress import Meter, Progress


def load_codes(path: str | Path, rows: int) -> Matrix:
    """Codes with that many rows. A `.npy` is memory-mapped, and nothing is unpickled."""
    path = user_path(path)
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
    if codes.ndim == 2 and codes.shape[0] != rows:
        raise HarpError(
            f"{path} has {codes.shape[0]:,} rows but rows.csv has {rows:,}. "
            "Give codes for every row, of every split, in the same order."
        )
    return codes


def _matrix(path: Path) -> Matrix:
    """The container is told by its first bytes, whatever the file is called."""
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
    return (
        tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
    ).numpy()


def _only(path: Path, names: list[str]) -> str:
    if len(names) != 1:
        listed = f" ({', '.join(names[:5])})" if names else ""
        raise HarpError(
            f"{path} holds {len(names):,} arrays{listed}. Save the codes alone, as rows × atoms."
        )
    return names[0]


def finite_rows(data: Data, rows: np.ndarray) -> np.ndarray:
    """These rows' features, as float32."""
    data.check_unchanged()  # reading the map of a file that has shrunk would kill the process
    x = read_rows(data.features, rows).numpy()
    if not (finite := np.isfinite(x).all(axis=1)).all():
        row = int(rows[finite.argmin()])
        raise HarpError(
            f"{data.folder / 'features.npy'} has NaN or infinite values in row {row:,}, counted "
            f"from 0, whose id is {data.rows['id'].iloc[row]!r}. "
            "Encode that row again, or remove it from both files."
        )
    return x


def encode(model: Dictionary, data: Data, rows: np.ndarray, progress: Progress) -> sparse.csr_array:
    """Codes for every row, empty outside the sorted `rows`, whose features may be NaN."""
    blocks = _blocks(rows, progress, "Rows encoded")
    codes = sparse.vstack([model.encode(finite_rows(data, own)) for own in blocks], format="csr")
    starts = codes.indptr[np.searchsorted(rows, np.arange(len(data.rows) + 1))]
    return sparse.csr_array((codes.data, codes.indices, starts), (len(data.rows), codes.shape[1]))


def errors(model: Dictionary, data: Data, rows: np.ndarray, progress: Progress) -> np.ndarray:
    """(2, n) each row's squared distance from its reconstruction, and from the rows' mean."""
    mean, found = (
        sum(x.double().sum(0).numpy() for x in chunks(data.features, rows)) / len(rows),
        [],
    )
    for own in _blocks(rows, progress, "Rows reconstructed"):
        x = finite_rows(data, own)
        gaps = x - model.decode(model.encode(x)), x - mean
        found.append([np.square(gap).sum(axis=1, dtype=float) for gap in gaps])
    return np.hstack(found)


def _blocks(rows: np.ndarray, progress: Progress, what: str) -> Iterator[np.ndarray]:
    meter = Meter(progress, what, len(rows))
    for block in np.split(rows, range(CHUNK, len(rows), CHUNK)):
        yield block
        meter.advance(len(block))


@contextmanager
def unchanged(data: Data, codes: str | Path | None) -> Iterator[None]:
    """Raise if the features or the codes changed during the block, before any error of its own."""

    def stamp() -> tuple[int, int] | None:
        with suppress(OSError):
            status = user_path(str(codes)).stat()
            return status.st_size, status.st_mtime_ns
        return None

    def check() -> None:
        data.check_unchanged()
        if codes is not None and stamp() != before:
            raise HarpError(f"{codes} changed during the run. Run the command again.")

    before = stamp()
    try:
        yield
    except Exception:
        check()
        raise
    check()


def content_digest(data: Data) -> str:
    """Identifies the rows and features, whatever the seed, and also if some features are NaN."""
    features = data.folder / "features.npy"
    stored = file_digest(features) if data.features.shape[1] else None
    return digest([data.rows.to_csv(index=False), stored])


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


def group_column(data: Data, name: str) -> np.ndarray:
    """The column of `rows.csv` with that name, in any letter case."""
    found = [column for column in data.rows.columns if fold(column) == fold(name)]
    if not found:
        raise HarpError(
            f"{data.folder / 'rows.csv'} has no column {name!r}; "
            f"it has: {', '.join(data.rows.columns[:20])}. Choose one of them."
        )
    values = data.rows[name if name in found else found[0]].to_numpy(str)
    if (values == "").all():
        raise HarpError(f"The column {name!r} is empty. Fill it in, or choose another.")
    return values
