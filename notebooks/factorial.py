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
# measures Poincaré rather than Euclidean distance. The paper names the full two-by-two as its main
# gap. Here are [all four cells](objective.ipynb), at the same weight $\lambda_s$.
#
# Without it, nobody can tell which of the two changes a new method should keep.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import relative
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
curvature: Optional[float] = None  # Curvature c of the ball.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %%
import numpy as np

from harp_core import losses, metrics
from harp_tools.study import Study, arm

study = Study("factorial", globals())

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
    Aligning samples rather than atoms changes CFS by
    {study.text("effects", "effect", method="Samples, against atoms")}, and the Poincaré metric by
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
