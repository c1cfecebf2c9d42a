"""What an audit reads besides DATA."""

from pathlib import Path

import numpy as np
from scipy import sparse

from harp_core import HarpError
from harp_core._blocks import Matrix
from harp_core.ontology import fold
from harp_tools.io.data import Data
from harp_tools.io.files import user_path

__all__: list[str] = []


def load_codes(path: str | Path, rows: int) -> Matrix:
    """A memory-mapped `.npy`, or a SciPy sparse `.npz`, with that many rows. Never unpickles."""
    path = user_path(path)
    try:
        with path.open("rb") as file:
            if file.read(2) == b"PK":
                file.seek(0)
                codes = sparse.load_npz(file)
                if hasattr(codes, "check_format"):  # SciPy trusts the indices unless asked
                    codes.check_format(full_check=True)
            else:
                codes = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise HarpError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except Exception:  # NumPy, SciPy and zipfile raise anything at all on a damaged header
        raise HarpError(
            f"{path} is cut short, pickled or not a matrix of codes. Copy it again, "
            "or save it with numpy.save or scipy.sparse.save_npz."
        ) from None
    if codes.ndim == 2 and codes.shape[0] != rows:
        raise HarpError(
            f"{path} has {codes.shape[0]:,} rows but rows.csv has {rows:,}. "
            "Give codes for every row, of every split, in the same order."
        )
    return codes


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
