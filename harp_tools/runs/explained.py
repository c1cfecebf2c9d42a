"""Whether a head has learnt anything of its targets that carries over to held-out rows."""

import numpy as np
from scipy import sparse

from harp_core import metrics
from harp_core.model import Targets
from harp_core.training import Trained
from harp_tools.runs import fit
from harp_tools.runs.lab import Run
from harp_tools.runs.scored_rows import ScoredRows

#: These leave a row no target that is its own, so the head is judged on the real ones.
UNLINKED = ("shuffled", "constant")


def target_explained(
    run: Run, trained: Trained, scored: ScoredRows, codes: sparse.csr_array
) -> dict[str, np.ndarray]:
    """The metric's (1 + G,) replicates; nothing for a run with no head that aims at `Targets`."""
    if run.preset.aligns != "sample":
        return {}
    control = "" if run.control in UNLINKED else run.control
    seen = fit.targets(fit.training(run.lab, run.preset), control)
    if not isinstance(seen, Targets):
        return {}
    held_out = fit.targets(fit.Source(run.lab, run.preset, scored.data, scored.rows), control)
    if len(held_out.mask) != len(scored.rows):  # a user's targets, made for the training rows alone
        return {}
    errors = metrics.target_errors(trained.points(codes), held_out, seen)
    return {"target_explained": metrics.share_explained(*errors @ scored.masks.T)}
