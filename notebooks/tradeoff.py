# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is HCEP the best trade-off?
#
# HCEP explains a photograph as a path of concepts, such as *animal, dog, spaniel*. Does it name the
# right concepts, and still tell the class, better than its rivals?
#
# ```{include} ../results/tradeoff/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

import numpy as np

from harp_tools.study.display import diagrams, plots
from harp_tools.study.display.prose import plain
from harp_tools.study.experiments.course import wide
from harp_tools.study.experiments.tradeoff import BEAM, DENSE, EXACT, FULL, METRICS, POSITIVE

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
photographs: Optional[str] = None  # HCEP's sets, joined by commas.
beam_width: Optional[int] = None  # B, the hypotheses that HB-OMP keeps.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
from functools import partial

from harp_tools.study import Study
from harp_tools.study.experiments import tradeoff

study = Study("tradeoff", globals())
tasks = tradeoff.load_tasks(study)
fit = partial(tradeoff.fit_all, beam_width=study.preset.beam_width)
for task in tasks:
    tradeoff.trade_off(study, "trade-off", task, fit, sparsities=(1, 2, 4, 8))
    tradeoff.dense_probe(study, "trade-off", task)

# %% tags=["hide-input", "nbval-ignore-output"]
NEAREST = "Nearest class mean"
full = study.records("trade-off", item=FULL)
sets = full["dataset"].unique()
full = full.pivot(index="dataset", columns=["metric", "method"], values="value").loc[sets]
figure, axes = plots.canvas(height=2.4)
for name, label in {"OMP": "Standard search", POSITIVE: "HCEP"}.items():
    axes.plot(full["precision", name], sets, ls="", ms=8, label=label, **plots.style(name))
axes.plot(full["precision", NEAREST], sets, "|", c=plots.INK, ms=18, label="Most similar average")
axes.hlines(sets, full["precision", "OMP"], full["precision", POSITIVE], plots.GREY, zorder=1)
axes.set(xlabel="Named concepts that are right", ylim=(len(sets) - 0.5, -0.5))
axes.xaxis.set_major_formatter("{x:.0%}")
figure.legend(loc="outside upper center", ncols=3, columnspacing=1, handletextpad=0)
study.figure(
    figure,
    "A test is one set of photographs under one image encoder. The standard search is OMP, and HCEP is "
    "HB-OMP with positive steps: see below. SigLIP is an image encoder trained on captions; the book's other sets use DINOv2.",
    "Dot plot of the share of named concepts that are right, for three methods on each set.",
    name="finding",
)
study.table(
    "trade-off",
    METRICS,
    "Each method may name as many concepts as the tree is deep. Support precision is the share of "
    "named concepts that are right, and recall the share of the right ones that are named.",
    rows={"dataset": "Set", "method": "Method"},
    note=tradeoff.provenance(tasks),
    sampled="images",
    item=FULL,
)

# %% [markdown]
# | Method | The concepts that it names |
# |---|---|
# | OMP | Ordinary *pursuit*: it keeps adding the concept that best explains the rest of the image's features, anywhere in the tree |
# | Concept bottleneck | Those that a classifier for each concept finds likeliest, after {cite:t}`koh2020` |
# | Hierarchical neighbour | The path that always steps to the nearest child |
# | Nearest class mean | The path to the class whose average image is nearest |
# | HB-OMP | HCEP's [pursuit](recovery.ipynb), which keeps to paths |
# | HB-OMP, positive steps | The same, but pointing *away* from a concept is no evidence for it. The poster does not say which it means |
# | Exact (ours) | The best of all paths, counting only positive steps |
# | Dense probe | None: it reads the class from all the features, and is the ceiling |
#
# Accuracy is that of a ridge classifier which sees only the named concepts and their weights. Penalties
# are chosen by cross-validation on the training rows, and every probe has converged. OMP cannot stop
# early, which costs it precision where a path is short, so read its recall too. **The poster's text
# names no baseline**: the full paper may differ, and have more. To compare your own method, replace
# {source}`study.experiments.tradeoff.fit_all`.
#
# ## The frontier
#
# As on the poster, each method traces a line as it may name more concepts. A point lies on the
# **frontier** if no other method has one that is at least as good on both scores, and better on one.

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.grid(len(sets), height=2.7)
for axes, name in zip(panels, sets, strict=True):
    records = study.records("trade-off", dataset=name)
    for label, part in records[records["method"] != DENSE].groupby("method", sort=False):
        share, accuracy = (part[part["metric"] == m]["value"] for m in ("precision", "accuracy"))
        axes.plot(share, accuracy, label=label, markersize=5, linewidth=1, **plots.style(label))
    best = tradeoff.frontier(records).query("lead >= 0")
    ring = {"s": 130, "facecolors": "none", "edgecolors": plots.INK, "linewidths": 0.6}
    axes.scatter(best["precision"], best["accuracy"], label="On the frontier", **ring)
    ceiling = study.value("trade-off", "accuracy", dataset=name, method=DENSE)
    axes.axhline(ceiling, color=plots.GREY, linestyle=":", label=DENSE)
    axes.set(title=name, xlabel="Support precision", ylabel="Accuracy")
plots.shared_legend(figure)
study.figure(
    figure,
    "Each line doubles the concepts, up to the tree's depth. The upper right is best. Exact may hide positive steps.",
    "Line plots of accuracy against support precision, one for each set.",
)

# %% [markdown]
# ## With few images
#
# Everything is refitted on a few training images of each class, drawn once for each seed.

# %%
for task in tasks:
    for shots in (5, 12, 25, 50):
        tradeoff.few_shot(study, "few-shot", task, fit, shots)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.canvas(len(sets), height=6.5, rows=len(METRICS), squeeze=False, sharex=True)
for row, metric in zip(panels, METRICS, strict=True):
    for axes, name in zip(row, sets, strict=True):
        records = study.records("few-shot", dataset=name, metric=metric)
        plots.lines(axes, records, "Images a class", markersize=4)
        axes.set(
            title=name.replace(", ", ",\n") if metric == METRICS[0] else "", xticks=(5, 25, 50)
        )
        axes.xaxis.label.set_visible(metric == METRICS[-1])
        axes.yaxis.label.set_visible(name == sets[0])
plots.shared_legend(figure)
study.figure(
    figure,
    "Each score at full depth, as the training images of each class grow from a few.",
    "A grid of line plots: accuracy, precision and recall against training images, for each set.",
)

study.table(
    "few-shot",
    METRICS[:2],
    "The left end of those curves: five images of each class. A bottleneck that has seen so few "
    "names only the concepts that it is sure of, so read its precision beside its accuracy.",
    more=METRICS[2:],
    rows={"dataset": "Set", "method": "Method"},
    note=tradeoff.provenance(tasks),
    sampled="images",
    item=5,
)

# %% tags=["remove-input", "nbval-ignore-output"]
few = wide(study, "few-shot")
lines = [f"Of {len(few)} pairs of a set and a size, HB-OMP with positive steps matches or beats:\n"]
for rival in ("OMP", "Concept bottleneck", NEAREST):
    accuracy, share = ((few[m, POSITIVE] >= few[m, rival]).sum() for m in METRICS[:2])
    lines.append(f"- “{rival}” on accuracy in {accuracy}, and on precision in {share}.")
study.say("\n".join(lines))

# %% [markdown]
# ## Worked examples
#
# Two test images of the last set, chosen by rule: the first on which HB-OMP is exactly right, and
# the first on which it is not. Ticks mark named concepts on the true path and crosses those off it,
# with their weights. An outlined node is a true one that was missed. Here OMP is told the path's length.

# %%
task = tasks[-1]
tree, solve = fit(task, task.rows("train"))
x, true = task.x(task.rows("test")), task.true_paths(tree, task.rows("test"))
right = (solve["HB-OMP"](x).atoms == true).all(axis=1)

# %% tags=["hide-input", "nbval-ignore-output"]
for i in dict.fromkeys((right.argmax(), right.argmin())):
    codes = {"OMP": solve["OMP"](x[[i]], sparsity=(true[i] >= 0).sum() or 1)}
    codes |= {name: solve[name](x[[i]]) for name in (BEAM, EXACT)}
    shown = np.concatenate([true[i], *(code.atoms[0] for code in codes.values())])
    nodes = np.unique(tree.paths[shown[shown >= 0]])
    figure, panels = plots.canvas(3, height=0.7 + 0.2 * len(nodes))
    for axes, (name, code) in zip(panels, codes.items(), strict=True):
        diagrams.explanation(axes, tree, task.hierarchy.names, true[i], code, shown)
        axes.set_title(name, loc="left")
    label = task.hierarchy.names[task.classes[task.rows("test")[i]]].replace("_", " ")
    study.figure(
        figure,
        f"A test image of the class “{label}”, on which HB-OMP is {'right' if right[i] else 'wrong'}.",
        "Three trees that mark the atoms chosen by each solver.",
    )

# %% tags=["remove-input"]
study.check("trade-off", "few-shot")

# %% tags=["remove-cell"]
share, accuracy = full["precision"], full["accuracy"]
lead = share[POSITIVE] - share["OMP"]
best = share.loc[lead.idxmax()]
recall = full["support_recall"].loc[best.name]
accurate = accuracy[POSITIVE] >= accuracy[list(tradeoff.BASELINES[:3])].max(axis=1)
matched = np.maximum(*(score[POSITIVE] - score[NEAREST] for score in (share, accuracy))) <= 0.01
classes = max(len(np.unique(task.classes[task.rows("train")])) for task in tasks)
untried = "; the full ImageNet is untried" if classes < 1000 else ""
reading = "the more favourable" if (share[POSITIVE] >= share[BEAM]).all() else "one of them"
sharper = share["Concept bottleneck"] > share[POSITIVE]
weaker = sharper & (accuracy["Concept bottleneck"] < accuracy[POSITIVE])
opening = (
    "**HCEP names the right concepts more often than the standard search, which ignores how concepts nest, "
    f"in {(lead > 0).sum()} of {len(sets)} tests on photographs.** Its least lead is {100 * lead.min():.0f} points. Its "
    f"largest is on {plain(best.name)}, where {best[POSITIVE]:.0%} are right, against {best['OMP']:.0%}. "
    "A simpler rule, which picks the class whose images are most similar on average, "
    f"does as well or better in {matched.sum()} of the tests"
)
source = f"HCEP's poster can be read in two ways, and these figures use {reading}{untried}."
study.attach("finding.md", f"{opening}. {source}\n")
study.summarise(f"""\
{opening}, to within a percentage point, on both the concepts and the class.

HCEP tells the class at least as well as the standard search and two other baselines in {accurate.sum()} of the tests.
One baseline, a *concept bottleneck* (a classifier for each concept), is more precise in **{sharper.sum()} tests**,
{weaker.sum()} of them at a lower accuracy. The standard search cannot stop early, which costs it precision, so compare recall too: on
{plain(best.name)} it finds {recall["OMP"]:.0%} of the true concepts, and HCEP {recall[POSITIVE]:.0%}.
{source} Under the other reading, {best[BEAM]:.0%} of its concepts on {plain(best.name)} are right, and HCEP tells the class
worse than the standard search in {(accuracy[BEAM] < accuracy["OMP"]).sum()} of the tests.
""")
study.save()

# %% [markdown]
# ## What follows
#
# [The verdicts](claims.ipynb) judge the poster's claim against the first three baselines, and report
# the nearest class mean beside them. A user who wants the best path should also try
# [whitening](classifier.ipynb).
