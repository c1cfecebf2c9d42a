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
# A user wants a path of concepts that is as accurate as a black box, and that stops at "some dog" when
# it cannot tell the breed. We add both to HCEP, from standard tools, and give its baselines the same.
#
# ```{include} ../results/classifier/summary.md
# ```

# %% tags=["remove-cell"]
from itertools import cycle
from typing import Optional

from matplotlib.ticker import PercentFormatter

from harp_tools.study.display import plots
from harp_tools.study.display.prose import signed
from harp_tools.study.experiments.classifier import NEAREST
from harp_tools.study.experiments.tradeoff import DENSE, FULL, provenance

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
photographs: Optional[str] = None  # HCEP's sets, joined by commas.
beam_width: Optional[int] = None  # B, the hypotheses that HB-OMP keeps.
seed: Optional[int] = None  # Seed of the initial weights and the batch order.

# %% tags=["hide-input"]
from dataclasses import replace
from functools import partial

import numpy as np

from harp_tools.study import Study
from harp_tools.study.experiments import tradeoff
from harp_tools.study.experiments.classifier import MODELS, WHITE, fit_model, risks
from harp_tools.study.experiments.tradeoff import EXACT, about, dense_probe, trade_off

study = Study("classifier", globals())
tasks = tradeoff.load_tasks(study)
fit = partial(tradeoff.fit_all, beam_width=study.preset.beam_width)
for task in tasks:
    trade_off(study, "unwhitened", task, fit, sparsities=(1, 2, 4, 8))
    dense_probe(study, "unwhitened", task)
    whitened = task.whitened()
    trade_off(study, "whitened", whitened, fit)
    dense_probe(study, "whitened", whitened)

promised = (0.01, 0.02, 0.05, 0.1, 0.2)
for task in tasks:
    for name in MODELS:  # the nearest class mean, HB-OMP and the exact solver
        risks(study, "risk", task, name, promised)

# %% tags=["hide-input", "nbval-ignore-output"]
show = partial(study.table, note=provenance(tasks), sampled="images")
sets = study.records("whitened")["dataset"].unique()
right = study.records(["unwhitened", "whitened"], item=FULL)
right = right.pivot(index="dataset", columns=["table", "metric", "method"], values="value")
right = right.sort_index(axis=1).loc[sets]
before, after = (right[table, "path_accuracy"] for table in ("unwhitened", "whitened"))
black_box = right["unwhitened", "accuracy", DENSE]

figure, (left, curves) = plots.canvas(2, height=3)
for shares, label, face in ((before, "As it is", "white"), (after, "Whitened", plots.PALETTE[0])):
    left.plot(shares[EXACT], sets, "o", c=plots.PALETTE[0], mfc=face, ms=8, label=label)
left.plot(black_box, sets, "|", c=plots.INK, ms=15, label="Black box")
left.set(xlabel="Whole path right", ylim=(len(sets) - 0.5, -0.5))
left.legend(frameon=True)
for name, marker in zip(sets, cycle("osD^v")):
    records = study.records("risk", dataset=name, metric="risk", method=WHITE)
    curves.plot(promised, records["value"], marker=marker, ms=4, label=name)
curves.axline((0, 0), slope=1, color=plots.GREY, linestyle=":")
curves.set(xlabel="Promised share of wrong paths", ylabel="Their share in test images")
curves.legend(fontsize="small")
for axis in (left.xaxis, curves.xaxis, curves.yaxis):
    axis.set_major_formatter(PercentFormatter(1, decimals=0))
study.figure(
    figure,
    "Left: the best path before and after whitening, beside logistic regression. Right: the promise is "
    "kept on or below the dotted line, and a curve flattens once no path needs cutting. SigLIP is an "
    "image encoder trained on captions; the book's other sets use DINOv2.",
    "A dot plot of accuracy on each set, and a line plot of held-out against promised risk.",
)
show(
    ["unwhitened", "whitened"],
    ["path_accuracy"],
    "HCEP's searches and their baselines. A path is right if it has every true node and no other.",
    more=["accuracy"],
    rows={"dataset": "Set", "method": "Method"},
    across="table",
    name="whitening",
    item=FULL,
)

# %% tags=["remove-input"]
study.check("unwhitened", "whitened")

# %% [markdown]
# ## How whitening works
#
# Images of one class vary much more in some directions than in others, and a distance that ignores
# this is misled by pose and background. So we centre the unit rows, multiply them by
# $(S + \bar s I)^{-1/2}$, and scale them to unit length again. $S$ is the covariance within classes,
# shrunk as by {cite:t}`ledoit2004`, and $\bar s$ its mean eigenvalue. There is nothing to tune.
#
# ```{literalinclude} ../../harp_core/whitening.py
# :pyobject: fit_whitening
# ```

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
# temperature. So we test it. An empty path is never wrong, so the risk stands beside *recall*, the
# share of the true path that is kept.

# %% tags=["hide-input", "nbval-ignore-output"]
show(
    "risk",
    ["risk", "risk_p", "support_recall"],
    "At a promised risk of 5%. The test asks whether the held-out risk is above it.",
    rows={"dataset": "Set", "method": "Method"},
    item=0.05,
)

# %% tags=["remove-input", "nbval-ignore-output"]
five = study.records("risk", item=0.05)
five = five.pivot(index="dataset", columns=["method", "metric"], values="value")
ours = five[WHITE]
broken = study.records("risk", metric="risk_p", method=WHITE).query("value < 0.05")
study.say(f"""
    Of the whitened exact paths' {len(promised) * len(sets)} promises, the held-out risk is significantly
    higher in {len(broken)}. At 5%, their mean recall is {ours["support_recall"].mean():.3f}, and the nearest
    class mean's, treated alike, {five[NEAREST, "support_recall"].mean():.3f}.
""")

# %% tags=["hide-input", "nbval-ignore-output"]
show(
    "risk",
    ["confidence", "path_accuracy"],
    "Uncut paths. A mean probability below the share that are right is cautious, and one above it is not.",
    rows={"dataset": "Set"},
    across="method",
    name="calibration",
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
show(
    "far",
    ["far"],
    "The share of rows that lose their leaf. On a model's own set it should be near 2.5%, and up to 5% when whitened.",
    rows={"item": "Model of", "dataset": "Rows of"},
    across="method",
)
if len(far := study.records("far", method=WHITE).query("item != dataset")["value"]):
    study.say(
        f"Whitened models give no leaf to **{far.min():.1%} to {far.max():.1%}** of another set's rows."
    )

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
    show(
        "siblings",
        ["far", "under_parent"],
        "The test rows of classes that were left out of training, under the default model.",
        rows={"dataset": "Set"},
    )
    study.say(f"""
        Between {siblings["value"].min():.0%} and {siblings["value"].max():.0%} of these rows lose their leaf.
        The others get a wrong class, so **a leaf does not prove that the class is a known one**.
    """)

# %% tags=["remove-input"]
study.check("risk", "far", "siblings")

# %% tags=["remove-cell"]
gain, close = 100 * (after - before).mean(), (black_box - after[EXACT] <= 0.01).sum()
study.summarise(f"""\
After *whitening*, which discounts the directions in which one class's images vary most, our exact solver's
path is within a percentage point of a black-box classifier's accuracy, or above it, on **{close} of {len(sets)}** sets.
Whitening moves its accuracy by {signed(gain[EXACT], ".1f")} points on average, and the nearest class mean's by
{signed(gain["Nearest class mean"], ".1f")}. Asked to stop so that at most 5% of paths hold a wrong concept, it errs on
{ours["risk"].min():.1%} to **{ours["risk"].max():.1%}** of test images (sets with a significant excess: {(ours["risk_p"] < 0.05).sum()}),
and on average keeps {ours["support_recall"].min():.0%} of the true path or more. The promise does not cover images unlike the training ones.
""")
study.save()

# %% [markdown]
# ## What follows
#
# Neither addition needs pursuit, and whitening can harm a method: see OMP in [the first table](classifier.ipynb#whitening).
# HCEP's poster has neither, though its full paper may differ. On your own pictures,
# [`harp explain`](../explaining.md) whitens by default, and stops paths with `--risk`.
