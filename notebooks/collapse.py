# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is it the metric, or the granularity?
#
# HARP differs from its baseline in two ways at once: it aligns samples rather than atoms, and it
# measures Poincaré rather than Euclidean distance. Anyone who builds on it needs to know which change
# to keep. The paper argues that the two interact, because its atom-level method collapses in the ball.
# We look for that collapse first, and then cross the two changes directly.
#
# ## Do atom-level prototypes collapse?
#
# The atom-level methods pull each atom's projection towards its nearest concept. $H(\phi)$ is the
# entropy, in nats, of that assignment: 0 when all atoms share one concept. The paper reports this
# collapse for the Poincaré variant, and leaves the Euclidean variant's entropy blank. We follow both
# from before the first step.
#
# ```{literalinclude} ../../harp_core/training.py
# :pyobject: assignment_entropy
# ```
#
# Our head $\pi$ starts small, so every atom starts near the origin, and may share one concept before
# any training. That is our choice, not the paper's. So we also start the head large enough to scatter
# the atoms over the ball.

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
import numpy as np

from harp_core import losses, metrics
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
caveat = ""
if study.value("table-5-atoms", "entropy_start", method="Atom Euclidean") < COLLAPSED:
    caveat = (
        "From this start the baseline is collapsed at step 0, so it cannot show whether the metric "
        "matters, and it may be a weaker baseline than the paper's."
    )
study.say(f"""
    The Poincaré variant's entropy is {entropy("entropy_start", "Atom Poincaré")} before any
    training and {entropy("entropy", "Atom Poincaré")} after it. The Euclidean baseline's is
    {entropy("entropy_start", "Atom Euclidean")} and {entropy("entropy", "Atom Euclidean")}.
    At λ<sub>s</sub> = {study.preset.lambda_s:g}, the Poincaré variant's CFS is
    {relative(cfs["Atom Poincaré"], cfs["Atom Euclidean"])} the Euclidean one's and
    {relative(cfs["Atom Poincaré"], cfs["HARP"])} HARP's. {caveat}

    From the widest start, the Poincaré variant ends at **{entropy("entropy", "Atom Poincaré, start 3")}**
    and the Euclidean one at **{entropy("entropy", "Atom Euclidean, start 3")}**; before training they stood at
    {entropy("entropy_start", "Atom Poincaré, start 3")} and {entropy("entropy_start", "Atom Euclidean, start 3")}. The starts that show the
    paper's contrast, in which only the Poincaré variant collapses: {listed(contrast)}.
""")

# %% [markdown]
# In either geometry the head can drive its loss to zero by sending every atom to one concept,
# without changing the dictionary. So collapse is a minimum of the prototype loss in both. Whether
# training reaches it depends on the start, and can depend on the metric, as the paper argues.
#
# A collapsed head asks nothing of the dictionary, so an atom-level method can be a plain dictionary
# under another name. That is why the tables show the plain dictionary beside the paper's baseline.

# %% tags=["remove-input"]
study.check("table-5-atoms")

# %% [markdown]
# ## The two-by-two
#
# A collapse in one cell is indirect evidence, and the paper names the full two-by-two as its main
# gap. Here are [all four cells](objective.ipynb), at the same weight $\lambda_s$.

# %%
cells = ["atom-euclidean", "atom-poincare", "sample-euclidean", "harp"]
study.train(["plain", *cells])
study.score("factorial", ["plain", *cells], "cfs", "dw")

# %% [markdown]
# **How to read it.** Each cell changes one factor from its neighbours. If only the granularity
# mattered, the two sample-level lines would agree; if only the metric, the two Poincaré lines. The
# second table turns the four cells into effects, where a negative value is a lower CFS.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "factorial",
    [*CFS, "dw"],
    "The four cells, and the plain dictionary. The paper has no such table.",
)


# %%
def log_cfs(run):
    return np.log(np.nanmean(metrics.cfs(run.codes, run.labels[:, run.concepts])))


runs = [study.runs(cell) for cell in cells]
logs = [[run.replicates(log_cfs) for run in by_seed] for by_seed in runs]
contrasts = {
    "Samples, against atoms": (-0.5, -0.5, 0.5, 0.5),
    "Poincaré, against Euclidean": (-0.5, 0.5, -0.5, 0.5),
    "Interaction": (1, -1, -1, 1),
}
every = [run for by_seed in runs for run in by_seed]
for label, signs in contrasts.items():
    effect = np.expm1(np.tensordot(signs, logs, 1))  # a ratio of geometric means, less 1
    study.record("effects", "effect", effect, runs=every, method=label, **every[0].where)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "effects",
    ["effect"],
    "Main effects, averaged over the other factor. The interaction is how much more the Poincaré "
    "metric changes CFS for samples than for atoms.",
    rows={"method": "Contrast"},
)

# %% [markdown]
# ## At equal strength
#
# Squared Poincaré distances are many times larger than Euclidean ones, so the same $\lambda_s$ pulls
# harder in the ball. To separate the metric from its scale, we raise the Euclidean weight until the
# two alignment terms are equal at the first training step.


# %%
def first_loss(method):
    _, mu, mask, c = study.run(method, split="train").targets
    return losses.sample(0 * mu, mu, mask, c).item()  # a small head puts every row at the origin


ratio = first_loss("harp") / first_loss("sample-euclidean")
matched = float(f"{study.preset.lambda_s * ratio:.2g}")
extra = arm("sample-euclidean", "Sample Euclidean, matched", lambda_s=matched)
study.train(extra)
study.score("matched", [extra, "harp"], "cfs")

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "matched", CFS, f"Sample-level alignment at equal strength: a Euclidean λ_s of {matched:g}."
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.6)
records = study.records(["factorial", "matched"], metric="cfs").drop_duplicates("method")
plots.dots(axes, records)
study.figure(
    figure,
    "CFS in each cell, with 95% intervals over patients and seeds.",
    "Dot plot of CFS for each method.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
cfs = records.set_index("method")["value"]
study.say(f"""
    At λ<sub>s</sub> = {study.preset.lambda_s:g}, aligning samples rather than atoms changes CFS by
    {study.text("effects", "effect", method="Samples, against atoms")}, and the Poincaré metric rather than the Euclidean by
    {study.text("effects", "effect", method="Poincaré, against Euclidean")}. At the same weight,
    HARP's CFS is {relative(cfs["HARP"], cfs["Sample Euclidean"])} the sample-Euclidean cell's; at
    the same strength, it is {relative(cfs["HARP"], cfs[extra.label])}.
""")

# %% tags=["remove-input"]
study.check("factorial", "effects", "matched")
study.save()

# %% [markdown]
# ## What follows
#
# The paper argues for an interaction: the ball should help samples, and harm atoms. The interaction
# line tests that at equal weights, and the matched line tests whether the ball's help is only a
# stronger pull. Neither says that the reports are the cause, which is [the controls'](controls.ipynb)
# question.
