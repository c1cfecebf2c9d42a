"""Atoms drawn as changes of the average radiograph."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from harp_tools.audit.portraits import LABEL, Portraits
from harp_tools.study.display import plots
from harp_tools.study.result import Result

CAPTION = (
    "Each pair is a computed picture, of no patient: the average radiograph with one atom added at "
    "its typical activation, and the change alone, orange where lighter and blue where darker."
)


def gallery(drawn: Portraits, atoms: Mapping[str, tuple[Result, int]]) -> Figure:
    """The portraits of runs' atoms, under their titles, two in a row."""
    figure, panels = plots.grid(len(atoms), height=1.4, legend=0.3)
    figure.set_figwidth(plots.NARROW)
    for axes, (title, (run, atom)) in zip(panels, atoms.items(), strict=True):
        values = run.codes[:, [atom]].data
        step = np.sum(values) / max(len(values), 1) * run.dictionary.decoder[atom].numpy()
        axes.imshow(drawn.draw(step), interpolation="bicubic")
        axes.set_title(title, fontsize="medium")
        axes.axis("off")
    figure.supxlabel(LABEL, fontsize="medium")
    return figure
