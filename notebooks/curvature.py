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
# HARP places the findings in a curved space. The paper reports that more curvature, $c$, gives fewer
# atoms per finding but retrieves a report's findings less well, so that a user could choose between them.
#
# ```{include} ../results/curvature/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import gap, introduced, relative
from harp_tools.study.experiments import claims
from harp_tools.study.experiments.verdicts import LEGEND, whether
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
retrieved: Optional[int] = None  # K of DW@K.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
import numpy as np

from harp_core import losses, poincare
from harp_tools.study import Study, arm
from harp_tools.study.experiments.diagnostics import blind_lists

study = Study("curvature", globals())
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
study.score("table-5", arms, "cfs", "dw")
blind_lists(study, "table-5")

# %% tags=["hide-input", "nbval-ignore-output"]
figure, (left, right) = plots.canvas(2, height=3, sharey=True)
chance = study.value("table-5", "dw", method="Random concepts")
cfs, dw = (
    study.records("table-5", metric=m, method=[a.label for a in arms]) for m in ("cfs", "dw")
)
plots.dots(left, cfs, xlabel="Atoms per finding (CFS)")
plots.dots(right, dw, mark=chance, xlabel=f"Retrieval (DW@{study.preset.retrieved})")
study.figure(
    figure,
    "The claim needs both scores to be lower at c = 2 than at c = 0.5. The dotted line is a random "
    "list of findings, and the bars are 95% intervals. Atom Euclidean is the paper's baseline.",
    "Two dot plots with a line for each curvature: CFS, and DW@K beside that of a random list.",
)
study.table("table-5", CFS[:2], "Table 5, fragmentation at each curvature.", more=CFS)

# %% [markdown]
# The paper embeds the ontology once, yet the ball's radius is $1/\sqrt c$, so the frozen points must
# somehow be moved. We rescale them, and also embed afresh at each $c$. A fresh embedding is another set
# of targets, so its change need not be the curvature's alone.

# %% tags=["remove-input", "nbval-ignore-output"]
e = claims.Evidence(study, "table-5", study.data.title)
verdict = claims.curvature(e)
study.say(f"""
    [The verdict](claims.ipynb) is that of the rescaled runs: **{verdict.direction}**.
    {LEGEND if verdict.direction.fragile else ""}
""")

# %% [markdown]
# ## Rescaling reweights the loss
#
# Moving every point by $1/\sqrt c$ divides each squared distance by $c$. So the loss at curvature
# $c$ is the loss at 1 with $\lambda_s / c$: a *higher* curvature aligns *less*. Below, one trained
# head is moved to each ball. Training still differs, since AdamW's steps do not shrink with
# the head, so the last two rows above train at $\lambda_s / c$ for comparison. [Another
# chapter](number.ipynb) sweeps that weight directly.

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

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-5",
    ["dw", "dw_own"],
    "Table 5, retrieval. The download adds recall, which gives no partial credit.",
    more=["recall"],
    name="table-5-retrieval",
)

# %% tags=["remove-input"]
study.check("table-5", "rescaling")

# %% tags=["remove-cell"]
ends = sweep[-1].label, sweep[0].label
cfs, dw = ([e.seeds(metric, end) for end in ends] for metric in ("cfs", "dw"))
paper = [e.paper("table-5")["cfs", "MIMIC-CXR", end] for end in ends]
afresh, own = ([e.seeds(m, end + claims.AFRESH) for end in ends] for m in ("cfs", "dw_own"))
flips = (np.mean(cfs[0] / cfs[1]) < 1) != (np.mean(afresh[0] / afresh[1]) < 1)
blind = max(score.mean() for score in dw) <= chance
study.summarise(f"""\
**{whether((cfs[0] < cfs[1]) & (dw[0] < dw[1]), no="Not as we read the paper")}.** On
{introduced(study.data.title)}, at an alignment weight of {weight:g}, the count of atoms per finding
(CFS) at c = 2 is **{relative(*cfs)}** that at c = 0.5, where the paper's is {relative(*paper)}. We
expect no fall: moving a fixed ontology to a more curved space only weakens the pull. Retrieval is
{gap(*dw)}{", and no better than a random list" if blind else ""}. Embedding the ontology afresh at each c
{"reverses" if flips else "keeps"} the sign for CFS, in one run each: it is {relative(*afresh)}, and retrieval by HARP's own head {gap(*own)}.
""")
study.save()
