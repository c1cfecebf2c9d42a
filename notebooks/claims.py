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
# | Direction | Does it pass the paper's own test? | *holds* at every seed, *fails* at every seed, or *mixed* |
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
from harp_tools.study.display.prose import plain
from harp_tools.study.experiments import claims, claims_hcep, verdicts

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"
data: Optional[str] = None
external: Optional[str] = None
atoms: Optional[int] = None
seeds: Optional[int] = None
apart: list[str] = ["kermany"]  # External corpora unlike the paper's, which do not count.

# %%
from harp_tools.study import Study, arm
from harp_tools.study.experiments import anchored, anchored_rates, recovery, synsets, tradeoff
from harp_tools.study.experiments.collapse import assignments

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
verdicts.publish(study, [*main, *ours], beside, wide.data.title)

# %% tags=["remove-input"]
study.check("evidence", "siglip-evidence", "table-7", "siglip-verdicts", "apart", "ours")

# %% [markdown]
# ## HCEP
#
# Pursuit has no seeds, so here a claim is supported when it holds on every set of photographs, and
# not supported when it holds on none. The poster gives no thresholds; the conditions are ours.
# The nearest class mean is among the baselines, and our exact solver is not.


# %%
def conditions(task):
    tree = task.fit(task.rows("train"))
    clustered = synsets.clustering(tree, *task.held_out(tree))
    return {"clustered": clustered, "cosine": synsets.orthogonality(tree)}


draws = range(study.preset.seed, study.preset.seed + study.preset.seeds)
for task in tradeoff.tasks(study):
    shuffled = {draw: conditions(task.shuffled(seed=draw)) for draw in draws}
    synsets.record(study, "conditions", task, real=conditions(task), shuffled=shuffled)
    x, leaves = task.held_out(tree := task.fit(task.rows("train")))
    for name, rate in recovery.wrong_atom_rates(tree, x, leaves).items():
        study.record(
            "proposition", "wrong", rate, method=name, dataset=task.data.title, count=len(x)
        )


# %%
def fit(task, train):
    tree = task.fit(train)
    return tree, tradeoff.solvers(task, train, tree, beam_width=study.preset.beam_width)


tradeoff.trade_off(study, "trade-off", fit)
tradeoff.few_shot(study, "few-shot", fit)

# %% tags=["hide-input", "nbval-ignore-output"]
theirs = claims_hcep.claims(study)
claims_hcep.enter(study, "poster", theirs)
study.table(
    "poster",
    ["verdict", "seeds_met", "evidence"],
    "The poster's claims.",
    rows={"method": "Claim", "item": "Statement"},
    note=tradeoff.provenance(study),
)

# %% tags=["remove-input"]
study.check(*claims_hcep.TABLES)

# %% tags=["remove-input", "nbval-ignore-output"]
rows = [
    f"| {claim.name}: {claim.statement} | **{claims_hcep.verdict(claim.holds)}** | {plain(claim.evidence)} |"
    for claim in theirs
]
front = [
    verdicts.markdown([*main, *ours], beside, wide.data.title),
    "| HCEP | Verdict | Evidence |",
]
study.summarise("\n".join([*front, "|---|---|---|", *rows]))

# %% [markdown]
# ## The rules
#
# Rounding sends TopK training down another path, much as another seed does. So an answer is marked †
# if it would change when each margin moved by three standard deviations over seeds.

# %% tags=["remove-input"]
for claim, rule in claims.RULES.items():
    study.record("rules", "condition", rule, method=claim)
study.table(
    ["rules", "poster"],
    ["condition"],
    "What each claim must meet.",
    rows={"method": "Claim"},
    name="rules",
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
