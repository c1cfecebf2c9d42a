# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do the codes keep the labels?
#
# A dictionary could use fewer atoms per finding by discarding what is hard to encode. The paper checks
# this with *probes*, linear classifiers that try to read each finding from an image's atoms (its *code*).
#
# ```{include} ../results/probes/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import gap, introduced, listed, plain
from harp_tools.study.experiments.diagnostics import DENSE

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
external: Optional[str] = None  # Other corpora to score on, joined by commas.
curvature: Optional[float] = None  # Curvature c of the ball.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
atoms: Optional[int] = None  # Dictionary size d.
k: Optional[int] = None  # Atoms kept for each row.
epochs: Optional[int] = None  # Passes over the training rows.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
from harp_core.probes import mean_auroc
from harp_tools.runs.probed import Task, probe
from harp_tools.study import Study, arm, measure
from harp_tools.study.experiments.diagnostics import by_label, ceiling

study = Study("probes", globals())
unaligned, baseline, harp = arms = [arm("plain"), arm("atom-euclidean"), arm("harp")]
study.train(arms)
corpora = [study.preset.data, *study.preset.external]
for corpus in corpora:
    ceiling(study, "table-3", corpus=corpus)
    study.score("table-3", arms, "auroc", corpus=corpus)

    task, runs = Task.of(study.lab, corpus), study.lab.runs(unaligned)
    floor = [{"auroc": mean_auroc(probe(task, run, shuffled=True)["auroc"])} for run in runs]
    fields = task.test.where | {"method": "Shuffled labels"}
    measure.enter(study.manifest, "table-3", runs, floor, **fields)

# %% tags=["hide-input", "nbval-ignore-output"]
titles = study.records("table-3")["dataset"].unique()
figure, panels = plots.canvas(len(titles), height=2.6, sharex=True, sharey=True, squeeze=False)
for axes, title in zip(panels[0], titles, strict=True):
    plots.dots(axes, study.records("table-3", dataset=title), mark=0.5)
    axes.set_title(title)
study.figure(
    figure,
    "How well a probe reads the findings, with 95% intervals over patients and seeds. The dotted "
    "line is chance. The paper's claim needs only that HARP is no worse than Atom Euclidean, its baseline.",
    "Dot plots, one for each corpus, of the three dictionaries' macro-AUROC, with that of the "
    "dense features above them and that of shuffled labels below.",
)
study.table(
    "table-3",
    ["auroc"],
    "Table 3, linear probes. The mean test AUROC over each corpus's labels.",
    rows={"dataset": "Corpus", "method": "Method"},
    note=f"{study.provenance} The dense probe has no seed.",
)

# %% [markdown]
# The same probe on the **dense features**, before any dictionary, is the ceiling that a code can
# expect. The floor is a probe of the plain codes that learnt from **shuffled labels**, moved between
# patients afresh for each seed. An AUROC below 0.5 is never flipped.
#
# The paper does not name its classifier. Ours is an L2-regularised logistic regression, run to
# convergence, and blind to the overall scale of the codes. Each corpus gets its own probes, fitted on
# its training rows and scored on its test rows. Its labels share one penalty, chosen by log-loss on its
# validation rows. The paper's encoder and rows differ too, so compare differences and not levels. We do
# not know why [its plain dictionary scores near chance](number.ipynb#how-near-does-any-setting-come-to-table-1).

# %% tags=["remove-input"]
study.check("table-3")

# %% [markdown]
# ## Which labels?
#
# A corpus from `harp prepare chexpert` is probed on its five competition findings. Any other corpus is probed on all of its
# labels if it has at most 14, and otherwise on the five most frequent in its training rows.

# %% tags=["hide-input"]
left_out = []
for corpus in corpora:
    task, title = Task.of(study.lab, corpus), study.corpus(corpus).title
    study.record("table-4", "labels", len(task.concepts), dataset=title)
    study.record("table-4", "family", task.family, dataset=title)
    left_out += [f"{name} ({title})" for name in task.left_out]
study.table("table-4", ["family", "labels"], "Table 4. Label families.", rows={"dataset": "Corpus"})
study.say(f"""
    A label is left out if the ontology lacks it, or if the training or the test rows lack one of
    its two classes. Left out here: {listed(left_out)}.
""")

# %% [markdown]
# ## Is the difference real?
#
# Part of each interval above comes from patients who are hard for every method.
# Pairing HARP with the baseline, at the same seed and on the same patients, takes that part away.

# %%
for corpus in corpora:
    study.compare("table-3-tests", harp, "auroc", against=baseline, corpus=corpus)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-3-tests",
    ["auroc_change"],
    "HARP's macro-AUROC less the atom-Euclidean baseline's.",
    rows={"dataset": "Corpus"},
)

# %% [markdown]
# A mean can hide the loss of one rare finding, as the paper notes, so each label is also compared
# by DeLong's test {cite:p}`delong1988`.
# Holm's correction runs over a corpus's labels within each seed, and the largest
# p over the seeds is shown. DeLong's test treats rows as independent, which one patient's images
# are not. The interval makes no such assumption, but it is not corrected for the
# number of labels, and it is rough where positives are few.

# %%
for corpus in corpora:
    by_label(study, "labels", harp, against=baseline, corpus=corpus)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "labels",
    ["positives", "auroc_label", "auroc_label_change", "auroc_p"],
    "HARP's AUROC for each label, and its change from the atom-Euclidean baseline's.",
    rows={"dataset": "Corpus", "item": "Label"},
)

# %% tags=["remove-input", "nbval-ignore-output"]
labels = study.records("labels").pivot(index=["dataset", "item"], columns="metric", values="value")
differing = labels.query("auroc_p < 0.05")
corpus, label = worst = labels["auroc_label_change"].idxmin()
study.say(f"""
    {listed((f"{item} ({name})" for name, item in differing.index), "None")} of the {len(labels)} labels
    differed at every seed by DeLong's test (p < 0.05). The change least favourable to
    HARP is {study.text("labels", "auroc_label_change", dataset=corpus, item=label)}, for {plain(label)}
    on {plain(corpus)}, which has {labels["positives"][worst]:,.0f} positive test rows. Finding no
    difference does not show that there is none: the intervals say how large one could be.
""")

# %% tags=["remove-input"]
study.check("table-3-tests", "labels")

# %% [markdown]
# A probe uses every atom at once. So it shows whether a label survives in the code, and not whether a
# person could find it there. [The audit](audit.ipynb) asks that.

# %% tags=["remove-cell"]
auroc = study.records("table-3").pivot(index="dataset", columns="method", values="value")
paper = study.paper("table-3").pivot(index="dataset", columns="method", values="value")
ours, theirs = (
    listed(f"{gap(row['HARP'], row[baseline.label])} on {name}" for name, row in rows.iterrows())
    for rows in (auroc.loc[titles], paper)
)
paired, home = study.records("table-3-tests"), auroc.loc[titles[0]]
worse, clear = paired.query("high < 0")["dataset"], paired.query("low > 0 or high < 0")["dataset"]
lead = (
    f"On {listed(worse)}, HARP loses more" if len(worse) else "We find no sign that HARP loses more"
)
study.summarise(f"""\
**{lead} of the findings than the paper's baseline method.** On {introduced(titles[0])}, at an alignment weight
of {study.preset.lambda_s:g}, a probe of HARP's codes has an AUROC of {home["HARP"]:.3f}, where 0.5 is guessing
and the features themselves give {home[DENSE]:.3f}. Against the baseline's, it is **{ours}**.
{f"The interval excludes zero on {listed(clear)}" if len(clear) else "Every interval includes zero"}. The paper's is {theirs}.
""")
study.save()
