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
# A claim is **supported** when its condition holds for every dictionary seed, **not supported** when
# it holds for none, and **inconclusive** otherwise, or when this data cannot test it. The verdicts
# are computed, at the preset's own settings, so they follow any change that you make. Sweeps have no
# say in them.
#
# A verdict is about this data and this encoder. It does not refute a result on other data.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import plain
from harp_tools.study.experiments import claims as verdicts
from harp_tools.study.experiments import claims_hcep

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"
data: Optional[str] = None
external: Optional[str] = None
seeds: Optional[int] = None

# %%
from functools import partial

from harp_core import pursuit
from harp_tools.study import Study, arm
from harp_tools.study.experiments import recovery, synsets, tradeoff
from harp_tools.study.experiments.collapse import assignments
from harp_tools.study.experiments.posthoc import read_concepts
from harp_tools.study.experiments.tradeoff_baselines import bottleneck, descend, nearest_mean

study = Study("claims", globals())

# %%
baseline, harp, collapsing = arm("atom-euclidean"), arm("harp"), arm("atom-poincare")
arms = [baseline, harp, collapsing, arm("harp", control="shuffled")]
study.train(arms)
study.score("evidence", arms, "cfs")
study.compare("evidence", ["plain", harp], "cfs", against=baseline)  # Table 1's Holm family
assignments(study, "evidence", [collapsing])

# %%
study.score("evidence", [baseline, harp], "auroc")
for corpus in study.preset.external:
    study.score("evidence", [baseline, harp], "cfs", "auroc", corpus=corpus)
afterwards = ["Nearest neighbour", "Linear projection", "Spectral matching", "Graph matching"]
readers = {"Plain": ("plain", "readout")} | {name: ("plain", name.lower()) for name in afterwards}
readers |= {"AlignSAE-style": ("supervised", "reserved"), "HARP": ("harp", "head")}
read_concepts(study, "evidence", readers | {"Most frequent concepts": ("plain", "frequent")})

# %% tags=["hide-input", "nbval-ignore-output"]
claims = verdicts.harp_claims(study, "evidence")
verdicts.enter(study, "table-7", claims)
study.table(
    "table-7",
    ["verdict", "seeds_met", "evidence"],
    "Table 7. HARP's claims. The paper finds support for all but the last, which is ours. The "
    "evidence gives means over seeds.",
    rows={"method": "Claim", "item": "Statement"},
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.6)
records = study.records("evidence", by_seed=True, metric="cfs")
wide = records.pivot(index="seed", columns=["dataset", "method"], values="value")
others = records[records["method"] != "HARP"]
pairs = list(dict.fromkeys(zip(others["dataset"], others["method"], strict=True)))
for y, (dataset, method) in enumerate(pairs):
    change = wide[dataset, "HARP"] / wide[dataset, method] - 1
    axes.scatter(change, [y] * len(change), **plots.style(method))
axes.set_yticks(range(len(pairs)), [f"{method} ({dataset})" for dataset, method in pairs])
axes.axvline(0, color=plots.GREY, linestyle=":")
axes.axvline(-verdicts.CFS_MARGIN, color=plots.INK, linestyle="--")
axes.set(xlabel="HARP's CFS against the comparison's", ylim=(len(pairs) - 0.5, -0.5))
axes.xaxis.set_major_formatter("{x:.0%}")
study.figure(
    figure,
    "How far HARP's CFS lies below each comparison, with a point for each seed. The dashed line is "
    "the margin that the rules ask for.",
    "Dot plot of HARP's relative CFS against each comparison.",
)

# %% tags=["remove-input"]
study.check("evidence")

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
    return tree, {
        "OMP": partial(pursuit.omp, atoms=tree.atoms),
        "Concept bottleneck": bottleneck(task.x(train), task.classes[train], tree),
        "Hierarchical neighbour": partial(descend, tree=tree),
        "Nearest class mean": partial(nearest_mean, tree=tree),
        "HB-OMP": partial(pursuit.beam, tree=tree, beam_width=study.preset.beam_width),
        "Exact (ours)": partial(pursuit.exact, tree=tree),
    }


tradeoff.trade_off(study, "trade-off", fit)
tradeoff.few_shot(study, "few-shot", fit)

# %% tags=["hide-input", "nbval-ignore-output"]
theirs = claims_hcep.claims(study)
verdicts.enter(study, "poster", theirs, "sets")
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
    f"| {claim.name}: {claim.statement} | **{verdicts.verdict(claim.holds)}** | {plain(claim.evidence)} |"
    for claim in [*claims, *theirs]
]
study.summarise("\n".join(["| Claim | Verdict | Evidence |", "|---|---|---|", *rows]))

# %% [markdown]
# ## The rules

# %% tags=["remove-input"]
study.table(
    ["table-7", "poster"],
    ["condition"],
    "What each claim must meet.",
    rows={"method": "Claim"},
    name="rules",
    note="",
)

# %% [markdown]
# ## The tests

# %% tags=["remove-input"]
by_seed = "The same for each seed, and an interval over patients"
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
