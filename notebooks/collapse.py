# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do atom-level prototypes collapse?
#
# The atom-level methods pull each atom's projection towards its nearest concept. $H(\phi)$ is the
# entropy, in nats, of that assignment: 0 when all atoms share one concept. The paper reports this
# collapse for the Poincaré variant, as evidence that metric and granularity interact, and leaves the
# Euclidean variant's entropy blank. We follow both from before the first step.
#
# ```{literalinclude} ../../harp_core/training.py
# :pyobject: assignment_entropy
# ```
#
# Our head $\pi$ starts small, so every atom starts near the origin, and may share one concept before
# any training. That is our choice, not the paper's. So we also start the head large enough to scatter
# the atoms over the ball.
#
# It matters because the collapse is the paper's reason to align whole codes instead of atoms.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import listed, relative
from harp_tools.study.experiments.claims import COLLAPSED
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
curvature: Optional[float] = None  # Curvature c of the ball.
head_scale: Optional[float] = None  # Typical norm of a row of a `small` head at the start.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %%
from harp_tools.study import Study, arm
from harp_tools.study.experiments.assignments import assignments

study = Study("collapse", globals())

# %%
methods, scales, starts = ("atom-euclidean", "atom-poincare"), (1.0, 3.0), {}
for method in methods:
    usual = arm(method)
    wider = [arm(method, f"{usual.label}, start {s:g}", head_scale=s, seeds=1) for s in scales]
    starts[method] = [usual, *wider]
arms = [one for group in starts.values() for one in group]
study.train(arms)
assignments(study, "table-5-atoms", arms)
study.score("table-5-atoms", [*arms, "harp"], "cfs")

# %% [markdown]
# **How to read it.** Compare the entropy before and after training. Only a fall to zero from a
# scattered start shows that training caused the collapse.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-5-atoms",
    [*CFS, "entropy"],
    "Table 5, the atom-level rows. “Start” is the typical norm of the head's first outputs; "
    f"the preset's is {study.preset.head_scale:g}.",
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.canvas(2, height=2.9, sharey=True)
for axes, method in zip(panels, methods, strict=True):
    for one, scale, dashes in zip(
        starts[method], (study.preset.head_scale, *scales), ("-", "--", ":"), strict=True
    ):
        trace = study.records("table-5-atoms", metric="entropy_trace", method=one.label)
        plots.lines(axes, trace, "Step", marker="", linestyle=dashes, label=f"Start {scale:g}")
    plots.log_axis(axes, (0, 1, 10, 100))
    axes.set(title=arm(method).label, xlim=(0, None))
    axes.legend()
study.figure(
    figure,
    "Assignment entropy from step 0, for three sizes of the head at the start. Lines at 0 lie on "
    "top of each other: every atom has the same concept.",
    "Two line plots of assignment entropy against the training step, one for each geometry.",
)

# %% [markdown]
# ## Where the atoms go

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-5-atoms",
    ["entropy_start", "prototypes", "top_share", "top_concept"],
    "The assignment before training, and the concepts in use after it. Depth 0 is the root.",
    name="destinations",
)

# %%
study.score("table-5-atoms", [*methods, "harp"], "dw")

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-5-atoms",
    ["dw"],
    "Table 5, retrieval by the common readout.",
    name="table-5-atoms-retrieval",
)


# %% tags=["remove-input", "nbval-ignore-output"]
def entropy(metric, method):
    return study.text("table-5-atoms", metric, method=method)


cfs = {
    m: study.value("table-5-atoms", "cfs", method=m)
    for m in ("Atom Poincaré", "Atom Euclidean", "HARP")
}
ends = study.records("table-5-atoms", metric="entropy").set_index("method")["value"]
contrast = [
    f"{scale:g}"
    for scale, flat, curved in zip(
        (study.preset.head_scale, *scales), *starts.values(), strict=True
    )
    if ends[curved.label] < COLLAPSED <= ends[flat.label]
]
excuse = (
    "From this start the baseline is collapsed at step 0, so it cannot show whether the metric "
    "matters, and it may be a weaker baseline than the paper's."
) * (study.value("table-5-atoms", "entropy_start", method="Atom Euclidean") < COLLAPSED)
study.say(f"""
    The Poincaré variant's entropy is {entropy("entropy_start", "Atom Poincaré")} before any
    training and {entropy("entropy", "Atom Poincaré")} after it. The Euclidean baseline's is
    {entropy("entropy_start", "Atom Euclidean")} and {entropy("entropy", "Atom Euclidean")}.
    The Poincaré variant's CFS is
    {relative(cfs["Atom Poincaré"], cfs["Atom Euclidean"])} the Euclidean one's and
    {relative(cfs["Atom Poincaré"], cfs["HARP"])} HARP's. {excuse}

    From the widest start, the Poincaré variant ends at **{entropy("entropy", "Atom Poincaré, start 3")}**
    and the Euclidean one at **{entropy("entropy", "Atom Euclidean, start 3")}**; before training they stood at
    {entropy("entropy_start", "Atom Poincaré, start 3")} and {entropy("entropy_start", "Atom Euclidean, start 3")}. The starts that show the
    paper's contrast, in which only the Poincaré variant collapses: {listed(contrast)}.
""")

# %% [markdown]
# In either geometry the head can drive its loss to zero by sending every atom to one concept,
# without changing the dictionary. So collapse is a minimum of the prototype loss in both. Whether
# training reaches it depends on the start, and can depend on the metric, as the paper argues.

# %% tags=["remove-input"]
study.check("table-5-atoms")
study.save()

# %% [markdown]
# ## What follows
#
# A collapsed head asks nothing of the dictionary, so an atom-level method can be a plain dictionary
# under another name. That is why the tables show the plain dictionary beside the paper's baseline.
