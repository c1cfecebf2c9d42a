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
# An explanation should name the right concepts and still classify. Each method below gives a sparse
# code over the synsets, and the same kind of linear classifier reads the class from it.
#
# | Method | Its code |
# |---|---|
# | OMP | The atoms that pursuit chooses, anywhere in the tree |
# | Concept bottleneck | The synsets that a logistic probe for each finds likeliest, after {cite:t}`koh2020` |
# | Hierarchical neighbour | The path that always steps to the nearest child |
# | Nearest class mean | The path to the nearest leaf: a classical classifier |
# | HB-OMP | The poster's [beam pursuit](recovery.ipynb) |
# | HB-OMP, positive steps | The same, with no credit for a step away from a child |
# | Exact (ours) | The best of all paths, counting only positive steps |
#
# **HCEP is judged from its poster**, whose text names no baseline. The full paper may differ, and have
# more baselines than these.
#
# A softmax probe on the dense features, which explains nothing, is the ceiling. Every penalty is
# chosen by cross-validation on the training rows, and every probe is checked to have converged.

# %% tags=["remove-cell"]
from typing import Optional

import numpy as np

from harp_tools.study.display import plots, trees
from harp_tools.study.display.prose import gap, listed, plain
from harp_tools.study.experiments.tradeoff import (
    BEAM,
    DENSE,
    EXACT,
    FULL,
    METRICS,
    POSITIVE,
    provenance,
)

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
photographs: Optional[str] = None  # HCEP's sets, joined by commas.
beam_width: Optional[int] = None  # B, the hypotheses that HB-OMP keeps.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %%
from functools import partial

from harp_tools.study import Study
from harp_tools.study.experiments.tradeoff import (
    dense_probe,
    few_shot,
    fit_all,
    frontier,
    load_tasks,
    trade_off,
)

study = Study("tradeoff", globals())
tasks = load_tasks(study)

# %% [markdown]
# Each method is fitted on a set's training rows. To compare one of your own, pass a function like this one.
#
# ```{literalinclude} ../../harp_tools/study/experiments/tradeoff.py
# :pyobject: fit_all
# ```

# %%
fit = partial(fit_all, beam_width=study.preset.beam_width)

# %% [markdown]
# At each sparsity a ridge classifier is fitted on the training rows' codes. The test rows give its
# accuracy, and the codes' [support precision and recall](recovery.ipynb).

# %%
for task in tasks:
    trade_off(study, "trade-off", task, fit, sparsities=(1, 2, 4, 8))
    dense_probe(study, "trade-off", task)

# %% [markdown]
# **How to read it.** A method is better only if it gains on accuracy or precision without losing the
# other. A high precision beside a low accuracy means that it names little.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "trade-off",
    METRICS,
    "At a sparsity equal to the tree's depth.",
    rows={"dataset": "Set", "method": "Method"},
    note=provenance(tasks),
    sampled="images",
    item=FULL,
)

# %% [markdown]
# ## The frontier
#
# As on the poster, each method traces a line through its sparsities. A point lies on the **frontier** if
# no other method has one that is at least as good on both scores, and better on one.

# %%
sets = study.records("trade-off")["dataset"].unique()
points = {name: frontier(study.records("trade-off", dataset=name)) for name in sets}

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.grid(len(sets), height=2.7)
for axes, name in zip(panels, sets, strict=True):
    records = study.records("trade-off", dataset=name)
    for label, part in records[records["method"] != DENSE].groupby("method", sort=False):
        share, accuracy = (part[part["metric"] == m]["value"] for m in ("precision", "accuracy"))
        axes.plot(share, accuracy, label=label, markersize=5, linewidth=1, **plots.style(label))
    best = points[name].query("lead >= 0")
    ring = {"s": 130, "facecolors": "none", "edgecolors": plots.INK, "linewidths": 0.6}
    axes.scatter(best["precision"], best["accuracy"], label="On the frontier", **ring)
    ceiling = study.value("trade-off", "accuracy", dataset=name, method=DENSE)
    axes.axhline(ceiling, color=plots.GREY, linestyle=":", label=DENSE)
    axes.set(title=name, xlabel="Support precision", ylabel="Accuracy")
plots.shared_legend(figure)
study.figure(
    figure,
    "Each line rises through sparsities of 1, 2, 4 and 8 to the tree's depth. The upper right is best.",
    "Line plots of accuracy against support precision, one for each set.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
lines = []
for name in sets:
    at, best = points[name]["precision"].xs(FULL, level="item"), points[name].query("lead >= 0")
    lines.append(
        f"- **{plain(name)}.** On the frontier: {listed(f'“{m}”' for m in best.index.unique('method'))}. "
        f"At full depth, HB-OMP's precision is {gap(at[BEAM], at['OMP'])} OMP's and "
        f"{gap(at[BEAM], at['Nearest class mean'])} the nearest class mean's; with positive steps, "
        f"{gap(at[POSITIVE], at['Nearest class mean'])} it."
    )
study.say("\n".join(lines))

# %% [markdown]
# The nearest class mean needs no pursuit at all, and its path can never break the hierarchy. It is
# the baseline to beat.
#
# ## With few images
#
# Everything is refitted on a few training images of each class, drawn once for each seed.

# %%
for task in tasks:
    for shots in (5, 12, 25, 50):
        few_shot(study, "few-shot", task, fit, shots)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.canvas(len(sets), height=6.5, rows=len(METRICS), squeeze=False, sharex=True)
for row, metric in zip(panels, METRICS, strict=True):
    for axes, name in zip(row, sets, strict=True):
        plots.lines(
            axes,
            study.records("few-shot", dataset=name, metric=metric),
            "Images a class",
            markersize=4,
        )
        axes.set(
            title=name.replace(", ", ",\n") if metric == METRICS[0] else "", xticks=(5, 25, 50)
        )
        axes.set(
            ylabel=axes.get_ylabel() if name == sets[0] else "",
            xlabel=axes.get_xlabel() if metric == METRICS[-1] else "",
        )
plots.shared_legend(figure)
study.figure(
    figure,
    "Each score at full depth, as the training images of each class grow from a few.",
    "A grid of line plots: accuracy, precision and recall against training images, for each set.",
)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "few-shot",
    METRICS,
    "The left end of those curves: five images of each class.",
    rows={"dataset": "Set", "method": "Method"},
    note=provenance(tasks),
    sampled="images",
    item=5,
)

# %% tags=["remove-input", "nbval-ignore-output"]
few = study.records("few-shot").pivot(
    index=["dataset", "item"], columns=["metric", "method"], values="value"
)
lines = []
for beam in (BEAM, POSITIVE):
    for rival in ("OMP", "Concept bottleneck", "Nearest class mean"):
        ahead = [(few[metric, beam] >= few[metric, rival]).sum() for metric in METRICS]
        lines.append(f"- “{beam}” against “{rival}”: {listed(ahead)}.")
study.say(
    f"Of the {len(few)} pairs of a set and a size, these many are won or tied on accuracy, precision and "
    "recall. A bottleneck that has seen few images names only the nodes that it is sure of, so read "
    "its precision beside its accuracy.\n\n" + "\n".join(lines)
)

# %% [markdown]
# ## Worked examples
#
# Two test images of the last set, chosen by rule: the first on which HB-OMP is exactly right, and
# the first on which it is not. Ticks mark chosen atoms on the true path and crosses those off it,
# with their coefficients. An outlined node is a true one that was missed.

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
    figure, panels = plots.canvas(
        3, height=0.7 + 0.2 * len(np.unique(tree.paths[shown[shown >= 0]]))
    )
    for axes, (name, code) in zip(panels, codes.items(), strict=True):
        trees.draw(axes, tree, task.hierarchy.names, true[i], code, shown)
        axes.set_title(name, loc="left")
    label = task.hierarchy.names[task.classes[task.rows("test")[i]]].replace("_", " ")
    study.figure(
        figure,
        f"A test image of the class “{label}”, on which HB-OMP is {'right' if right[i] else 'wrong'}.",
        "Three trees that mark the atoms chosen by each solver.",
    )

# %% tags=["remove-input"]
study.check("trade-off", "few-shot")
study.save()

# %% [markdown]
# ## What follows
#
# [The verdicts](claims.ipynb) judge the poster's claim against the first three baselines, and report
# the nearest class mean beside them. A user who wants the best path should also try
# [whitening](classifier.ipynb).
