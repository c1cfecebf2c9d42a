# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What makes a concept inspectable?
#
# A reviewer would like one atom, one part of the dictionary, to tell whether an image shows a finding.
# Does any dictionary have such atoms, and does *anchoring*, a method of ours that reserves one for each
# finding, help?
#
# ```{include} ../results/anchored/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import gap, plain, relative
from harp_tools.study.experiments.diagnostics import DENSE
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
anchor_penalty: Optional[float] = None  # Ridge penalty of the anchored atoms' detectors.
anchor_rate: Optional[float] = None  # The most that an anchored atom fires without its concept.
min_support: Optional[int] = None  # τ, the rows that a concept needs to be scored.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
import numpy as np

from harp_core.settings import METHODS
from harp_tools.study import Study, arm
from harp_tools.study.experiments import anchored, anchored_folds

study = Study("anchored", globals())
ours, reserved = arm("anchored"), study.lab.source.findings.names
shuffled = arm("anchored", f"{ours.label}, shuffled labels", control="shuffled")
arms = [*map(arm, METHODS), shuffled]
study.train(arms)
every, five = anchored.supported(study), anchored.five(study)
anchored.selective_atoms(study, "all", arms, every)
anchored.selective_atoms(study, "five", arms, five)
study.score("cost", ["plain", "harp", ours, shuffled], "cfs")

# %% tags=["hide-input", "nbval-ignore-output"]
metrics = ["one_atom", "five_atoms", "within_one", "reached"]
figure, panels = plots.canvas(2, sharey=True)
for axes, metric in zip(panels, metrics, strict=False):
    plots.dots(axes, study.records("all", metric=metric), mark=0.5)
study.figure(
    figure,
    "How well one atom, or five, tell a finding on the test rows. An AUROC of 1 is perfect, and the "
    "dotted line is chance. “Dense features” uses no dictionary, and is the ceiling.",
    "Two dot plots of test AUROC for each method.",
)

study.table(
    "all",
    metrics,
    f"All {len(every)} supported concepts. The last columns give the share of them for which atoms to "
    "inspect is 1, and at most 16. A concept that cannot be counted, as when the dense probe is near chance, counts against both.",
    main=True,
)

# %% [markdown]
# An atom is *selective* if it fires on at most a quarter of the rows without the concept. **Atoms to
# inspect** is the fewest selective atoms that reach 85% of a dense probe's margin over chance. The atoms
# are chosen on training rows, and their number on validation rows. Rescaling atoms, or adding always-on
# ones, cannot improve it.
#
# ## The method, and its cost
#
# The **anchored** dictionary reserves an atom for each supported concept, and one for rows with no
# concept. Each reserved encoder row is a ridge detector, fixed before training, with a threshold
# that keeps it selective. Everything else trains as usual. The result is an ordinary TopK dictionary
# with the same $d$ and $k$, which needs no labels at test time and no ontology. [Two are drawn here](pictures.ipynb#portraits).
#
# ```{literalinclude} ../../harp_core/anchors.py
# :pyobject: fit_anchors
# ```

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "cost",
    ["cfs", "cfs_null", "cfs_unit", "fvu"],
    "Atoms per finding (CFS) and reconstruction error. Reserved atoms have large activations and "
    "short decoders, which lowers CFS by itself, as the shuffled row and the unit-atom column show.",
    more=CFS,
)

# %% tags=["remove-input"]
study.check("all", "cost")

# %% [markdown]
# ## Does the measure favour us?
#
# It could, in two ways. An atom that seldom fires cannot have a high AUROC, and ours fire more
# often than plain ones. And our detectors resemble each other, so an atom may tell only that
# *something* is wrong. Two baselines test this, each cut to fire as often as the concept's anchored
# atom: the best of the plain dictionary's encoder rows, chosen on the training rows; and one detector
# of "any finding", shared by all concepts.

# %%
anchored.equal_rates(study, "rates", [arm("plain"), arm("harp"), ours, shuffled], every)

run, places = study.run(ours), [study.ontology.find(name) for name in reserved]
for item, concepts in {"All concepts": every, "The five": five}.items():
    weight = run.dictionary.encoder[[places.index(v) for v in concepts]].numpy()
    sides = {"Detectors": run.features @ weight.T, "Labels": run.labels[:, concepts].toarray()}
    for side, columns in sides.items():
        ends = np.quantile(anchored.pair_correlations(columns.astype(float)), [0, 0.5, 1])
        for end, value in zip(("_least", "", "_most"), ends, strict=True):
            fields = run.where | {"method": side, "item": item}
            study.record("correlations", f"correlation{end}", value, **fields)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "rates",
    ["one_atom", "one_atom_change", "firing"],
    f"One atom for each of the {len(every)} concepts. The change is against the first row.",
    more=["one_atom_p", "correlation"],
)
study.table(
    "correlations",
    ["correlation_least", "correlation", "correlation_most"],
    "How two concepts' detectors correlate on the test rows, before their thresholds, beside their labels.",
    rows={"item": "Concepts", "method": "Of"},
)

# %% tags=["remove-input", "nbval-ignore-output"]
single = study.records(["all", "rates"], metric="one_atom").groupby("method").first()
best, rivals = single["value"], ["Plain", shuffled.label, anchored.AS_OFTEN]
helps = single["low"][ours.label] > single["high"][rivals].max()
answer = "Anchoring helps" if helps else "Anchoring does not clearly help"
if single["high"][ours.label] < single["low"][DENSE]:
    answer += f", {'but' if helps else 'and'} its atom falls short of a full classifier"
general = ""
if anchored.ANY_FINDING in best:  # there is none where every row has a concept
    general = f"one detector of “any finding”, {best[anchored.ANY_FINDING]:.3f}; "
errors = (study.by_seed("cost", "fvu", method=method) for method in (ours.label, "Plain"))
study.summarise(f"""\
**{answer}.** Averaged over {len(every)} findings, the best selective atom scores {best["Plain"]:.3f} in a plain dictionary
and {best["HARP"]:.3f} in HARP's (alignment weight {study.preset.lambda_s:g}), as an AUROC, where 0.5 is guessing.
An anchored atom, which is fitted to its finding's labels, scores **{best[ours.label]:.3f}**, or
{best[shuffled.label]:.3f} if they are shuffled, for a reconstruction error {relative(*errors)} plain's.
The supervised rival, [AlignSAE-style](posthoc.ipynb#one-protocol), scores {best["AlignSAE-style"]:.3f}; plain atoms made to
fire as often, {best[anchored.AS_OFTEN]:.3f}; {general}and a classifier on all the features {best[DENSE]:.3f}.
""")
study.say(f"""
    The five common findings' detectors correlate at
    {study.text("correlations", "correlation_least", method="Detectors", item="The five")} to
    {study.text("correlations", "correlation_most", method="Detectors", item="The five")}, so an atom's
    name says what it was fitted to, and not that it responds to nothing else.
""")

# %% tags=["remove-input"]
study.check("rates", "correlations")

# %% [markdown]
# ## Choosing it, without the test rows
#
# We used four folds of patients over the training and validation rows. Figures are means over five
# findings: on OpenI, cardiomegaly, opacity, atelectasis, pleural effusion and hypoinflation.
# The same folds set how often a rare concept's atom may fire, and the penalty with which five atoms
# are combined, so these figures are a little optimistic. The test rows were scored afterwards.

# %%
penalty = study.preset.anchor_penalty
variants = {f"Penalty {penalty * f:g}": (penalty * f, "") for f in (0.01, 0.1, 1)}
variants["… shared with siblings"] = (penalty, "siblings")
variants["… with Poincaré-weighted negatives"] = (penalty, "poincare")
variants[f"Penalty {penalty * 10:g}"] = (penalty * 10, "")
anchored_folds.detectors(study, "detectors", variants, five)
anchored_folds.dictionaries(study, "folds", five)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "detectors",
    ["uncut", "one_atom"],
    "The detectors alone, in cross-validation. The last two rows make a negative row partly "
    "positive if it has a sibling concept, or by its nearest concept's Poincaré distance.",
    rows={"method": "Detector"},
)

study.table(
    "folds",
    ["one_atom", "five_atoms", "fvu"],
    "Whole dictionaries, in cross-validation. The dense probe uses all features.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
tried = study.records("detectors", metric="one_atom")["value"].to_numpy()
cv = study.records("folds").pivot(index="method", columns="metric", values="value")
dense = cv["one_atom"][DENSE]
study.say(f"""
    The ontology changes the selective atom's AUROC by at most {abs(tried[4:] - tried[2]).max():.3f}, so the
    method does without it. In cross-validation the best anchored atom is
    {gap(cv["one_atom"][ours.label], dense)} the dense probe, and the best five are
    {gap(cv["five_atoms"][ours.label], dense)}. Unexplained variance is
    {relative(cv["fvu"][ours.label], cv["fvu"]["Plain"])} the plain dictionary's.
""")

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "five",
    metrics[:2],
    "Those five findings on the test rows. They flatter the method.",
    more=metrics[2:],
)

# %% tags=["remove-input"]
study.check("detectors", "folds", "five")

# %% [markdown]
# ## Concepts that were not supervised
#
# Here only every other concept gets an atom, and we score the rest. A concept may still borrow the
# atom of one that tends to occur with it.

# %%
half = arm("anchored", f"{ours.label}, without them", control="half")
if unseen := sorted(set(every) - set(places[::2])):
    anchored.selective_atoms(study, "left-out", [arm("plain"), half, ours], unseen)

# %% tags=["hide-input", "nbval-ignore-output"]
if unseen:
    owed = "Only the gap between the last two rows is owed to a concept's own atom."
    study.table("left-out", metrics, f"The {len(unseen)} concepts that were left out. {owed}")

# %% [markdown]
# ## Frozen transfer
#
# The dictionary, the choice of atoms and the dense probe all stay as they were fitted, and are
# scored on the concepts that another corpus shares with training.

# %%
shared = {name: anchored.supported(study, corpus=name) for name in study.preset.external}
for name, concepts in shared.items():
    if concepts:
        frozen = [arm("plain"), arm("harp"), ours]
        anchored.selective_atoms(study, "transfer", frozen, concepts, corpus=name)

# %% tags=["hide-input", "nbval-ignore-output"]
for name in (name for name, concepts in shared.items() if not concepts):
    study.say(f"{plain(study.corpus(name).title)} shares no supported concept with training.")
if len(study.records("transfer")):
    study.table(
        "transfer",
        metrics[:2],
        "Frozen atoms on other corpora.",
        rows={"dataset": "Corpus", "method": "Method"},
    )

# %% tags=["remove-input"]
study.check("left-out", "transfer")
study.save()

# %% [markdown]
# ## What follows
#
# Anchoring buys a named atom for each concept that has labels, and it is no better than its
# detectors. Such atoms show what the features *allow*, and not what a downstream model *uses*.
# Our claims face [the same rules](claims.ipynb) as the papers', and the same shuffled control.
