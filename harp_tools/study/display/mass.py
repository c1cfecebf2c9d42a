"""A finding's mass over the atoms beside its null: as a figure, and as one to explore."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from IPython.display import display
from matplotlib.figure import Figure

from harp_core import metrics
from harp_tools.render import pages
from harp_tools.study.display import plots
from harp_tools.study.result import Result

SHOWN = 30


class Spread(NamedTuple):
    """The mass of V concepts over the atoms, beside that of their random sets."""

    shares: np.ndarray  #: (V, 2, SHOWN) the largest shares of the mass, in falling order.
    cfs: np.ndarray  #: (V, 2).
    seed: int


def spread(run: Result, concepts: Sequence[int], views: np.ndarray, draws: int) -> Spread:
    """Each random set is ranked by its own mass, since ranking alone makes a curve fall."""
    labels = run.labels[:, concepts]
    sets = [labels, *metrics.random_sets(labels, run.patients, views, draws, 0)]
    mass = np.stack([metrics.activation_mass(run.codes, one) for one in sets])
    shares = -np.sort(-mass / mass.sum(axis=-1, keepdims=True).clip(min=1e-30))[..., :SHOWN]
    figures = shares, metrics.effective_atoms(mass)
    shares, cfs = (np.stack([f[0], f[1:].mean(axis=0)], axis=1) for f in figures)
    return Spread(shares, cfs, run.trained.settings.seed)


def static(spreads: Mapping[str, Spread]) -> Figure:
    """The first concept under each method."""
    figure, panels = plots.canvas(1, 0.7 + 1.1 * len(spreads), len(spreads), sharex=True)
    for axes, (method, (shares, cfs, _)) in zip(panels, spreads.items(), strict=True):
        ranks = np.arange(1, shares.shape[-1] + 1)
        axes.bar(ranks - 0.2, shares[0, 0], 0.4, linewidth=0, label="The finding")
        axes.bar(ranks + 0.2, shares[0, 1], 0.4, linewidth=0, color="#aaa", label="Random sets")
        axes.set_title(f"{method}: CFS {cfs[0, 0]:.0f}, random {cfs[0, 1]:.0f}", fontsize="medium")
        axes.yaxis.set_major_formatter("{x:.1%}")
        axes.locator_params("y", steps=[1, 2, 5, 10])
    panels[-1].set(xlabel="Atoms, by falling share of the activation")
    plots.shared_legend(figure)
    return figure


def explorer(spreads: Mapping[str, Spread], findings: Sequence[str], replaces: str) -> None:
    """Show a chart with a menu of findings, in place of the figure `replaces` where scripts run."""
    data = {
        method: {"shares": s.shares.round(5).tolist(), "cfs": np.nan_to_num(s.cfs).round().tolist()}
        for method, s in spreads.items()
    }
    seeds = {method: s.seed for method, s in spreads.items()}
    template = Path(__file__).with_suffix(".html.j2")
    page = pages.render(template, data=data, seeds=seeds, findings=findings, replaces=replaces)
    display({"text/html": page}, raw=True)
