# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does another reading of the paper change the answer?
#
# The paper leaves [many settings open](../choices.md), and a *reading* is one way to fill them in. If the
# authors chose otherwise, our figures might say more about our choices than about HARP, so we try thirteen.
#
# ```{include} ../results/readings/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import curve
from harp_tools.study.display.prose import introduced, plain, relative
from harp_tools.study.experiments.claims import SHUFFLED
from harp_tools.study.experiments.verdicts import survives
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
epochs: Optional[int] = None  # Passes over the training rows.
seed: Optional[int] = None  # Seed of the initial weights and the batch order.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
long: bool = False  # Train the thirteen readings, in place of showing their stored figures.

# %% tags=["hide-input"]
from harp_core import methods
from harp_core.model import make_targets
from harp_core.ontology import membership
from harp_tools.ingest.reports.matcher import read_mentions
from harp_tools.runs.presets import PAPER_EMBEDDING
from harp_tools.study import Study, arm
from harp_tools.study.experiments.derived import validation_support

study = Study("readings", globals())
torch_start = {"init": "torch", "head_init": "torch"}
longer = 2 * study.preset.epochs
readings = {
    "The book's": {},
    "Scale 0.3": {"input_scale": 0.3},
    "Uncentred": {"centre": False},
    "Summed error": {"reduction": "sum"},
    "Uncentred, summed": {"centre": False, "reduction": "sum"},
    "Torch's dictionary": {"init": "torch"},
    "Torch's head": {"head_init": "torch"},
    "Paper's embedding": PAPER_EMBEDDING,
    "Paper's schedule": {"epochs": 20, "batch_size": 1024},
    "Noise": {"noise": 0.5},
    "Torch, paper's embedding": torch_start | PAPER_EMBEDDING,
    "Torch, scale 0.15": torch_start | {"input_scale": 0.15},
    "Scale 0.3, noise, longer": {"input_scale": 0.3, "noise": 0.5, "epochs": longer},
}


def three(name):
    return [arm("plain", item=name), *(arm("harp", control=c, item=name) for c in ("", "shuffled"))]


if not study.recall("ranking", "readings", "against-plain"):
    for name, changes in readings.items():
        one, (unaligned, *aligned) = study.variant(seeds=1, **changes), three(name)
        one.score("ranking", three(name)[:2], split="val", min_support=validation_support(study))
        one.score("readings", three(name))
        one.compare("against-plain", aligned, against=unaligned)
    study.manifest.keep("ranking", ["cfs"])
    study.manifest.keep("readings", [*CFS, "mse", "always_on"])
    study.manifest.keep("against-plain", ["cfs_change"])

val = study.records("ranking", metric="cfs").pivot(index="item", columns="method", values="value")
ranked = (val["HARP"] / val["Plain"]).sort_values(kind="stable").index.tolist()

# %% tags=["hide-input", "nbval-ignore-output"]
wide = study.records("readings").pivot(index="item", columns=["metric", "method"], values="value")
paper = study.paper("table-2").pivot(index="dataset", columns="method", values="value")
theirs = (paper["HARP"] / paper["Plain"]).sort_values()
study.figure(
    curve.ratios(wide.loc[ranked], theirs),
    "HARP's atoms per finding (CFS) over the plain dictionary's, with the paper's own ratios on top, "
    "and how well its head predicts new patients' reports. Only a filled marker's lead over "
    "the hollow one, which it may hide, is owed to the reports.",
    "Two dot plots with a line for each reading: the ratio of CFS, and target explained.",
)
study.table(
    ["readings", "against-plain"],
    ["cfs", "cfs_null"],
    "Every reading. The download adds the changes, MSE, live and always-on atoms, and target explained.",
    more=["cfs_change", "mse", "live", "always_on", "target_explained"],
    rows={"item": "Reading"},
    across="method",
    name="readings",
)

# %% [markdown]
# ## The specification curve
#
# Each name stands for [parameters](../running.md#parameters). *Scale* is the input's size: the paper's
# MSE of 0.024 suggests about 0.3, at which alignment weighs eleven times as much. *Uncentred* keeps the
# features' mean, *summed* adds the error over features, and *Torch* starts the weights as PyTorch does.
# *Noise*, which the paper does not have, perturbs every row at each step, to hinder memorising.
#
# The figure is a specification curve {cite:p}`simonsohn2020`. It is ranked on the *validation* rows, and
# shows the test rows. Read a small gap beside the spread over seeds in [the controls](controls.ipynb).
#
# The list was committed before this chapter first ran, and nothing has been added to it. It is not
# blind: rough pilots on the same data came first, scored on the test rows, and suggested the last
# three combinations. No reading becomes a default. Nearly all are as short as the book's runs: [the next
# chapter](number.ipynb) follows scale, noise and the embedding to the paper's length, at three seeds.
#
# ## The score moves without HARP
#
# These readings change only what the paper does not state, and the dictionary sees no report.

# %% tags=["hide-input", "nbval-ignore-output"]
unstated = {
    "The book's": "As in this book",
    "Scale 0.3": "Input × 0.3",
    "Torch's dictionary": "Other initial weights",
    "Torch, scale 0.15": "Other weights, input × 0.15",
    "Uncentred": "Input uncentred",
}
alone = wide.xs("Plain", axis=1, level=1).loc[list(unstated)].sort_values("cfs", ascending=False)
most, least = alone.iloc[0], alone.iloc[-1]
study.figure(
    curve.levels(alone.rename(index=unstated)),
    "A plain dictionary under settings that the paper does not state, in one run each.",
    "A bar of a plain dictionary's CFS for each setting, with a mark for that of random sets.",
    name="finding",
)
if least["always_on"] >= study.preset.k / 2:
    study.say(f"""
        The lowest score, under “{least.name}”, is low because {least["always_on"]:.0f} atoms fire on most
        images, whatever they show, and an image has only {study.preset.k}.
    """)

# %% tags=["remove-input"]
study.check("readings")

# %% [markdown]
# ## What if negation is ignored?
#
# A radiologist writes down what is absent as well as what is there: "no effusion or pneumothorax".
# The paper takes its concepts from reports with QuickUMLS {cite:p}`soldaini2016`, which does not
# detect negation, and names no other step. Read that way, a healthy chest carries the concept
# *pneumothorax*. Whoever reports CFS should therefore say how denials were read.
#
# So here HARP trains on the concepts that [our matcher](../reports.md) finds, once without the denied
# ones and once with them, at one seed. Uncertain mentions are absent both times. All are scored on the
# concepts in `rows.csv`, except that target explained is each head's own.

# %%
path = study.data.folder / "mentions.csv"
mentions = read_mentions(path, study.ontology) if path.exists() else {}


def trained_on_mentions(how, negation):
    found = map(mentions.get, study.data.rows["id"])
    sets = (row.concepts(negation=negation) if row else () for row in found)
    labels = membership(sets, len(study.ontology))

    def targets(source):
        return make_targets(source.prototypes, labels[source.rows], source.settings.geometry)

    name = f"harp-negation-{how}"
    methods.register(name, like="harp", label=f"HARP, negation {how}", targets=targets)
    return arm(name, seeds=1)


if mentions:
    unaligned, aligned = arm("plain", seeds=1), [arm("harp", seeds=1)]
    aligned += [trained_on_mentions("handled", True), trained_on_mentions("ignored", False)]
    study.score("negation-trained", [unaligned, *aligned])
    study.compare("negation-trained", aligned, against=unaligned)

# %% tags=["hide-input", "nbval-ignore-output"]
if mentions:
    study.table(
        "negation-trained",
        ["cfs", "cfs_null", "cfs_change", "target_explained"],
        "HARP trained on rows.csv, and on each reading of the mentions. The change is against the "
        "plain dictionary.",
        more=CFS,
    )
    given, handled, ignored = (
        study.text("negation-trained", "cfs_change", method=one.label) for one in aligned
    )
    study.say(f"""
        HARP changes CFS by {ignored} with negation ignored, and by {handled} with it handled. Trained on the
        labels that score it, those of `rows.csv`, it gives {given}.
    """)
else:
    study.say(f"""
        {plain(study.data.title)} has no `mentions.csv`, so there is nothing to compare here.
        `harp prepare` writes that file when it reads reports.
    """)

# %% tags=["remove-input"]
if mentions:
    study.check("negation-trained")

# %% tags=["remove-cell"]
fold, span = most["cfs"] / least["cfs"], f"{least['cfs']:.0f} to {most['cfs']:.0f}"
moves = f"moves {fold:.0f}-fold" if fold >= 2 else "moves less than twofold"
random = f"{least['cfs_null']:.0f} to {most['cfs_null']:.0f}"
alike = (alone["cfs"] / alone["cfs_null"]).between(0.9, 1.1).all()
study.attach(
    "finding.md",
    f"""\
**The count of atoms itself {moves} over our guesses at settings that HARP's paper does not state.** On {plain(study.data.title)}, a
plain dictionary scores from {span}, in one run each. Random groups of patients score
{f"about the same ({random})" if alike else f"from {random}"}, so a low count alone does not show better atoms.
Compare it only at equal settings, and against shuffled labels.
""",
)
ratio, fooled = (wide["cfs", method] / wide["cfs", "Plain"] for method in ("HARP", SHUFFLED))
matched = survives(1 - ratio, 1 - fooled)[ratio < 1]
reached = (
    "Some reading matches" if ratio.min() <= theirs.max() else "At this length, no reading matches"
)
study.summarise(f"""\
**{reached} the smallest of the paper's drops.** On {introduced(study.data.title)}, with
one run of each reading, most for {study.preset.epochs} passes over the training images, HARP's count of atoms per finding (CFS) runs from **{relative(ratio.min(), 1)}** a plain
dictionary's to {relative(ratio.max(), 1)} it, where the paper's is {1 - theirs.max():.0%} to {1 - theirs.min():.0%} below. It is lower in
{len(matched)} of the {len(ratio)} readings, and in {matched.sum()} of those, shuffled reports give at least half of the drop.
The plain dictionary's own count {moves}, from {span}, with settings that the paper does not state.
""")
study.save()
