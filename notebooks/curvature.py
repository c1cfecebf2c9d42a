# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does curvature trade retrieval for compactness?
#
# The paper finds that raising $c$ lowers both CFS and DW@10. If so, one number would let a user
# choose between compact codes and good retrieval.
#
# The paper embeds the ontology once, yet the ball's radius is $1/\sqrt c$, so the frozen points must
# somehow be moved. We rescale them, and also embed afresh at each $c$.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.experiments import claims
from harp_tools.study.experiments.verdicts import LEGEND
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
retrieved: Optional[int] = None  # K of DW@K.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %%
from harp_core import losses, poincare
from harp_tools.study import Study, arm
from harp_tools.study.experiments.retrieval_bounds import blind_lists

study = Study("curvature", globals())

# %%
curvatures, weight = (0.5, 1.0, 2.0), study.preset.lambda_s
sweep = [arm("harp", f"HARP, c = {c:g}", curvature=c, reembed=False) for c in curvatures]
others = [
    arm("harp", f"HARP, c = {c:g}, re-embedded", curvature=c, reembed=True, seeds=1)
    for c in (0.5, 2.0)
] + [
    arm("harp", f"HARP, c = 1, λ_s / {c:g}", curvature=1.0, lambda_s=weight / c, seeds=1)
    for c in (0.5, 2.0)
]
arms = [arm("atom-euclidean"), *sweep, *others]
study.train(arms)
study.score("table-5", arms, "cfs")

# %% [markdown]
# **How to read it.** The paper compares the ends of its sweep. So the claim needs CFS, and then DW@K,
# to be lower at $c = 2$ than at $c = 0.5$, at every seed.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table("table-5", CFS, "Table 5, fragmentation at each curvature.")

# %% [markdown]
# ## Rescaling only changes the weight
#
# Moving every point by $1/\sqrt c$ divides each squared distance by $c$. So the loss at curvature
# $c$ is the loss at 1 with $\lambda_s / c$: a *higher* curvature aligns *less*. Below, one trained
# head is moved to each ball. Training is not quite the same, since AdamW's steps do not shrink with
# the head, so the last two rows above train at $\lambda_s / c$ for comparison.

# %%
run = study.run(arm("harp", curvature=1.0), split="train")
q, targets = run.trained.points(run.codes), run.targets
for c in curvatures:
    moved = [poincare.rescale(points, old=1, new=c) for points in (q, targets.means)]
    loss = losses.sample(*moved, targets.mask, c).item()
    study.record("rescaling", "alignment", [loss], runs=[run], item=f"{c:g}")
    study.record("rescaling", "scaled", [c * loss], runs=[run], item=f"{c:g}")

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "rescaling",
    ["alignment", "scaled"],
    "The alignment loss of one head on the training rows, in each ball.",
    rows={"item": "Curvature c"},
)

# %% [markdown]
# ## Retrieval
#
# DW@K is scored at $c = 1$ throughout, or its $\exp(-d)$ would itself move with $c$. The last four
# rows are [the score's bounds](fragmentation.ipynb).

# %%
study.score("table-5", arms, "dw")
blind_lists(study, "table-5")

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-5",
    ["dw", "dw_own", "recall"],
    "Table 5, retrieval. Recall gives no partial credit.",
    name="table-5-retrieval",
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas()
points = study.records("table-5").pivot(index="method", columns="metric", values="value")
for one, marker in zip(arms, "s<^>13+x", strict=True):
    drawn = plots.style(one.label) | {"marker": marker, "linestyle": "", "markersize": 8}
    axes.plot(*points.loc[one.label, ["cfs", "dw"]], label=one.label, **drawn)
axes.set(xlabel="CFS (lower is better)", ylabel=f"DW@{study.preset.retrieved} (higher is better)")
figure.legend(loc="outside right center")
study.figure(
    figure,
    "Fragmentation against retrieval. A trade-off would run from lower left to upper right.",
    "Scatter plot of CFS against DW@K for each curvature.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
verdict = claims.curvature(claims.Evidence(study, "table-5", study.data.title))
study.say(f"""
    [The verdict](claims.ipynb) on its direction: **{verdict.direction}**; {verdict.size}.
    {LEGEND if verdict.direction.fragile else ""}

    {verdict.evidence}
""")

# %% [markdown]
# The verdict uses the rescaled points, since the paper says that its embedding is frozen; yet either
# way may be the nearer to what it did. An embedding made afresh is a different set of targets, so its
# change need not be the curvature's alone.

# %% tags=["remove-input"]
study.check("table-5", "rescaling")
study.save()

# %% [markdown]
# ## What follows
#
# Under rescaling, a sweep of the curvature is a sweep of the alignment weight, which [another
# chapter](number.ipynb) makes directly. A claim about curvature itself needs the embedding to be
# made afresh, and should say how.
