"""How each metric, in the book or in a comparison, is headed, rounded and checked."""

from math import inf
from typing import Literal, NamedTuple

from harp_core import HarpError
from harp_core._checks import suggestion


class Column(NamedTuple):
    header: str
    format: str = ".3f"
    direction: Literal["lower", "higher", "none"] = "none"
    #: The least tolerance of the regression check; None for a figure that it leaves out.
    floor: float | None = 0.0
    #: Its noise does not grow with its size, as with a difference, a share or an AUROC.
    absolute: bool = False
    #: A published figure of less than this size may move by any amount.
    held_from: float = 0.0

    @property
    def heading(self) -> str:
        return self.header + {"lower": " ↓", "higher": " ↑", "none": ""}[self.direction]


COLUMNS: dict[str, Column] = {
    # Dictionaries
    "cfs": Column("CFS", ".1f", "lower", 2.0),
    "cfs_null": Column("Random sets", ".1f", floor=2.0),
    "cfs_raw": Column("CFS, raw", ".1f", floor=2.0),
    "cfs_unit": Column("CFS, unit atoms", ".1f", "lower", 2.0),
    "live": Column("Live atoms", ",.0f", floor=25),
    "always_on": Column("Always-on atoms", ".1f", floor=2),
    "fvu": Column("Unexplained variance", ".3f", "lower", 0.012),
    "mse": Column("MSE", ".4f", "lower", 0.004),
    "target_explained": Column("Target explained", "+.2f", "higher", 0.06),
    "active": Column("Active atoms in a row", ".1f", floor=3),
    "top_mass": Column("Mass on the top atoms", ".0%", floor=0.15, absolute=True),
    "heeded": Column("Rank correlation of head weight and mass", "+.2f", floor=None),
    "radius": Column("Typical radius", ".1f", floor=0.2),
    "dw": Column("DW@K", ".3f", "higher", 0.02),
    "dw_own": Column("DW@K, own head", ".3f", "higher", 0.02),
    "cfs_change": Column("Change in CFS", "+.1%", "lower", 0.05, absolute=True),
    # Concepts rise and fall together, so a middling share of them can land anywhere.
    "cfs_lower": Column(
        "Concepts with lower CFS", ".0%", "higher", 0.5, absolute=True, held_from=0.9
    ),
    "cfs_p": Column("Holm p, CFS", ".2g", floor=None),
    "dw_change": Column("Change in DW@K", "+.3f", "higher", 0.025, absolute=True),
    "dw_p": Column("Holm p, DW@K", ".2g", floor=None),
    "best_epoch": Column("Best epoch", ".0f", floor=None),
    "cfs_excess": Column("Against random sets", "+.1%", "lower", 0.04, absolute=True),
    "mse_change": Column("Change in MSE", "+.1%", "lower", 0.08, absolute=True),
    "fvu_change": Column("Change in unexplained variance", "+.3f", "lower", 0.012, absolute=True),
    "reduction": Column("Reduction factor", ".2f", "higher", 0.03),
    "recall": Column("Recall@K", ".3f", "higher", 0.02),
    "entropy": Column("H(φ)", ".2f", floor=0.3),
    "entropy_start": Column("H(φ) at step 0", ".2f", floor=0.3),
    "entropy_trace": Column("H(φ)", ".2f", floor=None),
    "prototypes": Column("Concepts in use", ".0f", floor=None),
    "top_share": Column("Atoms on the commonest", ".0%", floor=0.2),
    "top_concept": Column("Commonest concept", "", floor=None),
    "effect": Column("Effect on CFS", "+.1%", floor=0.05, absolute=True),
    "scaled": Column("… times c", ".6f"),
    # Probes
    "auroc": Column("Macro-AUROC", ".3f", "higher", 0.05, absolute=True),
    "auroc_label": Column("AUROC", ".3f", "higher", 0.1, absolute=True),
    "auroc_change": Column("Change in AUROC", "+.3f", "higher", 0.02, absolute=True),
    "auroc_label_change": Column("Change in AUROC", "+.3f", "higher", 0.1, absolute=True),
    "auroc_p": Column("Holm p, DeLong", ".2g", floor=None),
    "labels": Column("Labels", ",.0f"),
    "positives": Column("Positive test rows", ",.0f"),
    "family": Column("Label family", ""),
    # Post-hoc labelling
    "post_dw": Column("DW", ".3f", "higher", 0.03),
    "post_sh": Column("SH", ".3f", "higher", 0.03),
    "post_sr": Column("SR", ".3f", "higher", 0.03),
    # The planted problem
    "cfs_true": Column("True CFS", ".1f", floor=0.1),
    "recovered": Column("Planted atoms recovered", ".0%", "higher", 0.1),
    # Pursuit
    # A short code cannot tell some classes apart, and rounding then picks one of them.
    "accuracy": Column("Accuracy", ".3f", "higher", 0.05),
    "precision": Column("Support precision", ".3f", "higher", 0.02),
    "support_recall": Column("Support recall", ".3f", "higher", 0.02),
    "path_accuracy": Column("Whole path right", ".3f", "higher", 0.02),
    "risk": Column("Held-out risk", ".1%", "lower", 0.005),
    "confidence": Column("Mean probability of the path", ".3f", floor=0.02),
    "risk_p": Column("p, above the promise", ".2g", floor=None),
    "far": Column("Lose their leaf", ".1%", floor=0.01),
    "under_parent": Column("Path holds the true parent", ".1%", "higher", 0.02),
    "nested": Column("Synsets nearest to own ancestor", ".1%", "higher", 0.01),
    "disjoint": Column("Sibling cones that are disjoint", ".1%", "higher", 0.01),
    "clustered": Column("Images nearest to own synset", ".1%", "higher", 0.005),
    "cosine": Column("|cos| of atom and parent", ".3f", "lower", 0.002),
    "wrong": Column("Wrong next atom", ".1%", "lower", 0.005),
    "best_atom": Column("AUROC, best of all atoms", ".3f", "higher", 0.03, absolute=True),
    "best_atom_auroc": Column("AUROC, best atom", ".3f", "higher", 0.03, absolute=True),
    "best_atom_change": Column("Change in best atom", "+.3f", "higher", 0.03, absolute=True),
    # Inspection
    "one_atom": Column("AUROC, best selective atom", ".3f", "higher", 0.04, absolute=True),
    "five_atoms": Column("AUROC, best five", ".3f", "higher", 0.04, absolute=True),
    "uncut": Column("AUROC, before the threshold", ".3f", "higher", 0.01, absolute=True),
    "within_one": Column("One atom is enough", ".0%", "higher", 0.4, absolute=True),
    "reached": Column("Sixteen are enough", ".0%", "higher", 0.4, absolute=True),
    "firing": Column("Fires on", ".0%", floor=0.03, absolute=True),
    "one_atom_change": Column("Change in AUROC", "+.3f", "higher", 0.03, absolute=True),
    "one_atom_p": Column("Holm p", ".2g", floor=None),
    "correlation": Column("Median correlation", ".2f", floor=0.05, absolute=True),
    "correlation_least": Column("Least", ".2f", floor=0.02),
    "correlation_most": Column("Greatest", ".2f", floor=0.02),
    "to_inspect": Column("Atoms to inspect", ".0f", "lower", None),
    "inspect_auroc": Column("Their AUROC", ".3f", "higher", None),
    "reference_auroc": Column("Dense AUROC", ".3f", "higher", 0.02, absolute=True),
    "probe_auroc": Column("Probe on the codes", ".3f", "higher", 0.05, absolute=True),
    "ablated_auroc": Column("Without dominant atoms", ".3f", floor=None),
    "random_ablated_auroc": Column("Without random atoms", ".3f", floor=0.05, absolute=True),
    # Steering
    "became": Column("Added: others that join", ".1%", "higher", 0.03, absolute=True),
    "ceased": Column("Removed: its own that leave", ".1%", "higher", 0.03, absolute=True),
    "added_harm": Column("Added: others' accuracy", "+.1%", "higher", 0.01, absolute=True),
    "removed_harm": Column("Removed: others' accuracy", "+.1%", "higher", 0.01, absolute=True),
    "became_change": Column("Change in those that join", "+.1%", "higher", 0.03, absolute=True),
    "ceased_change": Column("Change in those that leave", "+.1%", "higher", 0.03, absolute=True),
    # Verdicts, which can tip either way when a figure is near its threshold
    "verdict": Column("Verdict", "", floor=None),
    "direction": Column("Direction", ""),
    "size": Column("Size", "", floor=None),
    "cause": Column("Cause", ""),
    "seeds_met": Column("Met by", "", floor=None),
    "condition": Column("Condition", ""),
    "planned": Column("The paper's plan", ""),
    "done": Column("Here", ""),
    "evidence": Column("Evidence", "", floor=None),
    # Cohorts and the ontology
    "rows": Column("Rows", ",.0f"),
    "patients": Column("Patients", ",.0f"),
    "unknown": Column("Unknown rows", ",.0f"),
    "empty": Column("Rows with no concept", ",.0f"),
    "concepts": Column("Supported concepts", ",.0f"),
    "undefined": Column("Undefined concepts", ",.0f", floor=None),
    "unmapped": Column("Unmapped labels", ",.0f"),
    "coverage": Column("Coverage", ".1%", "higher"),
    "map": Column("MAP", ".3f", "higher", 0.02),
    "map_strict": Column("Strict MAP", ".3f", "higher", 0.02),
    "norm": Column("Mean norm", ".3f", floor=0.02),
    "depth_correlation": Column("Rank correlation of norm and depth", ".2f", floor=0.05),
    # Stable figures, which nbval compares as text
    "setting": Column("Value", ",.6g"),
    "source": Column("Concept source", ""),
    "number": Column("Number", ",.0f"),
    "distance": Column("Distance", ".2f"),
    "angle": Column("Angle to the geodesic (°)", ".1f"),
    "ratio": Column("Length, against the Poincaré gradient", ".2g"),
    "digits": Column("Digits that agree", ".0f"),
    "loss": Column("Loss", ".6f"),
    "alignment": Column("Alignment term", ".6f"),
    "gradient": Column("Gradient norm", ".6f"),
    "stepped": Column("Loss after five steps", ".6f"),
    "targeted": Column("Rows with a target", ",.0f"),
    "checksum": Column("Checksum", ".6f"),
}

_SHARES = (
    "accuracy precision support_recall path_accuracy risk confidence far wrong recall dw dw_own "
    "post_dw post_sh post_sr auroc auroc_label best_atom one_atom "
    "five_atoms uncut inspect_auroc reference_auroc probe_auroc best_atom_auroc became ceased"
)
_GAPS = "dw_change auroc_change auroc_label_change best_atom_change one_atom_change"
#: What a measure can be, and so its interval too. Any other metric is unbounded.
RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(_SHARES.split(), (0, 1)),
    **dict.fromkeys(_GAPS.split(), (-1, 1)),
    **dict.fromkeys(("cfs", "cfs_null", "cfs_unit"), (1, inf)),
    **dict.fromkeys(("fvu", "mse", "reduction", "norm"), (0, inf)),
    **dict.fromkeys(("cfs_change", "cfs_excess", "mse_change", "effect"), (-1, inf)),
    "target_explained": (-inf, 1),
}


def column(metric: str) -> Column:
    if metric not in COLUMNS:
        remedy = f"{suggestion(metric, COLUMNS)} Or add it with add_metric."
        raise HarpError(f"There is no metric {metric!r}. {remedy}")
    return COLUMNS[metric]
