# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which claims hold on this data?
#
# One word cannot say that an effect is real, a tenth of the paper's size, and also produced by
# shuffled labels. So each claim gets three answers.
#
# | Part | Question | Answer |
# |---|---|---|
# | Direction | Does it pass the paper's own test? | *holds* or *fails* at every seed, and on every set of photographs; otherwise *mixed* |
# | Size | How large is it here, and in the paper? | Both figures, and no threshold |
# | Cause | Does it vanish with shuffled targets, and with a rewired ontology? | *holds*, *fails* or *mixed*; blank with no such control |
#
# A claim is *untestable* where the paper does not define its measure, or where no method could pass.
# **The rules are ours, and we wrote them with results on this data already known.** The answers are
# computed at the preset's own settings; [other readings](readings.ipynb) have no say in them. They
# are about this data and this encoder. Where target explained is 0 or below, a cause that fails means
# that [these features could not show it](positive.ipynb), and not that it is absent on MIMIC-CXR.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.experiments import claims, claims_hcep, verdicts

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
external: Optional[str] = None  # Other corpora to score on, joined by commas.
atoms: Optional[int] = None  # Dictionary size d.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
apart: list[str] = ["kermany"]  # External corpora unlike the paper's, which do not count.

# %%
from functools import partial

from harp_tools.study import Study, arm
from harp_tools.study.experiments import (
    anchored,
    anchored_rates,
    classifier,
    recovery,
    synsets,
    tradeoff,
)
from harp_tools.study.experiments.assignments import assignments

study = Study("claims", globals())

# %%
baseline, harp, collapsing = arm("atom-euclidean"), arm("harp"), arm("atom-poincare")
controls = [arm("harp", control="shuffled"), arm("harp", control="rewired")]


def gather(study, table):
    study.score(table, collapsing)
    assignments(study, table, [baseline, collapsing])
    for corpus in (study.preset.data, *study.preset.external):
        study.score(table, [baseline, harp, *controls], corpus=corpus)
        study.compare(table, ["plain", harp], against=baseline, corpus=corpus)  # one Holm family
        study.score(table, [baseline, harp], "auroc", corpus=corpus)
        study.compare(table, harp, "auroc", against=baseline, corpus=corpus)


wide = study.variant(data="openi-siglip", ontology="chest", external=(), atoms=atoms or 2048)
gather(study, "evidence")
gather(wide, "siglip-evidence")

# %% [markdown]
# ## HARP
#
# **How to read it.** Read the three answers together. A direction that holds beside a cause that
# fails is a real effect with another explanation. The last column gives the figures behind them.

# %% tags=["hide-input", "nbval-ignore-output"]
here = claims.Evidence(study, "evidence", study.data.title)
titles = {name: study.corpus(name).title for name in study.preset.external}
main = claims.harp_claims(here, [title for name, title in titles.items() if name not in apart])
beside = claims.harp_claims(claims.Evidence(study, "siglip-evidence", wide.data.title))
verdicts.show(
    study, "table-7", main, "Table 7. HARP's claims, all of which the paper finds supported."
)
verdicts.show(wide, "siglip-verdicts", beside[:-1], "The same claims at the paper's width.")

# %% tags=["hide-input", "nbval-ignore-output"]
if others := [title for name, title in titles.items() if name in apart]:
    aside = [claims.transfer(here, others), claims.signal(here, others)]
    caption = "Corpora of a kind that the paper makes no claim for. They have no say above."
    verdicts.show(study, "apart", aside, caption)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.8)
records = study.records(["evidence", "siglip-evidence"], by_seed=True, metric="cfs")
datasets = records[["table", "dataset"]].drop_duplicates().to_numpy()
for offset, method in zip((-0.22, 0, 0.22), ("HARP", *claims.CONTROLS.values()), strict=True):
    for y, (table, dataset) in enumerate(datasets):
        change = -claims.Evidence(study, table, dataset).drop(method)
        drawn = plots.style(method) | {"linestyle": "", "label": None if y else method}
        drawn |= {"fillstyle": "none", "marker": "^o"[offset > 0]} if method != "HARP" else {}
        axes.plot(change, [y + offset] * len(change), **drawn)
axes.set_yticks(range(len(datasets)), datasets[:, 1])
axes.axvline(0, color=plots.GREY, linestyle=":")
axes.set(xlabel="CFS against the baseline's", ylim=(len(datasets) - 0.5, -0.5))
axes.xaxis.set_major_formatter("{x:.0%}")
plots.shared_legend(figure)
study.figure(
    figure,
    "HARP and its two controls on each corpus, with a point for each seed. A cause would leave the "
    "hollow markers near the dotted line.",
    "Dot plot of the relative CFS of HARP and its controls on each corpus.",
)

# %% [markdown]
# ## Our anchored dictionary
#
# [It](anchored.ipynb) faces the same rules, over all supported concepts.

# %%
anchors = [arm("anchored"), arm("anchored", control="shuffled")]
study.score("evidence", anchors)
study.compare("evidence", anchors[0], against=baseline)
anchored_rates.equal_rates(study, "evidence", anchors, anchored.supported(study))

# %% tags=["hide-input", "nbval-ignore-output"]
ours = claims.our_claims(here)
verdicts.show(study, "ours", ours, "Our own claims.")

# %% tags=["remove-input"]
study.check("evidence", "siglip-evidence", "table-7", "siglip-verdicts", "apart", "ours")

# %% [markdown]
# ## HCEP
#
# The poster's claims are about a vision–language encoder, so the SigLIP sets decide them, and DINOv2's
# stand beside. It prints no figures and no tests: the rules are our reading of its words. It also
# leaves the sign of a step open, so its solver is judged [under both rules](recovery.ipynb).

# %%
draws = range(study.preset.seed, study.preset.seed + study.preset.seeds)
for task in tradeoff.tasks(study):
    shuffled = {draw: synsets.conditions(task.shuffled(seed=draw)) for draw in draws}
    synsets.record(study, "conditions", task, real=synsets.conditions(task), shuffled=shuffled)
    x, leaves = task.held_out(tree := task.fit(task.rows("train")))
    at = {"dataset": task.data.title, "count": len(x)}
    for positive in (False, True):
        for name, rate in recovery.wrong_atom_rates(tree, x, leaves, positive=positive).items():
            study.record("proposition", "wrong", rate, method=name, **at)

fit = partial(tradeoff.fit_all, beam_width=study.preset.beam_width)
tradeoff.trade_off(study, "trade-off", fit)
tradeoff.dense_probe(study, "trade-off")
tradeoff.few_shot(study, "few-shot", fit)
tradeoff.trade_off(study, "whitened", fit, sparsities=(), whiten=True)
classifier.risks(study, "risk", [0.05])

# %% tags=["hide-input", "nbval-ignore-output"]
found = {}
for table, sets in zip(("poster", "poster-dinov2"), claims_hcep.kinds(study), strict=True):
    found[table] = []
    if sets:
        found[table] = claims_hcep.hcep_claims(study, sets) + claims_hcep.our_claims(study, sets)
        caption = f"The poster's claims, and our last three, on {'; '.join(sets)}."
        verdicts.show(
            study, table, found[table], caption, note="An analogue of the poster's study."
        )
if not found["poster"]:
    study.say("No set comes from a vision–language encoder, so the poster's claims are untestable.")
    blank = {"direction": verdicts.UNTESTABLE, "size": "", "cause": verdicts.Answer()}
    reason = "No set comes from a vision–language encoder."
    found["poster"] = [v._replace(**blank, evidence=reason) for v in found["poster-dinov2"]]
theirs, added = (
    [[v for v in each if v.paper == paper] for each in found.values()] for paper in ("HCEP", "Ours")
)
verdicts.publish(
    study,
    verdicts.Group(f"Claim, on {study.data.title}", main, wide.data.title, beside),
    verdicts.Group("Claim, on photographs", theirs[0], "DINOv2", theirs[1]),
    verdicts.Group("What we add", [*ours, *added[0]], "DINOv2", added[1]),
)

# %% tags=["remove-input"]
study.check(*claims_hcep.TABLES, "poster", "poster-dinov2")

# %% [markdown]
# ### What we cannot test
#
# The poster's largest study is ImageNet with CLIP: a thousand classes in a deep tree, where a search
# has most to gain. Second-hand accounts of its full paper put the few-shot study on ImageNet alone. Our
# two SigLIP sets have at most a hundred classes, and Tiny ImageNet, the one deep tree, has only DINOv2's
# features. So the trade-off and the few-shot lead **on ImageNet are untested**, whatever the table says.
# With ImageNet in `imagenet/train/SYNSET/` and `imagenet/val/SYNSET/`, these commands test them:
#
# ```console
# $ mv imagenet/val imagenet/test
# $ cp data/imagenet1k-hierarchy.csv imagenet/hierarchy.csv
# $ harp prepare folder imagenet --out imagenet-clip
# $ harp encode imagenet-clip --encoder clip --site embedding
# $ harp reproduce synsets recovery tradeoff claims -p photographs imagenet-clip -p beam_width 32
# ```
#
# The baselines hold all training rows in memory, so keep to about a hundred images of each class. We
# have not run these commands on ImageNet itself.

# %% [markdown]
# ## The rules
#
# Rounding sends TopK training down another path, much as another seed does. So an answer is marked †
# if it would change when each margin moved by three standard deviations over seeds. Pursuit has no
# seeds, and its margins are moved by 0.002.

# %% tags=["remove-input"]
for claim, rule in (claims.RULES | claims_hcep.RULES).items():
    study.record("rules", "condition", rule, method=claim)
study.table(
    "rules",
    ["condition"],
    "What each claim must meet.",
    rows={"method": "Claim"},
    note="",
)

# %% [markdown]
# ## The tests

# %% tags=["remove-input"]
by_seed = "The same for each seed, and an interval over patients and seeds"
plans = {
    "CFS": ("Wilcoxon over concepts, with Holm's correction", by_seed),
    "DW@K": (
        "Wilcoxon over queries, with Holm's correction",
        "The same, with a patient's rows as one query",
    ),
    "AUROC": ("DeLong for each label, with Holm's correction", by_seed),
    "MSE, H(φ)": ("Described", "Described, with the spread over seeds"),
}
for measured, (planned, done) in plans.items():
    study.record("table-11", "planned", planned, item=measured)
    study.record("table-11", "done", done, item=measured)
study.table(
    "table-11",
    ["planned", "done"],
    "Table 11. How each metric is tested.",
    rows={"item": "Metric"},
    note="",
)
study.save()

# %% [markdown]
# ## What follows
#
# A verdict here is a reason to run a test, and not a ruling on a paper. With the papers' own data,
# [the same commands](../downloads.md) compute the same tables.
