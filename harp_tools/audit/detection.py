"""AUROCs of single atoms, with intervals over patients, at a cost that follows the activations."""

import numpy as np
from scipy import sparse, special

from harp_core import stats
from harp_core.ontology import membership
from harp_tools.io.data.restricted import LEAST

#: Activations, and labels of rows, that are handled at a time.
ENTRIES, MARKS = 2**21, 2**23


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in each of some ranges, end to end, and the range that each came from."""
    owner = np.arange(len(starts)).repeat(stops - starts)
    return np.arange(len(owner)) + (stops - np.cumsum(stops - starts))[owner], owner


class Ranked:
    """The activations of K atoms on the n rows of `patients`, each atom's from weak to strong."""

    def __init__(self, columns: sparse.csc_array, patients: np.ndarray) -> None:
        self.patients = np.unique(patients, return_inverse=True)[1]
        self.count, self.starts = columns.shape[0], columns.indptr.astype(np.int64)
        self.columns, self.sizes = columns, np.diff(self.starts)
        atom = np.arange(columns.shape[1]).repeat(self.sizes)
        # Positive floats sort as their bits do, so one sort of integers orders atoms and values.
        keys = atom << 32 | columns.data.astype(np.float32).view(np.uint32)
        order = keys.argsort(kind="stable")
        self.rows, self.values = columns.indices[order], columns.data[order]
        self._new = np.diff(keys[order], prepend=-1) != 0  # where a run of ties starts

    def aurocs(
        self,
        atoms: np.ndarray,
        columns: np.ndarray,
        marks: sparse.csc_array,
        tries: np.ndarray | float = 1,
    ) -> np.ndarray:
        """(5, P) AUROC, its 95% limits, and the firing rates with and without, for P pairs.

        `marks` is (n, V): 1 where a row has the label, and -1 where that is unknown. The limits
        of a pair that was picked as the best of several `tries` are widened to allow for that.
        """
        people = self.patients
        group = (~stats.jackknife_masks(people)[1:]).argmax(axis=0) if people.any() else people
        by_group, by_patient = (membership(g[:, None], g.max() + 1).T for g in (group, people))
        tail = np.broadcast_to((1 - stats.LEVEL) / 2 / tries, len(atoms))
        figures = np.full((5, len(atoms)), np.nan)
        step = max(1, MARKS // self.count)
        for first in range(0, marks.shape[1], step):
            some = marks[:, first : first + step]
            state = some.T.astype(np.int8).toarray()
            totals = np.stack(_class_sizes(by_group, some))
            sizes = _class_sizes(by_patient, some)
            enough = np.all([np.count_nonzero(own, axis=1) >= LEAST for own in sizes], axis=0)
            effective = np.stack([_effective(own) for own in sizes])
            effective[:, ~enough] = np.nan
            pairs = np.flatnonzero((columns >= first) & (columns < first + step))
            cuts = np.flatnonzero(np.diff(self.sizes[atoms[pairs]].cumsum() // ENTRIES)) + 1
            for part in np.split(pairs, cuts):
                own = columns[part] - first
                with np.errstate(divide="ignore", invalid="ignore"):
                    auroc, variances, rates = self._delong(
                        atoms[part], own, state, group, totals[:, own]
                    )
                    limits = _limits(auroc, variances, rates, effective[:, own], tail[part])
                figures[:, part] = [auroc, *limits, rates[1], rates[0]]
        return figures

    def _delong(
        self,
        atoms: np.ndarray,
        own: np.ndarray,
        state: np.ndarray,
        group: np.ndarray,
        totals: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """DeLong's placements, summed within groups of patients, as Obuchowski does for clusters.

        `totals` is (2, P, G): the rows without and with the label, in each group. Gives the
        (P,) AUROC, and for those two classes their (2, P) parts of its variance and firing rates.
        """
        at, pair = ranges(self.starts[atoms], self.starts[atoms + 1])
        rows, new, groups = self.rows[at], self._new[at], totals.shape[2]
        y, run, cell = state[own[pair], rows], new.cumsum() - 1, pair * groups + group[rows]
        ends, sums, sizes = self.sizes[atoms].cumsum(), [], totals.sum(axis=2, keepdims=True)
        firing = [np.bincount(cell[y == s], None, totals[0].size) for s in (0, 1)]
        silent = totals - np.reshape(firing, totals.shape)
        for s in (0, 1):  # for each row of one class, the share of the other that lies below it
            tied, quiet = np.bincount(run, y == 1 - s), silent[1 - s].sum(axis=1)
            before = np.r_[0, np.cumsum(y == 1 - s)][ends - self.sizes[atoms]]
            below = (tied.cumsum() - tied / 2)[run] + (quiet - before)[pair]
            fired = np.bincount(cell, below * (y == s), totals[0].size).reshape(-1, groups)
            sums.append((fired + silent[s] * quiet[:, None] / 2) / sizes[1 - s])
        auroc = sums[1].sum(axis=1, keepdims=True) / sizes[1]
        without = ((1 - auroc) * totals[0] - sums[0]) / sizes[0]
        within = (sums[1] - auroc * totals[1]) / sizes[1]
        variances = np.square([without, within]).sum(axis=2)
        # A patient can have rows in both classes, so the parts are scaled to the joint variance.
        joint = np.square(without + within).sum(axis=1) * groups / np.float64(groups - 1)
        variances *= joint / variances.sum(axis=0).clip(1e-300)
        return auroc[:, 0], variances, 1 - silent.sum(axis=2) / sizes[..., 0]


def _class_sizes(members: sparse.sparray, marks: sparse.csc_array) -> list[np.ndarray]:
    """The (V, G) rows without and with each label, in each of (G, n) sets of rows."""
    ones, unknown = ((members @ (marks == s).astype(np.float32)).toarray().T for s in (1, -1))
    return [members.sum(axis=1).astype(np.float32) - ones - unknown, ones]


def _effective(sizes: np.ndarray) -> np.ndarray:
    """Kish's effective number of patients, from (V, G) rows of each."""
    return sizes.sum(axis=1, dtype=float) ** 2 / np.square(sizes).sum(axis=1).clip(1)


def _limits(
    auroc: np.ndarray,
    variances: np.ndarray,
    rates: np.ndarray,
    patients: np.ndarray,
    tail: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Korn and Graubard's limits for each class's mean placement, joined in quadrature.

    A sparse atom may fire on few of a class, or none, where AUROC ± t × error is far too narrow.
    All arrays but `auroc` and `tail` are (2, P), for the rows without and with the label.
    """
    # A row does no worse than to tie with the other class's silent rows.
    floor = (1 - rates[::-1]) / 2
    span = 1 - floor
    share = ((np.stack([1 - auroc, auroc]) - floor) / span).clip(0, 1)
    # One more patient's worth of variance, so that a class without spread is not taken as certain.
    size = (share * (1 - share) + 1 / patients) / (variances / span**2 + 1 / patients**2)
    size *= (special.ndtri(tail) / special.stdtrit(stats.GROUPS - 1, tail)) ** 2
    hits, misses = share * size, (1 - share) * size
    down = span * (share - special.betaincinv(hits.clip(1e-9), misses + 1, tail))
    up = span * (1 - share - special.betaincinv(misses.clip(1e-9), hits + 1, tail))
    low, high = auroc - np.hypot(down[1], up[0]), auroc + np.hypot(up[1], down[0])
    return low.clip(0, 1), high.clip(0, 1)


def auroc_interval(scores: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """The AUROC of (n,) scores and its 95% limits, which are NaN with too few patients."""
    levels = np.unique(scores, return_inverse=True)[1].astype(float)
    ranked, first = Ranked(sparse.csc_array(levels[:, None]), patients), np.zeros(1, int)
    marks = sparse.csc_array(labels[:, None].astype(np.int8))
    return ranked.aurocs(first, first, marks)[:3, 0]


def largest(matrix: sparse.csr_array, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and values of up to `most` positive entries of each row, largest first."""
    values, sizes, ranks = matrix.data.copy(), np.diff(matrix.indptr), []
    row, used = np.arange(len(sizes)).repeat(sizes), np.flatnonzero(sizes)
    for _ in range(most if len(values) else 0):
        top = np.maximum.reduceat(values, matrix.indptr[used]).repeat(sizes[used])
        places = np.flatnonzero((values == top) & (values > 0))
        ranks.append(places := places[np.diff(row[places], prepend=-1) != 0])
        values[places] = 0
    places = np.concatenate([np.zeros(0, int), *ranks])
    places = places[row[places].argsort(kind="stable")]
    return row[places], matrix.indices[places].astype(int), matrix.data[places]
