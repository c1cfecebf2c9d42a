# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is the ontology the cause?
#
# HARP pulls each image towards a *target*, the place of its report in an ontology of findings, but any
# extra pull might lower the number of atoms per finding. So we keep the pull, and take the meaning out of the targets.
#
# ```{include} ../results/controls/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import introduced, relative
from harp_tools.study.experiments.claims import SHUFFLED, Evidence
from harp_tools.study.experiments.verdicts import survives
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
min_support: Optional[int] = None  # τ, the rows that a concept needs to be scored.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
from harp_tools.runs import scores
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study, arm, measure
from harp_tools.study.experiments.derived import validation_support

study = Study("controls", globals())
baseline, harp = arm("atom-euclidean"), arm("harp")
controls = [
    arm("harp", "HARP, shuffled targets", control="shuffled"),
    arm("harp", "HARP, constant target", control="constant"),
    arm("harp", "HARP, rewired ontology", control="rewired"),
]
study.train([baseline, harp, *controls])
study.score("targets", [baseline, harp, *controls], "cfs")
study.compare("targets", [harp, *controls], "cfs", against=baseline)

weights = (0.01, 0.03, 0.1, 1.0)
sweep = [
    arm("harp", control=control, lambda_s=weight, seeds=1, item=f"{weight:g}")
    for weight in weights
    for control in ("", "shuffled")
]
study.train(sweep)
study.score("weights", sweep, "cfs")

# %% tags=["hide-input", "nbval-ignore-output"]
figure, (left, right) = plots.canvas(2, height=2.9)
for axes, metric in ((left, "cfs"), (right, "fvu")):
    plots.lines(axes, study.records("weights", metric=metric), "Alignment weight")
    plots.log_axis(axes, weights)
null = study.records("weights", metric="cfs_null", method="HARP")
plots.lines(
    left,
    null,
    "Alignment weight",
    color=plots.GREY,
    marker="",
    linestyle=":",
    label="HARP's random sets",
)
left.set(ylabel="Atoms per finding (CFS)")
plots.shared_legend(figure)
study.figure(
    figure,
    "What a stronger pull buys (left) and what it costs in reconstruction (right), at one seed. "
    "Only the gap between the solid and the dashed line is owed to the reports.",
    "Two line plots against the alignment weight: CFS with its null, and unexplained variance.",
)
study.table(
    "targets",
    ["cfs", "cfs_null", "cfs_change", "target_explained"],
    "HARP with its targets replaced. The change is against Atom Euclidean, the baseline.",
    more=CFS,
)

# %% [markdown]
# | Control | Keeps | Removes |
# |---|---|---|
# | Shuffled targets | The targets themselves | Their link to the image: they are dealt out again, in a random order of patients |
# | Constant target | The pull on the codes | All information: every study gets the commonest target |
# | Rewired ontology | Which studies share concepts, and the graph's shape | The relations: concepts are dealt to the nodes at random |
#
# The paper's explanation needs the drop to vanish when the meaning does. A meaningless target can lower
# CFS because [all images come to share fewer atoms](number.ipynb#the-mechanism), as random sets then show.
# That counts against HARP only if the features can predict the reports, and [the positive
# controls](positive.ipynb) try features that can.

# %% tags=["remove-input"]
study.check("targets")

# %% [markdown]
# ## A stronger pull
#
# The paper's $\lambda_s$ was set for other features, so it may be too weak here. This sweep uses one
# seed; [a later chapter](number.ipynb) draws the whole curve.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "weights",
    ["cfs", "cfs_null", "cfs_excess", "fvu"],
    "A sweep of the alignment weight.",
    more=CFS,
    rows={"item": "λ_s", "method": "Method"},
)


# %% tags=["remove-input", "nbval-ignore-output"]
excess = study.records("weights", metric="cfs_excess")
excess = excess.pivot(index="item", columns="method", values="value")
wider, widest = excess["HARP"] < excess[SHUFFLED], (excess["HARP"] - excess[SHUFFLED]).idxmin()
study.say(f"""
    Any pull lowers the CFS of random sets too, so a concept's distance from its null is the sharper
    test. Real targets lie further below it than shuffled ones at {wider.sum()} of the {len(wider)}
    weights. The contrast is most in HARP's favour at λ<sub>s</sub> = {widest}:
    **{study.text("weights", "cfs_excess", method="HARP", item=widest)}** against
    {study.text("weights", "cfs_excess", method=SHUFFLED, item=widest)}.
""")

# %% [markdown]
# ### HARP's best fair chance
#
# Among those weights we take the one with the lowest CFS on the *validation* rows, provided that it
# adds at most 5% to the baseline's validation MSE. Then we score the test rows with every seed.

# %%
candidates = [arm("atom-euclidean", seeds=1), *(one for one in sweep if not one.control)]
study.score("validation", candidates, "cfs", split="val", min_support=validation_support(study))
limit = 1.05 * study.value("validation", "mse", method=baseline.label)


def rank(weight):
    """Weights within the limit are ranked by CFS, and the rest after them by their error."""
    mse, cfs = (study.value("validation", m, item=f"{weight:g}") for m in ("mse", "cfs"))
    return max(mse, limit), cfs


best = min(weights, key=rank)
chosen = [arm("harp", lambda_s=best), arm("harp", control="shuffled", lambda_s=best)]
study.train(chosen)
study.score("best", [baseline, *chosen], "cfs")
study.compare("best", chosen, "cfs", against=baseline)

# %% tags=["hide-input", "nbval-ignore-output"]
caption = f"HARP at λ_s = {best:g}, against the preset's baseline."
study.table("best", ["cfs", "cfs_null", "cfs_change", "fvu"], caption, more=CFS)
e = Evidence(study, "best", study.data.title)
study.say(f"""
    HARP's reconstruction error changes by {e.text("mse_change")}. Its concepts lie
    {relative(1 + e.seeds("cfs_excess"), 1)} random sets, and with shuffled targets
    {relative(1 + e.seeds("cfs_excess", SHUFFLED), 1)} them.
""")

# %% tags=["remove-input"]
study.check("weights")  # a weight near the limit can tip either way, so the sweep stands for both

# %% [markdown]
# ## Support threshold and sample size
#
# CFS rises with the number of rows that it pools, so it depends on $\tau$ and on the size of the
# test set. The right panel cuts every supported concept down to the same number of rows.

# %%
test, tau = ScoredRows.of(study.lab), study.preset.min_support
for least in (tau // 5, tau, 2 * tau, 4 * tau):
    if 0 < least <= test.labels.sum(axis=0).max():
        pair = [arm("atom-euclidean", item=least), arm("harp", item=least)]
        study.score("thresholds", pair, "cfs", min_support=least)

for one, runs in measure.each(study.lab, [baseline, harp]):
    for size in filter(None, (tau // 10, tau // 5, tau // 2, tau)):
        by_seed = [scores.at_size(study.lab, run, test, size) for run in runs]
        means = [{m: scores.macro(values) for m, values in own.items()} for own in by_seed]
        fields = test.where | {"method": one.label, "item": size}
        measure.enter(study.manifest, "sizes", runs, means, **fields)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "thresholds",
    ["concepts", "cfs", "cfs_null"],
    "CFS at each support threshold.",
    more=CFS,
    rows={"item": "τ", "method": "Method"},
)

figure, panels = plots.canvas(2, height=2.9, sharey=True)
for axes, table, label in zip(
    panels, ("thresholds", "sizes"), ("Support threshold τ", "Rows of each concept"), strict=True
):
    null = study.records(table, metric="cfs_null")
    plots.lines(axes, null, label, marker="", linestyle=":", label=None)
    plots.lines(axes, study.records(table, metric="cfs"), label)
panels[0].legend(loc="lower right")
study.figure(
    figure,
    "CFS against how many rows are pooled. Dotted lines are random sets.",
    "Two line plots of CFS: against the support threshold, and against the sample size.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
sizes = study.records("sizes", metric="cfs", method="HARP")
study.say(f"""
    With the dictionary unchanged, going from {sizes["item"].iloc[0]} rows a concept to
    {sizes["item"].iloc[-1]} takes HARP's CFS from {sizes["value"].iloc[0]:.0f} to
    {sizes["value"].iloc[-1]:.0f}. A CFS means little without its sample size and its null.
""")

# %% tags=["remove-input"]
study.check("thresholds", "sizes")

# %% tags=["remove-cell"]
usual = Evidence(study, "targets", study.data.title)
real, dealt, constant, rewired = (usual.told(one.label) for one in (harp, *controls))
drop, scrambled = (usual.drop(one.label).mean() for one in (harp, controls[-1]))
lead = "Not here. " if drop > 0 and survives(drop, scrambled) else ""
study.summarise(f"""\
**{lead}{usual.cause()}.** On
{introduced(study.data.title)}, at an alignment weight of {study.preset.lambda_s:g}, HARP's count of
atoms per finding (CFS) is **{real}** that of the paper's baseline method; with the reports dealt to the
wrong patients it is **{dealt}**, with one target for everyone {constant}, and with a scrambled
ontology {rewired}. At {best:g}, the weight chosen for a low count at little cost in reconstruction, it is
{e.told()} with true reports and {e.told(SHUFFLED)} with shuffled ones. {usual.head()}.
""")
study.save()
