# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where does the paper's number come from?
#
# HARP's paper reports that a finding needs far fewer atoms than our other chapters find. Can a setting
# that it leaves open account for the gap?
#
# ```{include} ../results/number/summary.md
# ```
#
# Move the scale and the length of training, and watch whether the labels matter.
#
# ```{raw} html
# :file: ../results/number/explorer.html
# ```
#
# We cannot know what happened in the authors' runs. This chapter shows what moves such a number, and never
# what they did. No default and no verdict follows from it.
#
# ## The design
#
# This section was committed before the chapter first ran. It is not blind: rough pilots came
# first, saw the validation and test rows, and suggested both the hypothesis and the grid.
#
# The *drop* is how far a method's CFS lies below the plain dictionary's, in the same setting, at
# the same length and seed. The hypothesis has three sentences.
#
# | Sentence | It is refuted if |
# |---|---|
# | 1. The drop's size is set by the length of training, and by the weight of alignment against reconstruction, which the input's scale decides. | **Length:** in a set's best setting, the drop grows by less than 10 points from the first length to the last, at any seed. **Weight:** in any series of the grid, the last drop fails to grow as the scale falls or λ<sub>s</sub> rises. **Nothing else:** noise, the embedding or the labels' source, changed alone, halves a drop of 20% or more. |
# | 2. It needs no true labels. | In a deciding setting with a drop of 10% or more, shuffled targets give less than half of it. |
# | 3. True labels add to it only where the features can predict them. | In a deciding setting, true targets beat shuffled ones, with the 95% interval clear of 0, while target explained is 0 or below. |
#
# - **The grid** below runs at one seed, on OpenI and CIFAR-100, for plain, the baseline, HARP and
#   shuffled targets. Each run is scored at 500, 1,000, 2,000 and 4,000 steps.
# - **The deciding settings** run at three seeds. Each set has two, chosen by HARP's last drop on
#   the validation rows: the best of all, and the best that departs from nothing that the paper states.
# - **A smaller scale counts as the same as larger weights** if their drops are within 10 points.
# - **Equal reconstruction and live atoms:** each HARP run also faces the plain dictionary, of any
#   size and scale, that is nearest to it in both on the validation rows.
# - **Larger sizes**, on OpenI at one seed: "Scale 0.3", which has about the paper's MSE, at the
#   book's size and the paper's; and the best setting of all at the book's size.
# - **The mechanism** is sought in OpenI's best setting. A pull towards the targets' common offset
#   would survive a constant target. A cost of the head's noise would survive random targets with
#   no ball, and would vanish with a slower head. Anything further is exploration, and says so.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import curve, training
from harp_tools.study.display.page import saved
from harp_tools.study.display.prose import listed, plain, signed
from harp_tools.study.experiments.claims import BASELINE, SHUFFLED
from harp_tools.study.experiments.course import MARGIN, fewer, percent, wide
from harp_tools.study.experiments.verdicts import survives
from harp_tools.study.sweeps import RECORDED

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
epochs: Optional[int] = None  # The last length in epochs, in place of the last of `steps`.
steps: list[int] = [500, 1000, 2000, 4000]  # The lengths at which each run is scored.
reduced: bool = True  # Use the reduced model, in place of the preset's size on all features.
classes: str = "cifar100"  # A set with one label for each row, and a hierarchy.csv.
long: bool = False  # Run the larger sizes, and the grid, which any other change reruns too.

# %% tags=["hide-input"]
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import torch
from scipy.stats import spearmanr

import harp_core
from harp_core import losses, methods, metrics
from harp_core.model import Model
from harp_tools.runs.presets import PAPER_EMBEDDING, Preset
from harp_tools.study import Study, arm
from harp_tools.study.experiments import course, derived
from harp_tools.study.experiments.derived import on_classes, validation_support

study = Study("number", globals())

# %% [markdown]
# *Scale* is the input's root mean square. The paper does not give its own, but its MSE suggests about
# 0.3. *Noise*, added afresh at each step, hinders memorising, as a larger corpus might. The paper has
# none, so a setting with noise, another λ or our embedding **departs** from it, and cannot explain its
# number. Every setting departs in its corpus and its size, which is not counted below. *Mentions* are
# all the concepts that a report names, denied or not, as the paper's extractor would find them. All
# settings start the head as PyTorch does, and embed as the paper does unless they say so.
#
# The paper's 20 epochs of MIMIC-CXR are about 3,500 steps. No run on a small corpus has both those
# steps and those epochs, so we give both. The *reduced* model has 512 atoms and a batch of 128, on
# the features' first 192 principal components. CIFAR-100 gives a fifth of its training rows for
# validation.

# %%
weight, penalty = study.preset.lambda_s, study.preset.lambda_sp
shared = PAPER_EMBEDDING | {"head_init": "torch"}
small = {"atoms": 512, "batch_size": 128}  # on the features' first 192 principal components
noisy, ours = {"noise": 0.5}, {name: getattr(Preset, name) for name in PAPER_EMBEDDING}
grid = {
    "Scale 1": {"input_scale": 1},
    "Scale 0.3": {"input_scale": 0.3},
    "Scale 0.15": {"input_scale": 0.15},
    "Scale 1, noise": {"input_scale": 1} | noisy,
    "Scale 0.3, noise": {"input_scale": 0.3} | noisy,
    "Scale 0.15, noise": {"input_scale": 0.15} | noisy,
    "λ_s × 44": {"lambda_s": weight / 0.15**2},
    "λ_s × 11, noise": {"lambda_s": weight / 0.3**2} | noisy,
    "λ_s × 44, noise": {"lambda_s": weight / 0.15**2} | noisy,
    "Both weights, noise": {"lambda_s": weight / 0.15**2, "lambda_sp": penalty / 0.15} | noisy,
    "Scale 0.15, our embedding": {"input_scale": 0.15} | ours,
    "Scale 0.15, noise, our embedding": {"input_scale": 0.15} | noisy | ours,
}
# On OpenI, these also run on every concept that a report mentions, denied or not.
mentioned = ["Scale 0.3", "Scale 0.15", "Scale 0.15, noise"]

width, size = (192, small) if reduced else (None, {})
photos = on_classes(study, classes)
cells = {}  # a study for each set and setting
for corpus in {each.data.title: each for each in (study, photos)}.values():
    base = corpus.variant(data=derived.reduced(corpus.data, width), external=(), **shared, **size)
    cells |= {(base.data.title, name): base.variant(**changes) for name, changes in grid.items()}
if (study.data.folder / "mentions.csv").exists():
    folder = derived.reduced(derived.with_mentions(study.data, study.ontology), width)
    for (title, name), one in list(cells.items())[: len(grid)]:
        if name in mentioned:
            cells[title, f"{name}, mentions"] = one.variant(data=folder)


def four(item, length):
    unaligned = [arm(method, item=item, epochs=length) for method in ("plain", "atom-euclidean")]
    return unaligned + [arm("harp", control=c, item=item, epochs=length) for c in ("", "shuffled")]


def follow(one, table, name, *measures, lengths=steps):
    """Train each method once, and score it at every length. Returns its arms at the last."""
    stages = course.stages(one, name, lengths, epochs)
    one.train([each for stage in stages.items() for each in four(*stage)])
    for stage in stages.items():
        unaligned, *aligned = four(*stage)
        one.score(table, [unaligned, *aligned], "cfs", *measures)
        one.compare(table, aligned, against=unaligned)
    return four(name, max(stages.values()))


def validate(one, table, arms):
    one.score(table, arms, split="val", min_support=validation_support(one))


# %%
if not study.recall("grid-course", "grid", "choice"):
    for (_, name), cell in cells.items():
        one = cell.variant(seeds=1)
        unaligned, *aligned = last = follow(one, "grid-course", name)
        one.score("grid", last, "cfs", "auroc", "dw")
        one.compare("grid", aligned, "cfs", "dw", against=unaligned)
        validate(one, "choice", [unaligned, aligned[1]])
    kept = ["cfs", "mse", "fvu", "live", "auroc", "target_explained"]
    study.manifest.keep("grid-course", ["cfs"])
    study.manifest.keep("grid", ["cfs_change", "mse_change", "dw_change", *kept])
    study.manifest.keep("choice", ["cfs", "live", "fvu", "mse"])

choice = wide(study, "choice")["cfs"]
ratio = choice["HARP"] / choice["Plain"]
fixed = ("noise", "lambda_s", "lambda_sp", *PAPER_EMBEDDING)
given = cells[ratio.index[0]].preset  # which departs only if a parameter of this run does
stated = ratio[
    [all(getattr(cells[key].preset, n) == getattr(given, n) for n in fixed) for key in ratio.index]
]
if (given.noise, given.lambda_s, given.lambda_sp) != (0, Preset.lambda_s, Preset.lambda_sp):
    study.say("**This run's own noise or weights depart from the paper, in every setting.**")
best, faithful = (list(part.groupby(level=0, sort=False).idxmin()) for part in (ratio, stated))
deciding = list(dict.fromkeys(key for pair in zip(faithful, best, strict=True) for key in pair))

# %% [markdown]
# ## CFS through training
#
# Each set's two deciding settings run at every seed: first the best that departs from nothing, then
# the best of all, if that is another.

# %%
beside = ["cfs_null", "cfs_unit", "mse", "live", "always_on", "auroc", "target_explained"]
for title, name in deciding:
    one = cells[title, name]
    unaligned, baseline, harp, shuffled = last = follow(one, "deciding-course", name, "auroc")
    one.score("deciding", last)
    one.compare("deciding", last[1:], against=unaligned)
    one.compare("against-baseline", harp, against=baseline)
    one.compare("gain", harp, against=shuffled)
changes = ["cfs_change", "mse_change"]
study.manifest.keep("deciding-course", ["cfs", "cfs_change", *beside], by_seed=["cfs_change"])
study.manifest.keep("deciding", ["cfs", "cfs_null", "target_explained", *changes], ["cfs"])
for table in ("against-baseline", "gain"):
    study.manifest.keep(table, ["cfs_change"])

# %% tags=["hide-input", "nbval-ignore-output"]
followed = course.course(study, "deciding-course")
note = f"{'The reduced model' if reduced else 'The preset’s size'}, on {plain(study.data.encoder)}."
study.figure(
    training.courses(followed),
    "CFS on the test rows as training goes on. Where the dashed line follows HARP's, the labels are "
    "not the cause. Bars are standard deviations over seeds.",
    "Line plots of CFS against training steps for plain, the baseline, HARP and shuffled targets.",
    name="course",
)
study.table(
    "deciding",
    ["cfs", "cfs_change", "mse_change", "cfs_null", "target_explained"],
    "The deciding settings at the last length. Changes are against plain.",
    rows={"dataset": "Set", "item": "Setting", "method": "Method"},
    note=note,
    sampled="patients or photographs",
    main=True,
)
for number, (title, name) in enumerate(best, 1):
    own = followed[(followed["dataset"] == title) & (followed["setting"] == name)]
    study.figure(
        training.companions(own, ["cfs", "cfs_change", *beside]),
        f"What goes with CFS on {title}, under “{name}”. The last length is "
        f"{own['item'].iloc[-1].partition(': ')[2]}. The probe is of the five commonest labels.",
        "Nine line plots against training steps: CFS, its change from plain, and its companions.",
        name=f"companions-{number}",
    )

# %% tags=["remove-input"]
study.check("deciding")

# %% [markdown]
# ## HARP's best case
#
# The verdicts use the paper's λ<sub>s</sub>, at scale 1. Here is the whole curve, at the book's own
# size and length, on all features. The photographs come first, then the reports. A point down and to the
# left of the dashed line is a gain that the labels caused.

# %% tags=["nbval-ignore-output"]
three = [arm("plain"), arm("harp"), arm("harp", control="shuffled")]
weights = [weight, 10 * weight, 100 * weight]
photos.sweep("curve-classes", three, lambda_s=weights)
study.sweep("curve-reports", three, lambda_s=weights)
study.manifest.keep("curve-reports", RECORDED)  # the chapter `sweep` has each seed's

# %% tags=["remove-input"]
study.check("curve-classes", "curve-reports")

# %% [markdown]
# ## Does the hypothesis stand?
#
# One counterexample refutes a sentence, so read the evidence for where it does hold.

# %% tags=["hide-input", "nbval-ignore-output"]
figures = wide(study, "grid")
change = figures["cfs_change", "HARP"]
findings = {
    "1. Length sets the size": course.length(study, best),
    "1. Weight sets the size": course.weight(change),
    "1. Nothing else does": course.nothing_else(change),
    "2. It needs no true labels": course.no_labels(study),
    "3. Labels add only where predictable": course.only_where_predicted(study),
}
for sentence, finding in findings.items():
    verdict = {True: "not refuted", False: "refuted", None: "not tested"}[finding.stands]
    study.record("hypothesis", "verdict", verdict, item=sentence)
    study.record("hypothesis", "evidence", finding.evidence, item=sentence)
study.table(
    "hypothesis",
    ["verdict", "evidence"],
    "The hypothesis, by the rules above. Percentages are HARP's CFS against plain, unless stated.",
    rows={"item": "Sentence"},
    note=f"{note} The second and third rows come from one seed.",
)
gain = figures["cfs_change", SHUFFLED] - change
unlearnt = gain[figures["target_explained", "HARP"] <= 0]
is_noisy = np.array([cells[key].preset.noise > 0 for key in change.index])
matching = survives(change, figures["cfs_change", SHUFFLED])[is_noisy & (change <= -MARGIN)]
study.say(f"""
    Two things in the grid qualify this. Against the third sentence, true targets lead shuffled ones by 5
    points or more in **{(unlearnt >= 0.05).sum()} of the {len(unlearnt)}** settings in which target explained
    is 0 or below; see also the reports' curve above. For the second, with noise, shuffled targets give at
    least half of the drop in **{matching.sum()} of the {len(matching)}** settings that have one, counting both sets.
    Their MSE is then {percent(figures["mse_change", SHUFFLED][matching.index].mean())} from plain's on average,
    and HARP's {percent(figures["mse_change", "HARP"][matching.index].mean())}.
""")

# %% [markdown]
# ## How near does any setting come to Table 1?

# %% tags=["hide-input", "nbval-ignore-output"]
printed = pd.concat(map(study.paper, ("table-1", "table-1-retrieval")))
printed = printed.pivot(index="method", columns="metric", values="value")
theirs = (printed / printed.loc["Plain"] - 1).drop("Plain")[["cfs", "mse"]].add_suffix("_change")
study.figure(
    curve.changes(figures, theirs.unstack().to_frame("MIMIC-CXR").T),
    "Every setting of the grid at its last length and one seed, below the paper's Table 1. To match "
    "it, a row needs both filled markers far left in the first panel, and at 0 in the second.",
    "Dot plots of the change in CFS and in MSE from plain, for the paper and each setting.",
    name="grid-plot",
)

# %% tags=["remove-input", "nbval-ignore-output"]
paper_drop, baselines = theirs["cfs_change"], figures["cfs_change", BASELINE]
probes = study.paper("table-3").query("method == 'Plain'")["value"]
coded = figures[["mentions" not in name for _, name in figures.index]]  # another task for a probe
gains, errors = figures["dw_change"], wide(study, "choice")["mse"]
free = (errors["HARP"] <= 1.05 * errors["Plain"])[stated.index]
near = errors["Plain"].div(printed["mse"]["Plain"]).between(2 / 3, 3 / 2)[stated.index]


def lowest(ratios):
    """The test figures of the best of these settings on the validation rows."""
    if ratios.empty:
        return "no setting qualifies"
    (title, name), row = ratios.idxmin(), figures.loc[ratios.idxmin()]
    return (
        f"**{percent(row['cfs_change', 'HARP'])}** ({plain(title)}, “{plain(name)}”; MSE "
        f"{percent(row['mse_change', 'HARP'])}; shuffled targets {percent(row['cfs_change', SHUFFLED])})"
    )


study.say(f"""
    All changes here are against plain. We chose the cuts in this section after seeing the grid.

    - **HARP's drop.** The paper has {percent(paper_drop["HARP"])}, at an unchanged MSE. The grid's
    best, chosen on the validation rows, is {lowest(ratio)}.
    - **Without departing from the paper**, it is {lowest(stated)}. With a plain MSE within a factor of
    1.5 of the paper's, it is {lowest(stated[near])}. At a cost of at most 5% in MSE, it is {lowest(stated[free])}.
    - **The baseline's drop.** The paper has {percent(paper_drop[BASELINE])}. Here it runs from
    {percent(baselines.min())} to {percent(baselines.max())}.
    - **Retrieval.** In the paper, DW@10 gains {signed(printed["dw"][BASELINE] - printed["dw"]["Plain"])}
    with the baseline and {signed(printed["dw"]["HARP"] - printed["dw"]["Plain"])} with HARP. Here, with one
    readout for all, the most is {signed(gains[BASELINE].max())} and {signed(gains["HARP"].max())}
    ({plain(gains["HARP"].idxmax()[0])}).
    - **The plain dictionary's probe.** The paper's AUROCs are {listed(f"{p:.3f}" for p in probes)}, where
    chance is 0.5, although that dictionary reconstructs as well as HARP's. Here, on the training corpus's own
    labels, the least is {coded["auroc", "Plain"].min():.3f}.
""")
reached = {
    "HARP's full drop against plain": change.min() <= paper_drop["HARP"] + MARGIN,
    "a halving at no cost under the paper's own settings": (stated[free] <= 0.5).any(),
    "the baseline's drop": baselines.min() <= paper_drop[BASELINE] / 2,
    "a plain dictionary whose probe is near chance": coded["auroc", "Plain"].min() <= probes.max(),
}
unexplained = listed((what for what, found in reached.items() if not found), "none of these")
study.say(f"**Unexplained**, as no setting of the grid gives it: {unexplained}.")

# %% tags=["hide-cell", "nbval-ignore-output"] mystnb={"code_prompt_show": "Show every setting's figures", "code_prompt_hide": "Hide them"}
study.table(
    "grid",
    ["cfs", *changes, "dw_change", "mse", "live", "auroc"],
    "The grid at the last length. Changes are against plain.",
    rows={"dataset": "Set", "item": "Setting", "method": "Method"},
    note=note,
)

# %% [markdown]
# ### At equal reconstruction and equal live atoms
#
# A plain dictionary whose atoms die has a low CFS too, and so has a small one. So each HARP run faces
# two plain dictionaries with the same noise, chosen on the validation rows. They come from every length
# at the grid's three scales, and at three smaller sizes at scale 1. The *nearest* is closest in both
# reconstruction and live atoms. We added the second after seeing the grid: of those that are at least
# *as accurate*, it has the lowest CFS. It may have far fewer atoms, a choice that HARP was not given.
# Unlike in the design, the settings with mentions are left out.

# %% tags=["hide-input"]
if not study.recall("matched"):
    for (_, name), cell in cells.items():
        if name.removesuffix(", noise") == "Scale 1":
            one = cell.variant(seeds=1)
            smaller = sorted({max(one.preset.atoms // part, one.preset.k) for part in (2, 4, 8)})
            pool = [{"input_scale": scale} for scale in (1, 0.3, 0.15)]
            stages = [
                arm("plain", item=f"{one.preset.noise} {item}", epochs=length, **changed)
                for changed in (*pool, *({"atoms": count} for count in smaller))
                for item, length in course.stages(one, str(changed), steps, epochs).items()
            ]
            validate(one, "pool-choice", stages)
            one.score("pool", stages)
    pool, tested = (wide(study, t).xs("Plain", axis=1, level=1) for t in ("pool-choice", "pool"))
    for (title, name), row in wide(study, "choice").xs("HARP", axis=1, level=1).iterrows():
        if "mentions" not in name:
            alike = pool.loc[title].filter(regex=f"^{cells[title, name].preset.noise} ", axis=0)
            for label, item in course.rivals(row, alike).items():
                rival, where = tested.loc[title, item], {"dataset": title, "item": name}
                over = figures.xs("HARP", axis=1, level=1).loc[title, name] / rival - 1
                found = over["cfs"], over["fvu"], rival["live"]
                for metric, value in zip([*changes, "live"], found, strict=True):
                    study.record("matched", metric, value, method=label, split="test", **where)
    for table in ("pool-choice", "pool"):
        study.manifest.keep(table, [])

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "matched",
    [*changes, "live"],
    "HARP against each of two plain dictionaries, and that one's live atoms. The change in MSE is at "
    "a common scale. The manifest has the other settings.",
    rows={"dataset": "Set", "item": "Setting"},
    across="method",
    note=f"{note} One seed.",
    item=[name for _, name in deciding],
)
for title, part in wide(study, "matched").groupby(level=0, sort=False):
    lower, equal = part["cfs_change"] <= -MARGIN, part["mse_change", "Nearest plain"].abs() <= 0.05
    study.say(f"""
        On {plain(title)}, {equal.sum()} of {len(part)} settings have a nearest plain dictionary within 5% in
        MSE, and HARP's CFS is at least {MARGIN:.0%} below it in **{lower["Nearest plain"][equal].sum()}** of those.
        It is that far below the one that is as accurate in **{lower["Plain, as accurate"].sum()} of {len(part)}**.
    """)

# %% [markdown]
# ## Is a smaller scale the same as larger weights?
#
# Multiply the input by $s$. If the two biases are multiplied by $s$ and the head divided by it, the
# codes are $s$ times as large and the head's points are unchanged, so equation 9 becomes
#
# $$s^2 \mathcal{L}_\text{rec} + s \lambda_\text{sp} \mathcal{L}_\text{sparse} + \lambda_s \mathcal{L}_\text{sample}.$$
#
# That is $s^2$ times the objective at scale 1, with $\lambda_\text{sp} / s$ and $\lambda_s / s^2$. So the minima
# are the same. The way there is not, because AdamW moves every weight by about its learning rate:
# at the small scale, a step of the head counts for $s$ times as much, and one of a bias for $1/s$ times.

# %%
s, (title, _) = 0.15, best[0]
one = cells[title, "Scale 1"]
targets = methods.concept_means(one.lab.source).take(np.arange(64))
x = torch.randn(64, 16, generator=torch.Generator().manual_seed(0))
heavier = replace(one.preset.settings, lambda_s=weight / s**2, lambda_sp=penalty / s)
shrunk, weighted = (Model(16, one.preset.dimensions, each) for each in (one.preset, heavier))
shrunk.head.data /= s  # the biases start at 0
quotient = (shrunk(s * x, targets).total / weighted(x, targets).total).item()
study.record("identity", "loss", quotient / s**2)
study.say(f"On a batch, the ratio of the two is {quotient / s**2:.4f}.")

# %% tags=["remove-input", "nbval-ignore-output"]
compared = ["Scale 0.15, noise", "Both weights, noise", "λ_s × 44, noise"]
for title in change.index.unique(0):
    scaled, both, alone = change[title][compared]
    study.say(f"""
        On {plain(title)}, with noise, scale 0.15 changes CFS by {percent(scaled)} from plain, and both weights by
        {percent(both)}: by our rule, **{"the same" if abs(scaled - both) <= MARGIN else "not the same"}**. λ<sub>s</sub> alone gives {percent(alone)}.
    """)

# %% [markdown]
# ## At larger sizes
#
# The book's size has all 768 features and 1,024 atoms. The paper's has 3,072 features, from SigLIP,
# 2,048 atoms and a batch of 1,024, so its steps are very many passes, in which a head can memorise.
# [A short run of that size](siglip.ipynb) has its own chapter.
# Read the live atoms too: where plain's die, HARP is measured from a lower figure.
# Outside the design, the pilots' setting also runs on to the length of their best figure. It departs
# from the paper in its noise, its embedding and its length.

# %%
wider = {"data": "openi-siglip", "ontology": "chest", "atoms": 2048, "batch_size": 1024}
full = study.variant(external=(), **shared)
winner, usual = best[0][1], grid["Scale 0.3"]
sizes = {
    "Book's size, Scale 0.3": (full.variant(**usual), steps),
    f"Book's size, {winner}": (full.variant(**grid[winner.removesuffix(", mentions")]), steps),
    "Paper's size, Scale 0.3": (full.variant(**wider, **usual), [500, 1000, 2000, 3000]),
    "The pilots' setting": (cells[best[0][0], "Scale 0.15, noise, our embedding"], [4000, 8000]),
}
if not study.recall("sizes") and long:
    for name, (one, lengths) in sizes.items():
        follow(one.variant(seeds=1), "sizes", name, "auroc", lengths=lengths)
    study.manifest.keep("sizes", ["cfs", *changes, *beside])

# %% tags=["hide-input", "nbval-ignore-output"]
if has_sizes := len(study.records("sizes")):
    grown = course.course(study, "sizes")
    ends = grown.groupby("setting", sort=False)["item"].last()
    study.figure(
        training.courses(grown.assign(dataset="ONE SEED")),
        "CFS on the test rows at the larger sizes, and in the pilots' setting. One seed, one setting each.",
        "Line plots of CFS against training steps at larger sizes.",
        name="sizes-plot",
    )
    study.table(
        "sizes",
        ["cfs", *changes, "live", "target_explained"],
        "Each at its last length. Changes are against plain. The manifest has the other lengths.",
        rows={"item": "Size and setting", "method": "Method"},
        note="One setting of each, at one seed. The paper's size is always on OpenI.",
        item=list(ends),
    )
else:
    study.say("These run only with `-p long true`.")

# %% [markdown]
# ## The mechanism
#
# Why should aiming at noise lower every concept's entropy? Our account has two routes, and neither
# involves a concept. It is of the one setting tested: it does not say why shuffled targets *raise* CFS
# in others.
#
# 1. **Atoms hide from the head.** A head cannot predict noise, so an atom that it listens to adds
#    error wherever it fires, except on the few rows that it has memorised. Such atoms fall nearly
#    silent. The few that the head ignores are left to reconstruct every image.
# 2. **Atoms serve as a constant.** If all targets lie far to one side, the head gets there soonest
#    through atoms that are always on, and these gain mass.
#
# Either way, all images come to share a few atoms, so CFS falls for any set of rows, random ones too.
# The account predicts that the drop needs a head that learns; that atoms which the head cannot read
# take over; and that no ontology or ball is needed. The interventions marked * were in the design. We
# found the account and the others on the validation rows, and list every one that we tried.


# %%
def pull(batch, head, c=1.0):
    points = losses.place(batch.project(head) + batch.head_bias, c)
    return losses.sample(points, batch.targets.means, batch.targets.mask, c)


def flat_pull(batch, head):
    """Without the ball. Near its origin, a distance is twice the head's output."""
    return (2 * (batch.project(head) + batch.head_bias) - batch.targets).square().sum(1).mean()


def blind(batch):
    """The head, cut off from the first k atoms."""
    return batch.head * (torch.arange(len(batch.head)).to(batch.head) >= batch.settings.k)[:, None]


def drawn(source, points=None, radius=2.1):
    """Each row gets one of some random points, about as far out as OpenI's targets."""
    rng, count, r = np.random.default_rng(0), len(source.rows), source.settings.dimensions
    places = rng.normal(size=(points or count, r)).astype("float32") * radius / r**0.5
    return places[rng.integers(points, size=count)] if points else places


def at_origin(source):
    targets = methods.concept_means(source)
    return targets._replace(means=0 * targets.means)


flat = {"head": "sample", "weight": "lambda_s", "term": lambda batch: flat_pull(batch, batch.head)}
on_noise = {
    "Shuffled, slower head *": lambda batch: pull(batch, 0.1 * batch.head),
    "Shuffled, frozen head": lambda batch: pull(batch, batch.head.detach()),
    "Shuffled, k atoms hidden": lambda batch: pull(batch, blind(batch)),
}
others = {
    "Constant target at the origin": {"like": "harp", "targets": at_origin},
    "No ball, a point for each row *": flat | {"targets": drawn},
    "No ball, ten random classes": flat | {"targets": lambda source: drawn(source, 10)},
    "No ball, one far point": flat | {"targets": lambda source: drawn(source, 1, radius=5)},
}
title, name = best[0]
length = max(course.stages(cells[title, name], name, steps, epochs).values())
one = cells[title, name].variant(seeds=1, epochs=length)
arms = [arm("plain"), arm("harp", "Shuffled", control="shuffled")]
arms.append(arm("harp", "Constant target *", control="constant"))
for label, term in on_noise.items():
    methods.register(label, like="harp", term=term)
    arms.append(arm(label, label, control="shuffled"))
for label, parts in others.items():
    methods.register(label, **parts)
    arms.append(arm(label))
one.score("mechanism", arms)
one.compare("mechanism-changes", arms[1:], against="plain")
study.manifest.keep("mechanism", ["cfs", "cfs_null", "fvu"])
study.manifest.keep("mechanism-changes", changes)

# %% tags=["hide-input", "nbval-ignore-output"]
runs = {each.label: one.run(each) for each in arms}
for label, run in runs.items():
    mass, where = training.atom_mass(run), run.where | {"method": label}
    study.record("mechanism-changes", "top_mass", np.sort(mass)[-one.preset.k :].sum(), **where)
    study.record("mechanism-changes", "active", run.codes.nnz / len(run.rows), **where)
hidden = training.atom_mass(runs["Shuffled, k atoms hidden"])[: one.preset.k].sum()
study.record("account", "top_mass", hidden)
heeded = runs["Shuffled"].trained.head.norm(dim=1)
study.record("account", "heeded", spearmanr(heeded, training.atom_mass(runs["Shuffled"]))[0])
shown = ["Plain", "Shuffled", "Constant target *", "Shuffled, k atoms hidden"]
study.figure(
    training.takeover({label.removesuffix(" *"): runs[label] for label in shown}),
    f"Which atoms gain, on {title} under “{name}”. Each dot is an atom. The first route puts the heavy "
    "atoms on the left, where the head ignores them, and the second on the right. Hidden atoms keep "
    "the small weights that they started with.",
    "A curve of cumulative activation by atom, and three scatter plots of an atom's share of the "
    "activation against its weight in the head.",
    name="mechanism-plot",
)
study.table(
    ["mechanism", "mechanism-changes"],
    ["cfs", "cfs_null", *changes, "top_mass", "active"],
    f"Interventions on {title} under “{name}”. Changes are against plain, and the top atoms are the "
    f"heaviest {one.preset.k}.",
    rows={"method": "Targets and head"},
    name="mechanism",
    note=note,
)

# %% [markdown]
# The last prediction joins two of these: ten random classes and a few hidden atoms should give the
# drop on bare arrays, with no label, ontology or ball.

# %%
methods.register(
    "hide and seek",
    **flat | {"term": lambda batch: flat_pull(batch, blind(batch))},
    targets=lambda source: drawn(source, 10),
)
settings = asdict(one.preset.settings) | {"method": "hide and seek"}
rows, test = one.data.select("train"), runs["Plain"]
dictionary = harp_core.fit(one.data.features[rows], device=one.lab.device, **settings)
scores = [
    metrics.cfs(codes, test.labels[:, test.concepts]).mean()
    for codes in (dictionary.encode(test.features), test.codes)
]
study.record("account", "cfs_change", scores[0] / scores[1] - 1)


# %% tags=["remove-input", "nbval-ignore-output"]
def moved(label, metric="cfs_change"):
    return percent(study.value("mechanism-changes", metric, method=label))


def scored(label, expected):
    drops = study.value("mechanism-changes", "cfs_change", method=label) <= -MARGIN
    return f"**{'held' if drops == expected else 'failed'}** ({moved(label)})"


study.say(f"""
    That changes CFS by **{percent(study.value("account", "cfs_change"))}** from plain, where shuffled
    targets give {moved("Shuffled")}. All these figures come from one seed.

    - **The first route.** With shuffled targets, the rank correlation of an atom's mass and its weight
    in the head is {study.text("account", "heeded")}. With a frozen head, CFS changes by
    {moved("Shuffled, frozen head")}, and with a slower one by {moved("Shuffled, slower head *")}. The
    {one.preset.k} atoms that we hid from it take {study.text("account", "top_mass")} of all the mass.
    - **The second.** A constant target gives {moved("Constant target *")}, while MSE changes by
    {moved("Constant target *", "mse_change")}. At the origin, the same target gives
    {moved("Constant target at the origin")}. The paper's pattern is a large drop at no cost, to a CFS
    below k, which always-on atoms would allow. A constant target is not HARP, however.
    - **Without the ball or any hidden atom**, random targets give {moved("No ball, a point for each row *")},
    {moved("No ball, ten random classes")} and {moved("No ball, one far point")}. As far as such figures fall
    short of shuffled targets, the account is incomplete.
    - **The design's three predictions**, counting {MARGIN:.0%} as a drop. A drop with a constant target:
    {scored("Constant target *", True)}. One with random points and no ball:
    {scored("No ball, a point for each row *", True)}. None with a slower head: {scored("Shuffled, slower head *", False)}.
""")

# %% tags=["remove-input"]
study.check("mechanism")

# %% [markdown]
# ## If you hold MIMIC-CXR
#
# After [preparing it](../downloads.md), this runs the same grid at the paper's size, on a corpus that
# needs no noise to stand in for it. It trains about 180 dictionaries, so give it a GPU or a few days.
#
# ```console
# $ harp reproduce number --preset paper -p reduced false --out number-on-mimic
# ```
#
# Read MIMIC-CXR's settings without noise, other weights or our embedding, in [the plot of the
# grid](#how-near-does-any-setting-come-to-table-1).
#
# | If | Then |
# |---|---|
# | HARP's drop is large, shuffled targets give little of it, and target explained is above 0 | The reports cause the drop, as the paper says. |
# | It is large, and shuffled targets give most of it | The number can be had without the reports, so alone it is no evidence about concepts. If shuffled targets pay more in MSE, that gap is. |
# | It is large only where MSE rises | It is bought with reconstruction, unlike the paper's. |
# | It is small at every scale | Length and scale do not suffice. Something that we have not varied matters, such as [centring](readings.ipynb). |
# | The baseline still equals plain | Our reading of equation 3 may differ from the authors'. Only their code can say. |

# %% tags=["remove-cell"]
scales, swept = ["1", "0.3", "0.15"], course.course(study, "grid-course")
swept = swept[swept["setting"].str.fullmatch(r"Scale [\d.]+(, noise)?")]
about = f"{note} One seed, on the test rows."
study.attach("explorer.html", training.explorer(swept, scales, about))
cheap = (stated[free] if free.any() else stated).idxmin()
pictures = {
    "scales": training.courses(swept[~swept["setting"].str.contains("noise")]),
    "finding": training.by_scale(figures["cfs_change"], scales),
    "finding-best": training.one_setting(figures.loc[cheap]),
}
for name, picture in pictures.items():
    study.attach(f"{name}.svg", saved(picture, "svg").decode())

default = study.value("curve-reports", "cfs_change", method="HARP", item=f"{weight:g}")
drops = wide(study, "deciding").loc[faithful]
headline = "No scale of the input that we tried makes HARP's effect much larger."
if drops["cfs_change", "HARP"].min() <= default - 2 * MARGIN:
    headline = "The size of HARP's effect depends on how the image's numbers are scaled, which its paper does not state."
lines = [
    f"**{headline}** The paper reports {fewer(paper_drop['HARP'])} atoms per concept than a plain dictionary, on its "
    f"own data. Our defaults give {fewer(default)} on {plain(study.data.title)}. Trained for longer, at the scale that gives "
    f"the fewest, {'a small' if reduced else 'the'} HARP dictionary gives, over {study.preset.seeds} run{'s' if study.preset.seeds > 1 else ''}:\n"
]
for (title, _), row in drops.iterrows():
    lines.append(
        f"- **{fewer(row['cfs_change', 'HARP'])}** on {plain(title.removesuffix(', reduced'))}, with "
        f"{fewer(row['mse_change', 'HARP'], 'less')} error. Shuffled labels give {fewer(row['cfs_change', SHUFFLED])} atoms."
    )
lines.append("")
if has_sizes:
    real = study.value("sizes", "cfs_change", item=ends["Paper's size, Scale 0.3"], method="HARP")
    lines.append(
        f"With the paper's {wider['atoms']:,} atoms and another image model, SigLIP, one very long run on OpenI at "
        f"scale 0.3 gave {fewer(real)} atoms per concept than plain."
    )
if not all(reached.values()):
    lines.append("No setting that we tried matched all of the paper's figures.")
words = "\n".join([*lines, "Only the authors' data and code could say what gave theirs."])
study.attach("finding.md", words + "\n")

owed, parts = [], []
for (title, _), row in drops["cfs_change"].iterrows():
    clear, place = row["HARP"] <= -MARGIN, plain(title.removesuffix(", reduced"))
    owed.append(clear and not survives(row["HARP"], row[SHUFFLED]))
    if owed[-1]:
        parts.append(f"On {place} it gathers concepts, and needs the true labels to do so.")
    elif clear:
        parts.append(
            f"On {place} it gathers concepts, but mostly does so with shuffled labels too."
        )
    else:
        parts.append(f"On {place} it gives no clear gain.")
answer = "Yes" if all(owed) else "In part" if any(owed) else "Not clearly"
study.attach("finding-answer.md", f"**{answer}.** Take HARP at its best. {' '.join(parts)}\n")

row, place = figures.loc[cheap], plain(cheap[0].removesuffix(", reduced"))
real, dealt = row["cfs_change", "HARP"], row["cfs_change", SHUFFLED]
caused = real <= -MARGIN and not survives(real, dealt) and row["target_explained", "HARP"] > 0
headline = (
    f"Even in its best case, on {place}, HARP's gain is small, costly, or needs no true labels."
)
if free.any() and caused:
    headline = f"HARP's best case: on {place}, true labels can gather a concept into fewer atoms at almost no cost in error."
case = (
    f"**{headline}** With the paper's loss, at scale {cells[cheap].preset.input_scale:g}, it uses {fewer(real)} atoms than a plain dictionary of its size, with "
    f"{fewer(row['mse_change', 'HARP'], 'less')} error. Shuffled labels give {fewer(dealt)} atoms. "
    f"This is one run{' of a small dictionary' if reduced else ''}."
)
rivals = wide(study, "matched").xs("Plain, as accurate", axis=1, level=1)
if (excess := rivals["cfs_change"].get(cheap, 0)) > 0:
    case += (
        f" But a plain dictionary of {rivals['live'][cheap]:,.0f} atoms, just as accurate, uses "
        f"{fewer(1 / (1 + excess) - 1)} per concept than HARP, which had no choice of size."
    )
if len(matching) and matching.all():
    case += " In a variant of ours that adds random noise to the input, shuffled labels work too. That is not the paper's method."
study.attach("finding-best.md", case + "\n")
study.summarise(f"{words}\n\n{case}")
study.save()
