# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can a path be accurate, and know when to stop?
#
# A user wants a path as accurate as a black box, and one that says "some dog" when it cannot tell the
# breed. HCEP's poster has neither, though its full paper may differ. **Both additions are ours, from
# standard tools**, and each baseline gets the same treatment. [`harp explain`](../explaining.md) whitens
# by default, and stops paths with `--risk`.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import listed, plain
from harp_tools.study.experiments.classifier import NEAREST
from harp_tools.study.experiments.tradeoff import DENSE, FULL, provenance

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
photographs: Optional[str] = None  # HCEP's sets, joined by commas.
beam_width: Optional[int] = None  # B, the hypotheses that HB-OMP keeps.
seed: Optional[int] = None  # Seed of the initial weights and the batch order.

# %%
from dataclasses import replace
from functools import partial

import numpy as np

from harp_tools.study import Study
from harp_tools.study.experiments.classifier import MODELS, WHITE, fit_model, risks
from harp_tools.study.experiments.tradeoff import (
    EXACT,
    about,
    dense_probe,
    fit_all,
    load_tasks,
    trade_off,
)

study = Study("classifier", globals())
tasks = load_tasks(study)

# %% [markdown]
# ## Whitening
#
# Images of one class vary much more in some directions than in others, and a distance that ignores
# this is misled by pose and background. So we centre the unit rows, multiply them by
# $(S + \bar s I)^{-1/2}$, and scale them to unit length again. $S$ is the covariance within classes,
# shrunk as by {cite:t}`ledoit2004`, and $\bar s$ its mean eigenvalue. There is nothing to tune.
#
# ```{literalinclude} ../../harp_core/whitening.py
# :pyobject: fit_whitening
# ```

# %%
fit = partial(fit_all, beam_width=study.preset.beam_width)
for task in tasks:
    trade_off(study, "unwhitened", task, fit, sparsities=(1, 2, 4, 8))
    dense_probe(study, "unwhitened", task)
    whitened = task.whitened()
    trade_off(study, "whitened", whitened, fit)
    dense_probe(study, "whitened", whitened)

# %% [markdown]
# **How to read it.** Compare each method with itself before and after whitening, and then with
# logistic regression, which explains nothing.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    ["unwhitened", "whitened"],
    ["accuracy", "path_accuracy"],
    "Every method on the features as they are, and whitened. Accuracy is that of a classifier "
    "on the code; the whole path is right when the code has every true node and no other.",
    rows={"dataset": "Set", "method": "Method"},
    across="table",
    name="whitening",
    note=provenance(tasks),
    sampled="images",
    item=FULL,
)


# %% tags=["remove-input", "nbval-ignore-output"]
def full(table, metric="path_accuracy"):
    records = study.records(table, metric=metric, item=FULL)
    return records.pivot(index="dataset", columns="method", values="value")


gain = full("whitened") - full("unwhitened")
short = full("unwhitened", "accuracy")[DENSE] - full("whitened")[EXACT]
behind = (f"{name} ({gap:.3f})" for name, gap in short[short > 0.01].items())
study.say(f"""
    Whitened, the exact path comes within 0.01 of logistic regression, or passes it, on
    **{(short <= 0.01).sum()} of {len(short)}** sets. It is further behind on {listed(behind)}. Whitening
    changes its accuracy by {gain[EXACT].mean():+.3f} on average, and the nearest class mean's by
    {gain["Nearest class mean"].mean():+.3f}. So the gain belongs to the whitening, and not to pursuit.
""")

# %% tags=["remove-input"]
study.check("unwhitened", "whitened")

# %% [markdown]
# ## Stopping where the model is sure
#
# A softmax over the leaves' path scores gives each class a probability, and a node's is the sum over
# its leaves. A path keeps the nodes above some level. Five folds of the *training* rows give the
# softmax's temperature, and the lowest level at which the share of paths with a wrong node is below the
# promised risk with 95% confidence. This is risk control {cite:p}`bates2021`, with the binomial bound of
# {cite:t}`clopper1934`, though we refit on all the folds afterwards. The margin counts patients, where a
# set has them.
#
# ```{literalinclude} ../../harp_core/confidence.py
# :pyobject: risk_level
# ```
#
# **The promise holds only for images like the training ones**, and on average over them, not for each
# class. It is approximate too: the folds' models have seen four fifths of the rows, and share one
# temperature. So we test it. An empty path is never wrong, which is why recall stands beside the risk.

# %%
promised = (0.01, 0.02, 0.05, 0.1, 0.2)
for task in tasks:
    for name in MODELS:  # the nearest class mean, HB-OMP and the exact solver
        risks(study, "risk", task, name, promised)

# %% tags=["hide-input", "nbval-ignore-output"]
sets = study.records("risk")["dataset"].unique()
figure, panels = plots.canvas(
    len(sets), height=4.4, rows=2, squeeze=False, sharex=True, sharey="row"
)
for row, metric in zip(panels, ("risk", "support_recall"), strict=True):
    for axes, name in zip(row, sets, strict=True):
        records = study.records("risk", dataset=name, metric=metric)
        plots.lines(axes, records[records["method"] != EXACT], "", markersize=4)
        plots.lines(axes, records[records["method"] == EXACT], "", marker="", linestyle="--")
        axes.set(ylabel=axes.get_ylabel() if name == sets[0] else "", xticks=(0, 0.1, 0.2))
        axes.xaxis.set_major_formatter("{x:.0%}")
        if metric == "risk":
            axes.axline((0, 0), slope=1, color=plots.GREY, linestyle=":")
            axes.set_title(name.replace(", ", ",\n"))
            axes.yaxis.set_major_formatter("{x:.0%}")
panels[1, len(sets) // 2].set(xlabel="Promised risk")
plots.shared_legend(figure, columns=2)
study.figure(
    figure,
    "The promised risk against the held-out one, and the recall that is left. The promise is kept "
    "below the dotted line. A curve flattens once no path needs cutting.",
    "Line plots of held-out risk and of recall against the promised risk, for each set.",
)
study.table(
    "risk",
    ["risk", "risk_p", "support_recall"],
    "At a promised risk of 5%. The test asks whether the held-out risk is above it.",
    rows={"dataset": "Set", "method": "Method"},
    note=provenance(tasks),
    sampled="images",
    item=0.05,
)

# %% tags=["remove-input", "nbval-ignore-output"]
five = study.records("risk", item=0.05).pivot(
    index="dataset", columns=["method", "metric"], values="value"
)
ours = five[WHITE]
broken = study.records("risk", metric="risk_p", method=WHITE).query("value < 0.05")
study.say(f"""
    At a promised 5%, between {ours["risk"].min():.1%} and **{ours["risk"].max():.1%}** of the whitened exact
    paths hold a wrong node, and recall is at least **{ours["support_recall"].min():.2f}**. Over all
    {len(promised) * len(sets)} promises, the held-out risk is significantly higher in {len(broken)}. The
    nearest class mean, treated alike, has a mean recall of {five[NEAREST, "support_recall"].mean():.3f},
    against our {ours["support_recall"].mean():.3f}.
""")

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "risk",
    ["confidence", "path_accuracy"],
    "Are the probabilities honest? If so, the uncut paths' mean probability is the share that are right.",
    rows={"dataset": "Set"},
    across="method",
    name="calibration",
    note=provenance(tasks),
    sampled="images",
    method=[EXACT, WHITE],
)

# %% [markdown]
# ## No class for a stranger
#
# A softmax must choose some class, even for a picture of none of them. So we project each row on its
# class's mean $a$, as $x^\top a / \|a\|^2$, which is about 1 for a typical member. A row is *far* when
# that is lower than for all but 2.5% of the rows held out in the training folds. A whitened model tests
# both before and after whitening, since the two catch different strangers. A far row loses its leaf, and
# its path stops at the deepest node that passes the same test, or is empty. The figures above are without
# this cut.
#
# A pilot that saw test rows suggested the test. We then chose its level on the training rows of the two
# SigLIP sets, among seven readings from 2% to 5% in one space or both. Here each model meets the test
# rows of every set with the same encoder.

# %%
for task in tasks:
    for name in (EXACT, WHITE):
        model = fit_model(task, name, study.preset)
        for other in tasks:
            features = other.data.features
            if other.data.encoder == task.data.encoder and features.shape[1] == model.width:
                share = model.explain(features, other.rows("test")).far.mean()
                study.record("far", "far", share, method=name, item=task.data.title, **about(other))

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "far",
    ["far"],
    "The share of rows that lose their leaf. On a model's own set it should be near 2.5%, and up to 5% when whitened.",
    rows={"item": "Model of", "dataset": "Rows of"},
    across="method",
    note=provenance(tasks),
)
far = study.records("far").pivot(index=["item", "dataset"], columns="method", values="value")
lines = [
    f"- The model of {plain(model)} gives no leaf to **{share[WHITE]:.0%}** of the rows of {plain(rows)} when "
    f"whitened, and {share.drop(WHITE).iloc[0]:.0%} when not."
    for (model, rows), share in far.iterrows()
    if model != rows and model.startswith("Imagenette")
]
study.say("\n".join(lines) or "No Imagenette model shares its encoder with another set.")

# %% [markdown]
# CIFAR-100's images are tiny, which by itself sets them apart from Imagenette's. A harder stranger comes
# from the same set, and is a sibling of a known class. So we fit again without one class of each family.

# %%
for task in tasks:
    tree, test = task.fit(task.rows("train")), task.rows("test")
    leaves = np.flatnonzero(tree.is_leaf & (tree.parent >= 0))
    _, first, sizes = np.unique(tree.parent[leaves], return_index=True, return_counts=True)
    unseen = np.isin(task.classes, tree.concepts[leaves[first[sizes > 1]]])
    strangers = test[unseen[test]]
    if not len(strangers):
        continue
    without = replace(task, classes=np.where(unseen, -1, task.classes))
    if len(np.unique(task.classes[without.rows("train")])) < 2:
        continue
    model = fit_model(without, WHITE, study.preset)
    paths = model.explain(task.data.features, strangers)
    kept = model.kept(paths)
    parents = tree.concepts[tree.parent[tree.leaves(task.classes[strangers])]]
    reached = ((kept >= 0) & (model.tree.concepts[kept] == parents[:, None])).any(axis=1)
    fields = about(task) | {"method": WHITE, "count": len(strangers)}
    study.record("siblings", "far", paths.far.mean(), **fields)
    study.record("siblings", "under_parent", reached.mean(), **fields)

# %% tags=["hide-input", "nbval-ignore-output"]
if len(siblings := study.records("siblings", metric="far")):
    study.table(
        "siblings",
        ["far", "under_parent"],
        "The test rows of classes that were left out of training, under the default model.",
        rows={"dataset": "Set"},
        note=provenance(tasks),
    )
    study.say(f"""
        Between {siblings["value"].min():.0%} and {siblings["value"].max():.0%} of these rows lose their leaf.
        The others get a wrong class, so **a leaf does not prove that the class is a known one**.
    """)

# %% tags=["remove-input"]
study.check("risk", "far", "siblings")
study.save()

# %% [markdown]
# ## What follows
#
# Both additions serve the baselines too, so they are a case for the treatment more than for pursuit.
# [`harp explain`](../explaining.md) applies them to your own folders of pictures.
