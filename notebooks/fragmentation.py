# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does HARP reduce fragmentation?
#
# A sparse dictionary describes each image by a few of its *atoms*, and a finding is *fragmented* when
# its images use many different ones. HARP {cite:p}`harp` also pulls each image's atoms towards its
# radiology report, so that a reviewer should have fewer to inspect.
#
# ```{include} ../results/fragmentation/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import introduced, listed, relative
from harp_tools.study.experiments.claims import Evidence
from harp_tools.study.experiments.diagnostics import FREQUENT, TARGET
from harp_tools.study.experiments.verdicts import survives, whether
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
curvature: Optional[float] = None  # Curvature c of the ball.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
atoms: Optional[int] = None  # Dictionary size d.
k: Optional[int] = None  # Atoms kept for each row.
epochs: Optional[int] = None  # Passes over the training rows.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
min_support: Optional[int] = None  # τ, the rows that a concept needs to be scored.

# %% tags=["hide-input"]
import numpy as np

from harp_tools.runs import scores
from harp_tools.runs.presets import PAPER_EMBEDDING, Preset
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study, arm, measure
from harp_tools.study.experiments.diagnostics import blind_lists

study = Study("fragmentation", globals())
unaligned, baseline, harp = arms = [arm("plain"), arm("atom-euclidean"), arm("harp")]
study.train(arms)  # each at every seed
study.score("table-1", arms, "cfs")

test, tau = ScoredRows.of(study.lab), study.preset.min_support
support = test.labels.sum(axis=0)
for one, runs in measure.each(study.lab, arms):
    by_seed = [scores.fragmentation(study.lab, run, test) for run in runs]
    for j, v in enumerate(test.supported(tau)):
        fields = test.where | {"method": one.label, "item": study.names[v], "count": support[v]}
        own = [{m: figures[m][..., j] for m in ("cfs", "cfs_null")} for figures in by_seed]
        measure.enter(study.manifest, "concepts", runs, own, **fields)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas()
records = study.records("concepts")
wide = records.pivot(index=["method", "item"], columns="metric", values="value")
for method in records["method"].unique():
    part = wide.loc[method]
    axes.scatter(part["cfs_null"], part["cfs"], label=method, alpha=0.8, **plots.style(method))
low = wide[["cfs", "cfs_null"]].to_numpy().min()
axes.axline((low, low), slope=1, color=plots.GREY, linestyle=":", label="No better than random")
axes.set(xlabel="Atoms used by as many random patients", ylabel="Atoms used by a finding (CFS)")
axes.legend()
study.figure(
    figure,
    "One point for each finding and method. A finding that a dictionary has gathered into few "
    "atoms would lie far below the dotted line. Atom Euclidean is the paper's baseline.",
    "Scatter plot of each concept's CFS against that of random sets of the same size.",
)
study.table(
    "table-1",
    CFS,
    "Table 1, fragmentation, on held-out patients. Shaded columns are the paper's, on other data: "
    "compare their ratios with ours, and not their levels.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
cfs = {a.label: study.by_seed("table-1", "cfs", method=a.label) for a in arms}
paper = study.paper("table-1").query("metric == 'cfs'").set_index("method")["value"]
study.say(f"""
    Our baseline, which [can start collapsed](collapse.ipynb), scores {cfs["Atom Euclidean"].mean():.0f} against
    plain's {cfs["Plain"].mean():.0f}. The paper's scores {paper["Atom Euclidean"]:.0f} against {paper["Plain"]:.0f}.
""")
silent = study.records("table-1", metric="undefined").query("value > 0")
if len(silent):
    study.say(
        f"No atom fires on some concepts under {listed(silent['method'])}. Their CFS is "
        "undefined, and they are left out of the mean."
    )

# %% [markdown]
# The *plain* dictionary is the paper's "Transcoder", after {cite:t}`dunefsky2024`. The baseline pulls
# each atom, and not each image, towards a concept. CFS can fall without any concept being learnt, so it
# stands beside the CFS of **random sets** of patients, with the same size and mix of views, and beside
# the **live atoms** and the **unexplained variance**. [**Target explained**](positive.ipynb) scores
# HARP's head: at 0 or below, it has learnt nothing that carries over to new patients.
#
# [The controls](controls.ipynb) ask whether the reports cause the drop. [A later
# chapter](number.ipynb) varies the input's scale and the length of training, which, among other
# settings, change its size.
#
# ## The score
#
# For concept $v$, sum the codes $z_i$ of its images $S_v$ and normalise them to a distribution $p_v$
# over the atoms. The **Concept Fragmentation Score** is the effective number of atoms (equations 10
# to 12):
#
# $$p_v[j] = \frac{\sum_{i \in S_v} z_{ij}}{\sum_\ell \sum_{i \in S_v} z_{i\ell}},$$
#
# $$H_v = -\sum_j p_v[j] \log p_v[j], \qquad \mathrm{CFS}_v = e^{H_v}.$$
#
# ```{literalinclude} ../../harp_core/metrics.py
# :pyobject: cfs
# ```
#
# ```{literalinclude} ../../harp_core/metrics.py
# :pyobject: activation_mass
# ```
#
# ```{literalinclude} ../../harp_core/metrics.py
# :pyobject: effective_atoms
# ```
#
# It is averaged over the concepts with at least $\tau$ test rows.

# %% [markdown]
# ## Within each view
#
# A frontal and a lateral image of one chest use different atoms, so a set with both pools two
# populations. Where the rows have views, we also score each alone.

# %%
every_view, views = sorted(set(test.views.tolist())), []
if len(every_view) > 1:
    views = [v for v in every_view if v and test.within(v).labels.sum(axis=0).max() >= tau]
for view in views:
    within = [arm(method, item=view) for method in ("plain", "atom-euclidean", "harp")]
    study.score("views", within, "cfs", view=view)

# %% tags=["hide-input", "nbval-ignore-output"]
excess = [f"{study.text('table-1', 'cfs_excess', method='HARP')} on all rows"]
if views:
    study.table(
        "views",
        ["concepts", "cfs", "cfs_null", "cfs_excess"],
        "CFS within each view, over the concepts that it supports.",
        more=CFS,
        rows={"item": "View", "method": "Method"},
    )
    excess += [
        f"{study.text('views', 'cfs_excess', method='HARP', item=view)} on {view} ones"
        for view in views
    ]
study.say(f"""
    Against random sets, HARP's concepts score {listed(excess)}. Only a score below zero would mean
    that a concept uses fewer atoms than as many patients picked at random.
""")

# %% [markdown]
# ## Retrieval and reconstruction
#
# DW@K asks whether a code retrieves the concepts of its report, with partial credit for near
# neighbours in the ontology. For a row with the concepts $C_i$, equation 13 is
#
# $$\mathrm{DW@K}_i = \frac{1}{|C_i|} \sum_{v^* \in C_i} \max_{v \in \mathrm{TopK}(i)} e^{-d_c(h_v, h_{v^*})}.$$
#
# ```{literalinclude} ../../harp_core/metrics.py
# :pyobject: distance_weighted_recall
# ```
#
# As in the paper, the vocabulary is the concepts with $\tau$ training rows, and their parents. It
# does not say how a dictionary without a head retrieves, so every method gets the same ridge readout,
# fitted afterwards on its frozen training codes. The row's **true target** is what a perfect head would
# retrieve from, and three lists ignore the image. MSE is in units of the training
# variance, so it cannot be compared with the paper's.

# %%
study.score("table-1", arms, "dw")
blind_lists(study, "table-1")

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-1",
    ["dw", "dw_own", "mse"],
    "Table 1, retrieval and reconstruction. The download adds CFS with atoms of unit norm.",
    more=["cfs_unit"],
    name="table-1-retrieval",
)
dw = study.records("table-1", metric="dw").set_index("method")["value"]
ours, chance = dw[list(cfs)], dw["Random concepts"]
reading = (
    "So **DW@K cannot rank the methods here**: none beats a random list. A readout that is unsure "
    "predicts a point near the origin, whose nearest concepts are general ones that few reports name."
    if ours.max() <= chance
    else "DW@K ranks the methods only as far as they beat the lists that ignore the image."
)
study.say(f"""
    The three dictionaries score from {ours.min():.3f} to {ours.max():.3f}. Random concepts score
    {chance:.3f}, the most central ones {dw["Most central concepts"]:.3f}, the most frequent ones
    {dw[FREQUENT]:.3f}, and the true target {dw[TARGET]:.3f}. {reading}
""")

# %% [markdown]
# Its level cannot be compared with the paper's, because partial credit depends on the
# embedding. Here are the same lists under our embedding, and under the paper's recipe, which trains on edges alone.

# %%
theirs = study.variant(**PAPER_EMBEDDING)
blind_lists(study, "bounds", item="This run's embedding")
blind_lists(theirs, "bounds", item="The paper's recipe")

# %% tags=["hide-input", "nbval-ignore-output"]
radii = study.records("bounds", metric="radius")["value"]
study.table(
    "bounds",
    ["dw"],
    "DW@K of each list. The typical concept lies at a distance of "
    f"{radii.iloc[0]:.1f} from the origin in the first embedding, and {radii.iloc[1]:.1f} in the second.",
    rows={"method": "List"},
    across="item",
)

# %% tags=["remove-input"]
study.check("table-1", "views", "bounds")

# %% [markdown]
# ## Is the difference real?
#
# Each method is paired with the baseline at the same seed. The tests are the paper's: Wilcoxon's
# signed-rank test {cite:p}`wilcoxon1945`, with Holm's correction {cite:p}`holm1979`,
# and the largest p over the seeds is shown. Concepts share
# images, so the test over concepts overstates certainty. The interval, over patients and seeds, does not.

# %%
study.compare("table-1-tests", [unaligned, harp], "cfs", "dw", against=baseline)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-1-tests",
    ["cfs_change", "cfs_lower", "cfs_p"],
    "Each method against the baseline. The download has the same test of DW@K.",
    more=["dw_change", "dw_p"],
)


# %% tags=["remove-input"]
study.check("table-1-tests", "concepts")

# %% [markdown]
# ## The settings
#
# All methods share these settings, their initial atoms and their batch order.
# [Choices](../choices.md) lists what the paper leaves open.

# %% tags=["hide-input"]
p = study.preset
settings = {
    "Feature dimension m": study.data.features.shape[1],
    "Atoms d": p.atoms,
    "Sparsity k": p.k,
    "Epochs": p.epochs,
    "Batch size": p.batch_size,
    "AdamW learning rate": p.lr,
    "Sparse penalty λ_sp": p.lambda_sp,
    "Alignment weight λ_s": p.lambda_s,
    "Dictionary seeds": p.seeds,
}
for name, value in settings.items():
    study.record("table-8", "setting", value, item=name)
study.table("table-8", ["setting"], "Table 8. Training configuration.", rows={"item": "Setting"})

# %% [markdown]
# A small corpus is soon overfitted. The `open` preset's length lies in the flat bottom of the plain
# dictionary's *validation* error; neither CFS nor a test row had a say.

# %%
errors = scores.validation_curve(study.lab, 2 * p.epochs)
fields = {"method": unaligned.label, "dataset": study.data.title, "split": "val"}
fields["count"] = len(study.data.select("val"))
for epoch, error in enumerate(errors, 1):
    study.manifest.add_seeds("length", "fvu", [error], {p.seed: "length"}, item=epoch, **fields)
study.record("length", "best_epoch", int(errors.argmin()) + 1, **fields)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.6)
curve = study.records("length", metric="fvu")
plots.lines(axes, curve[len(curve) // 30 :], "Epoch", marker="")  # the start would set the scale
axes.axvline(p.epochs, color=plots.GREY, linestyle=":")
study.figure(
    figure,
    "Validation error of the plain dictionary at the first seed, lowest after epoch "
    f"{study.text('length', 'best_epoch')}. The dotted line is this run's length.",
    "Line plot of unexplained validation variance against the training epoch.",
)

# %% tags=["remove-input"]
study.check("length")

# %% tags=["remove-cell"]
e = Evidence(study, "table-1", study.data.title)
before, after = (e.seeds("cfs_null", method).mean() for method in ("Plain", "HARP"))
small = not survives(1 - paper["HARP"] / paper["Plain"], e.drop(than="Plain").mean())
lower = cfs["HARP"] < np.minimum(cfs["Plain"], cfs["Atom Euclidean"])
why = "The drop is small in part because our input's scale weakens the pull, and steps are few."
study.summarise(f"""\
**{whether(lower, "Yes, but far less than in the paper" if small else "Yes")}.**
On {introduced(study.data.title)}, at an alignment weight of {p.lambda_s:g}, HARP takes a finding's count of atoms
(CFS) from a plain dictionary's {cfs["Plain"].mean():.0f} to {cfs["HARP"].mean():.0f}, and that of a random group of patients from {before:.0f} to {after:.0f}.
Its CFS is **{e.told(than="Plain")}** plain's and {e.told()} our copy of the paper's baseline, where the paper has
{relative(paper["HARP"], paper["Plain"])} and {relative(paper["HARP"], paper["Atom Euclidean"])} on its own data. {why if small and p == Preset() else ""}
{e.head()}.
""")
study.save()
