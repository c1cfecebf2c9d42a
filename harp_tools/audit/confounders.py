"""What atoms follow besides concepts: the other columns of the data, such as view or age."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from harp_core.ontology import fold
from harp_tools.audit.detection import Ranked
from harp_tools.audit.selection import by_value
from harp_tools.io.data.restricted import LEAST

#: Of a column, this many of the commonest values are tried.
VALUES = 20


class Values(NamedTuple):
    """The L values of other columns that enough patients share, and enough do not."""

    table: pd.DataFrame  #: `column`, `value`, its `opposite`, and its `prevalence` in the rows.
    marks: sparse.csc_array  #: (n, L) 1 where a row has the value, and -1 where it is blank.


def _numbers(text: pd.Series) -> pd.Series:
    """NaN where a cell is no number. Commas are decimal, unless all of them could group digits."""
    grouped = text[text.str.contains(",")].str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?").all()
    return pd.to_numeric(text.str.replace(",", "" if grouped else "."), errors="coerce")


def _cells(column: np.ndarray, patients: np.ndarray) -> pd.Series:
    """Each value in one spelling. A column of many numbers is split at its median."""
    text = pd.Series(column).fillna("").astype(str).str.strip()
    numbers = _numbers(text)
    if numbers.nunique() > 2 and numbers.notna().sum() >= 0.9 * (text != "").sum():
        cut = min(numbers.median(), numbers[numbers < numbers.max()].max())
        # The median can be one patient's birth date or record number.
        name = f"{cut:g}" if len(set(patients[numbers == cut])) >= LEAST else "the median"
        halves = (numbers > cut).map({True: f"above {name}", False: f"{name} or below"})
        return halves.where(numbers.notna(), "")
    first: dict[str, str] = {}
    return text.map({cell: first.setdefault(fold(cell), cell) for cell in text.unique()})


def unnamed(column: np.ndarray) -> np.ndarray:
    """The same groups of rows, as `value 1` for the commonest and so on, or as a median's sides."""
    cells = _cells(column, np.zeros(len(column)))
    kept = ["", "above the median", "the median or below"]
    values = cells.value_counts().index.drop(kept, errors="ignore")
    names = {value: f"value {rank}" for rank, value in enumerate(values, 1)}
    return cells.map(lambda cell: names.get(cell, cell)).to_numpy()


def common_values(columns: Mapping[str, np.ndarray], patients: np.ndarray) -> Values:
    lines, marks = [], [sparse.csc_array((len(patients), 0), dtype=np.int8)]
    for name, column in columns.items():
        cells = _cells(column, patients).to_numpy(object)
        given = cells != ""
        sizes = by_value(cells[given], patients[given])
        values = sizes.index[sizes >= LEAST][:VALUES].tolist()
        two = len(values) == len(sizes) == 2
        for value in values[:1] if two else values:
            has = cells == value
            if len(np.unique(patients[given & ~has])) >= LEAST:
                lines.append((name, value, values[1] if two else f"not {value}", has[given].mean()))
                marks.append(sparse.csc_array(np.where(given, has, -1).astype(np.int8)[:, None]))
    table = pd.DataFrame(lines, columns=["column", "value", "opposite", "prevalence"])
    return Values(table.astype({"prevalence": float}), sparse.hstack(marks, format="csc"))


def closeness(auroc: np.ndarray, fires: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
    """An AUROC's margin over chance, as a share of the most that the atom's firing rate allows.

    A sparse atom's AUROC stays near 0.5 even if it fires on nothing but lateral views.
    """
    return abs(2 * auroc - 1) / (fires / prevalence).clip(1e-12, 1)


def tracks(ranked: Ranked, values: Values) -> pd.DataFrame:
    """For each atom `j` and column, the value that it most surely follows, in either direction."""
    count = max(len(values.table), 1)
    j, level = np.divmod(np.arange(len(ranked.sizes) * len(values.table)), count)
    auroc, low, high, within, without = ranked.aurocs(j, level, values.marks, count)
    own, against = values.table.iloc[level], auroc < 0.5
    prevalence = own["prevalence"].to_numpy()
    fires = prevalence * within + (1 - prevalence) * without
    share = np.divide(prevalence * within, fires, out=np.full(len(j), np.nan), where=fires > 0)
    prevalence = np.where(against, 1 - prevalence, prevalence)
    columns = {
        "j": j,
        "column": own["column"].to_numpy(),
        "value": np.where(against, own["opposite"], own["value"]),
        "auroc": np.where(against, 1 - auroc, auroc),
        "low": np.where(against, 1 - high, low),
        "high": np.where(against, 1 - low, high),
        "share": np.where(against, 1 - share, share),
        # Keeping to a value that nearly all rows have says little.
        "closeness": closeness(auroc, fires, prevalence) * (2 - 2 * prevalence).clip(max=1),
        "level": level,
    }
    table = pd.DataFrame(columns).sort_values(["j", "low"], ascending=[True, False])
    return table.drop_duplicates(["j", "column"])


def rivals(
    ranked: Ranked,
    telling: pd.DataFrame,
    followed: pd.DataFrame,
    labels: sparse.csc_array,
    values: Values,
) -> pd.DataFrame:
    """The `tracks` that an atom `j` follows more closely than the concept `v` that it is `telling`.

    The atom must also follow the value among the rows with the concept, or among those without. A
    clean atom does not, even if its finding is commoner in one view.
    """
    prevalence = labels.sum(axis=0)[telling["v"]] / ranked.count
    fires = ranked.sizes[telling["j"]] / ranked.count
    own = telling[["j", "v"]].assign(own=closeness(telling["auroc"].to_numpy(), fires, prevalence))
    both = own.merge(followed[followed["low"] > 0.5], on="j").query("closeness > own")
    kept = []
    for v, pairs in both.groupby("v"):
        levels, place = np.unique(pairs["level"], return_inverse=True)
        marks, has = values.marks[:, levels].toarray(), labels[:, [v]].toarray() > 0
        atoms, clear = pairs["j"].to_numpy(), np.zeros(len(pairs), bool)
        for rows in (has, ~has):
            among = sparse.csc_array(np.where(rows, marks, -1))
            low, high = ranked.aurocs(atoms, place, among, 2 * len(pairs))[1:3]
            clear |= (low > 0.5) | (high < 0.5)
        kept += pairs.index[clear].tolist()
    return both.loc[kept, ["j", "v", "column", "value", "auroc", "share"]]
