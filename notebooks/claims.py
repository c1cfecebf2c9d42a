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
# ```{include} ../results/claims/summary.md
# ```
#
# Each claim is worded as it was tested, and links to its table. It gets three answers.
#
# - **Direction**: does it pass [its test](#the-rules)? It *holds* or *fails* at every seed, and on every
#   set of photographs; otherwise it is *mixed*.
# - **Size**: how large is the effect here, and in the paper?
# - **Cause**: does the effect vanish when the labels are shuffled, as it should if it is owed to them?
#   This is blank where there is no such control.
#
# *OpenI* is a public set of chest X-rays with their reports. *SigLIP* is an image encoder that was trained
# with text, as the papers' were, and the last column repeats a test on other features. HCEP's solver,
# HB-OMP, walks down a tree of classes. The poster leaves open whether a step may point away from a class,
# so we judge it both ways: with *positive steps*, that earns nothing. Its *three rivals* are OMP, a concept
# bottleneck, and a descent to the nearest child.
#
# :::{container} harp-verdicts
# ```{include} ../results/claims/verdicts.md
# ```
# :::
#
# **The rules are ours, and we wrote them with results on this data already known.** The answers are
# computed at the preset's own settings; [other readings](readings.ipynb) have no say in them. They
# are about this data, this encoder and one alignment weight, λ<sub>s</sub>: [other weights give other
# sizes](number.ipynb). A claim that fails here may hold on the papers' own data.

# %% tags=["remove-cell"]
from collections import Counter
from typing import Optional

from harp_tools.io.provenance import parse_encoder
from harp_tools.study.display import plots
from harp_tools.study.display.prose import listed, plain, relative
from harp_tools.study.experiments import claims, claims_hcep, verdicts
from harp_tools.study.experiments.claims_hcep import COMPETITIVE, ORTHOGONAL, RECALL, RISK
from harp_tools.study.experiments.verdicts import ALPHA, KEPT

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
external: Optional[str] = None  # Other corpora to score on, joined by commas.
atoms: Optional[int] = None  # Dictionary size d.
wide_atoms: int = 2048  # Dictionary size on SigLIP, as in the paper. A given `atoms` replaces it.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
apart: list[str] = ["kermany"]  # External corpora unlike the paper's, which do not count.

# %%
from functools import partial

from harp_tools.study import Study, arm
from harp_tools.study.experiments import anchored, classifier, recovery, tradeoff
from harp_tools.study.experiments.diagnostics import assignments

wide_atoms = atoms or wide_atoms  # before the study, which records it
study = Study("claims", globals())

# %%
baseline, harp, collapsing = arm("atom-euclidean"), arm("harp"), arm("atom-poincare")
controls = [arm("harp", control="shuffled"), arm("harp", control="rewired")]


def gather(study, table):
    study.score(table, collapsing)
    assignments(study, table, [baseline, collapsing])
    for corpus in (study.preset.data, *study.preset.external):
        study.score(table, ["plain", baseline, harp, *controls], corpus=corpus)
        study.compare(table, ["plain", harp], against=baseline, corpus=corpus)  # one Holm family
        study.score(table, [baseline, harp], "auroc", corpus=corpus)
        study.compare(table, harp, "auroc", against=baseline, corpus=corpus)


wide = study.variant(data="openi-siglip", ontology="chest", external=(), atoms=wide_atoms)
gather(study, "evidence")
gather(wide, "siglip-evidence")
study.compare("against-harp", collapsing, against=harp)  # paired, so steadier than either CFS

ends = {claims.FLAT: 0.5, claims.CURVED: 2.0}.items()  # the curvature chapter's runs
flat, curved = (arm("harp", name, curvature=c, reembed=False) for name, c in ends)
afresh = [arm("harp", name + claims.AFRESH, curvature=c, reembed=True, seeds=1) for name, c in ends]
study.score("evidence", [flat, curved, *afresh], "cfs", "dw")
study.compare("against-harp", curved, against=flat)

# %% [markdown]
# ## HARP
#
# Here is the evidence behind the answers. *The baseline* pulls each atom towards its nearest concept,
# and *plain* has no such pull. A part is *untestable* where the paper does not define its measure, or
# where no method could pass. So is HARP's cause where [the features are too weak a test](positive.ipynb).

# %% tags=["hide-input", "nbval-ignore-output"]
here = claims.Evidence(study, "evidence", study.data.title)
titles = {name: study.corpus(name).title for name in study.preset.external}
main = claims.harp_claims(here, [title for name, title in titles.items() if name not in apart])
main.append(claims.curvature(here))
there = claims.Evidence(study, "siglip-evidence", wide.data.title)
beside = claims.harp_claims(there)
verdicts.show(study, "table-7", main, "Table 7. HARP's claims. The paper finds all supported.")

# %% tags=["hide-cell", "nbval-ignore-output"] mystnb={"code_prompt_show": "Show the same on SigLIP, and on other corpora", "code_prompt_hide": "Hide them"}
verdicts.show(wide, "siglip-verdicts", beside[:-1], "The same claims at the paper's width.")
if others := [title for name, title in titles.items() if name in apart]:
    aside = [claims.transfer(here, others), claims.signal(here, others)]
    caption = "Corpora of a kind that the paper makes no claim for. They have no say above."
    verdicts.show(study, "apart", aside, caption)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=3.2)
records = study.records(["evidence", "siglip-evidence"], by_seed=True, metric="cfs")
datasets = records[["table", "dataset"]].drop_duplicates().to_numpy()
for offset, method in zip((-0.22, 0, 0.22), ("HARP", *claims.CONTROLS.values()), strict=True):
    for y, (table, dataset) in enumerate(datasets):
        change = -claims.Evidence(study, table, dataset).drop(method)
        drawn = plots.line(method) | {"linestyle": "", "label": None if y else method}
        drawn |= {"fillstyle": "none", "marker": "o"} if method == claims.REWIRED else {}
        axes.plot(change, [y + offset] * len(change), **drawn)
axes.set_yticks(range(len(datasets)), datasets[:, 1])
axes.axvline(0, color=plots.GREY, linestyle=":")
axes.set(xlabel="CFS against the baseline's", ylim=(len(datasets) - 0.5, -0.5))
axes.xaxis.set_major_formatter("{x:.0%}")
plots.shared_legend(figure, columns=2)
study.figure(
    figure,
    f"HARP and its two controls on each corpus at λ_s = {study.preset.lambda_s:g}, with a point for "
    "each seed. A cause would leave the hollow markers near the dotted line.",
    "Dot plot of the relative CFS of HARP and its controls on each corpus.",
)

# %% [markdown]
# ## Our anchored dictionary
#
# [It](anchored.ipynb) faces the same rules, over all supported concepts.

# %%
anchors = [arm("anchored"), arm("anchored", control="shuffled")]
study.score("evidence", anchors)
study.compare("evidence", ["plain", anchors[0]], against=baseline)  # a family as large as HARP's
anchored.equal_rates(study, "evidence", anchors, anchored.supported(study))

# %% tags=["hide-input", "nbval-ignore-output"]
ours = claims.our_claims(here)
verdicts.show(study, "ours", ours, "Our own claims.")

# %% tags=["remove-input"]
study.check(
    "evidence", "siglip-evidence", "against-harp", "table-7", "siglip-verdicts", "apart", "ours"
)

# %% [markdown]
# ## HCEP
#
# **HCEP is judged from its poster.** The full paper may differ, and have more baselines. The poster
# prints no numbers and no tests: the rules are our reading of its words. Nor does it name its rivals.
# The nearest class mean has no sparse code, so it stands in the evidence and has no say in the answers.
#
# Its claims are about a vision–language encoder, so only sets from CLIP, SigLIP or their kin decide
# them. Those of other encoders, such as DINOv2 or one whose name we do not know, stand beside.

# %%
tasks = tradeoff.load_tasks(study)
for task in tasks:
    recovery.conditions(study, "conditions", task)
    tree = task.fit(task.rows("train"))
    x, leaves = task.held_out(tree)
    at = {"dataset": task.data.title, "count": len(x)}
    for positive in (False, True):
        for name, rate in recovery.wrong_atom_rates(tree, x, leaves, positive=positive).items():
            study.record("proposition", "wrong", rate, method=name, **at)

fit = partial(tradeoff.fit_all, beam_width=study.preset.beam_width)
for task in tasks:  # the other chapters' calls, which leave their results in the cache
    tradeoff.trade_off(study, "trade-off", task, fit, sparsities=(1, 2, 4, 8))
    tradeoff.dense_probe(study, "trade-off", task)
    for shots in (5, 12, 25, 50):
        tradeoff.few_shot(study, "few-shot", task, fit, shots)
    tradeoff.trade_off(study, "whitened", task.whitened(), fit)
    for name in (classifier.NEAREST, classifier.WHITE):
        classifier.risks(study, "risk", task, name, [0.05])


# %% tags=["hide-input", "nbval-ignore-output"]
def judge(table, sets):
    if not sets:
        return []
    answers = claims_hcep.hcep_claims(study, sets) + claims_hcep.our_claims(study, sets)
    caption = f"The poster's claims, and our last three, on {'; '.join(sets)}."
    verdicts.show(study, table, answers, caption, note="An analogue of the poster's study.")
    return answers


deciding = [task.data.title for task in tasks if parse_encoder(task.data.encoder).vision_language]
poster = judge("poster", deciding)

# %% tags=["hide-cell", "nbval-ignore-output"] mystnb={"code_prompt_show": "Show the same on other encoders", "code_prompt_hide": "Hide it"}
rest = judge("poster-others", [t.data.title for t in tasks if t.data.title not in deciding])

# %% tags=["remove-input", "nbval-ignore-output"]
if not poster:
    reason = "No set is known to come from a vision–language encoder."
    study.say(f"{reason} So the poster's claims are untestable.")
    poster = [verdicts.Verdict(v.paper, v.claim, v.statement, evidence=reason) for v in rest]
theirs = [[v for v in each if v.paper == "HCEP"] for each in (poster, rest)]
added = [[v for v in each if v.paper == "Ours"] for each in (poster, rest)]
verdicts.publish(
    study,
    verdicts.Group(f"Claim, on {study.data.title}", main, wide.data.title, beside),
    verdicts.Group("The poster's claim, on photographs", theirs[0], "other encoders", theirs[1]),
    verdicts.Group("What we add", [*ours, *added[0]], "other encoders", added[1]),
)


# %% tags=["remove-cell"]
def tally(answers):
    counts = Counter(v.direction.word for v in answers)
    forms = {"holds": ("holds", "hold"), "fails": ("fails", "fail")}
    forms |= {word: (f"is {word}", f"are {word}") for word in ("mixed", "untestable")}
    return listed(f"{counts[w]} {forms[w][counts[w] > 1]}" for w in forms if counts[w])


printed = here.paper("table-1")["cfs", "MIMIC-CXR"]
reports = {
    "holds": "so the reports are the cause",
    "fails": "so the reports are not shown to be the cause",
    "untestable": "and the cause stays open, because HARP does not learn to predict these reports",
}.get(main[0].cause.word, "and the cause stays open")
unsigned = [v for v in theirs[0] if "positive" not in v.claim]
signed = {v.claim.partition(", ")[0]: v for v in theirs[0]}  # the positive row is the later
pursued = "HCEP's claims are untestable, because no set comes from an encoder trained with text."
if deciding:
    beaten = claims_hcep.Sets(study, deciding).leads(tradeoff.POSITIVE, [claims_hcep.MEAN]) <= 0
    pursued = (
        f"Of HCEP's {len(unsigned)} claims, judged on {len(beaten)} sets of photographs, {tally(unsigned)}; "
        f"if steps away from a class earn nothing, {tally(signed.values())}. Simply choosing the nearest "
        f"class mean matches or beats that solver on both accuracy and precision on {beaten.sum()} of these sets."
    )
study.summarise(f"""\
On {plain(study.data.title)}, as we read HARP's {len(main)} claims, {tally(main)}. Its count of atoms per finding is
**{here.told()}** its baseline's (on SigLIP {there.told()}; in the paper
{relative(printed["HARP"], printed[claims.BASELINE])}). With shuffled reports it is {here.told(claims.SHUFFLED)}, {reports}.

{pursued}
""")

# %% tags=["remove-input"]
study.check(*claims_hcep.TABLES, "poster", "poster-others")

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
# $ harp reproduce recovery tradeoff claims -p photographs imagenet-clip -p beam_width 32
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
rules = {
    "H1": f"CFS is below the baseline's, by Wilcoxon's test over concepts with Holm p < {ALPHA}.",
    "H2": "CFS is below the baseline's on every external corpus.",
    "H3": "Averaged over the corpora, macro-AUROC is no more than one standard deviation over "
    "seeds below the baseline's. That is what the paper calls comparable.",
    "H4": "The atom-Poincaré variant has H(φ) = 0.00, and a CFS above HARP's.",
    "Curvature": "With the frozen embedding rescaled, CFS and DW@K are both lower at c = 2 than at "
    "c = 0.5. The paper compares those two, and makes no test.",
    "A1": "H1's rule, for the anchored dictionary.",
    "A2": "Over all supported concepts, the best selective atom's AUROC is above that of a plain "
    "atom that fires as often, by H1's test.",
    "Cause": f"Each control keeps less than {KEPT:.0%} of the effect. The answer is mixed if "
    "controls or seeds disagree. HARP's is untestable if target explained, averaged over the seeds "
    "and the claim's corpora, is 0 or below.",
    "Clustering": "Most synsets lie at a smaller angle to their own ancestor than to any of its "
    "siblings. The cause holds if shuffling the classes removes half of that majority.",
    "Orthogonality": f"The mean |cos| of an atom and its parent is below {ORTHOGONAL}. The cause "
    "holds if shuffling the classes doubles it.",
    "Proposition": "After a correct prefix, HB-OMP picks an atom off the true path less often than "
    "OMP under the same rule for signs. A set on which OMP never errs is left out.",
    "Trade-off": "HB-OMP lies on the frontier of accuracy and support precision over all "
    "sparsities, among OMP, the bottleneck and the hierarchical neighbour.",
    "Few-shot": "At every size, over the draws, none of those three beats it on accuracy or "
    f"recall; nor on precision, if its accuracy is within {COMPETITIVE} of HB-OMP's.",
    "Exact": "The trade-off's rule, for our solver.",
    "Whitening": "The exact path is more often right on whitened features.",
    "Risk": f"At a promised {RISK:.0%}, the held-out risk is not above it by a one-sided binomial "
    f"test at {ALPHA}, and recall is at least {RECALL}.",
}
for claim, rule in rules.items():
    study.record("rules", "condition", rule, method=claim)
study.table("rules", ["condition"], "What each claim must meet.", rows={"method": "Claim"}, note="")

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
for table in ("few-shot", "evidence", "siglip-evidence"):  # other chapters publish each seed
    study.manifest.keep(table, set(study.records(table)["metric"]))
study.save()

# %% [markdown]
# ## What follows
#
# A verdict here is a reason to run a test, and not a ruling on a paper. With the papers' own data,
# [the same commands](../downloads.md) compute the same tables.
