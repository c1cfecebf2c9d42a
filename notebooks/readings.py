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
# The paper leaves [much open](../choices.md), and the book has to choose. If the authors chose
# otherwise, our figures might say more about our choices than about HARP. So here are thirteen
# readings, each with a plain dictionary, HARP, and HARP on shuffled targets, at one seed. A last
# section reads the reports in another way.
#
# The list was committed before this chapter first ran, and nothing has been added to it. It is not
# blind: rough pilots on the same data came first, scored on the test rows, and suggested the last
# three combinations. No reading becomes a default. Nearly all are as short as the book's runs: [the next
# chapter](number.ipynb) follows scale, noise and the embedding to the paper's length, at three seeds.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import curve
from harp_tools.study.display.prose import listed, plain, relative, signed
from harp_tools.study.experiments.claims import SHUFFLED
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
epochs: Optional[int] = None  # Passes over the training rows.
seed: Optional[int] = None  # Seed of the initial weights and the batch order.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
long: bool = False  # Train the thirteen readings, in place of showing their stored figures.

# %%
from harp_core import methods
from harp_core.model import make_targets
from harp_core.ontology import membership
from harp_tools.ingest.reports.mentions import read_mentions
from harp_tools.runs.presets import PAPER_EMBEDDING
from harp_tools.study import Study, arm
from harp_tools.study.experiments.controls import validation_support

study = Study("readings", globals())

# %% [markdown]
# Each name below is [a parameter](../running.md#parameters). The paper's MSE of 0.024 suggests an
# input scale near 0.3, at which alignment weighs eleven times as much against reconstruction. Noise
# makes every row new at each step, as a larger corpus would.

# %%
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

# %% [markdown]
# ## The specification curve
#
# Such a curve shows every analysis at once {cite:p}`simonsohn2020`.
# The readings are ranked by HARP's CFS over the plain dictionary's on the *validation* rows. All
# that is shown comes from the test rows.

# %%
val = study.records("ranking", metric="cfs").pivot(index="item", columns="method", values="value")
ranked = (val["HARP"] / val["Plain"]).sort_values(kind="stable").index.tolist()

# %% [markdown]
# **How to read it.** The first figure has a line for each reading. A reading supports the paper's
# account where the filled marker lies well left of 1 and the hollow one does not. The second shows
# what that costs.

# %% tags=["hide-input", "nbval-ignore-output"]
paper = study.paper("table-2").pivot(index="dataset", columns="method", values="value")
theirs = (paper["HARP"] / paper["Plain"]).sort_values()
study.figure(
    curve.ratios(study.records("readings"), ranked, theirs),
    "CFS over the plain dictionary's under each reading, with the paper's own ratios on top, and "
    "how much of its held-out targets the head explains. If the reports were the cause, filled "
    "markers would lie left of hollow ones, and right of zero in the second panel.",
    "Two dot plots with a line for each reading: the ratio of CFS, and target explained.",
)
study.figure(
    curve.costs(study.records("readings"), ranked),
    "The same runs' random sets, MSE and atoms. MSE is in units of each reading's scaled input.",
    "Four dot plots with a line for each reading: the null, MSE, live atoms and always-on atoms.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
wide = study.records("readings").pivot(index="item", columns=["metric", "method"], values="value")
ratio, fooled = (wide["cfs", method] / wide["cfs", "Plain"] for method in ("HARP", SHUFFLED))
explained, lower = wide["target_explained", "HARP"], ratio.index[ratio < 1]
own = [name for name in lower if 1 - fooled[name] < (1 - ratio[name]) / 2]
study.say(
    f"""
    Over {len(ratio)} readings of the paper, HARP's CFS runs from **{relative(ratio.min(), 1)}** the
    plain dictionary's to **{relative(ratio.max(), 1)}** it. In the paper it is
    {relative(theirs.min(), 1)} on {theirs.idxmin()}. HARP's is lower in {len(lower)} readings, and in
    {len(lower) - len(own)} of those, shuffled targets give at least half of the drop. The head
    predicts held-out targets better than a constant in {(explained > 0).sum() or "none"}.
    """,
    summary=True,
)
study.say(f"""
    The readings in which shuffled targets give less than half:
    {listed(f"“{name}” ({signed(ratio[name] - 1, '.1%')} against {signed(fooled[name] - 1, '.1%')})" for name in own)}.
    These figures come from one seed, so read a small gap beside the spread over seeds in
    [the controls](controls.ipynb). Target explained is highest under “{explained.idxmax()}”, at {signed(explained.max(), ".2f")}.

    The level of CFS depends on the reading far more than on the method: the plain dictionary's runs
    from {wide["cfs", "Plain"].min():.0f} to {wide["cfs", "Plain"].max():.0f}. At the lowest,
    “{(least := wide["cfs", "Plain"].idxmin())}”, {wide["live", "Plain"][least]:.0f} atoms are alive and
    random sets score {wide["cfs_null", "Plain"][least]:.0f}.
""")

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    ["readings", "against-plain"],
    ["cfs", "cfs_change", "cfs_null", "mse", "live", "always_on", "target_explained"],
    "Every reading. The change is against the plain dictionary. An always-on atom fires on more "
    "than half of the rows.",
    rows={"item": "Reading", "method": "Method"},
    name="readings",
)

# %% tags=["remove-input"]
study.check("readings")

# %% [markdown]
# ## What if negation is ignored?
#
# A radiologist writes down what is absent as well as what is there: "no effusion or pneumothorax".
# The paper takes its concepts from reports with QuickUMLS {cite:p}`soldaini2016`, which does not
# detect negation, and names no other step. Read that way, a healthy chest carries the concept
# *pneumothorax*.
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
        [*CFS, "cfs_change"],
        "HARP trained on rows.csv, and on each reading of the mentions. The change is against the "
        "plain dictionary.",
    )
    given, handled, ignored = (
        study.text("negation-trained", "cfs_change", method=one.label) for one in aligned
    )
    study.say(f"""
        Trained with negation ignored, HARP changes CFS by **{ignored}**. With negation handled it
        changes it by {handled}, and on the concepts in `rows.csv` by {given}.
    """)
else:
    study.say(f"""
        {plain(study.data.title)} has no `mentions.csv`, so there is nothing to compare here.
        `harp prepare` writes that file when it reads reports.
    """)

# %% tags=["remove-input"]
if mentions:
    study.check("negation-trained")
study.save()

# %% [markdown]
# ## What follows
#
# A ratio that moves this much with unstated settings cannot be compared between papers without them.
# Whoever reports CFS should give the input's scale, the null and a shuffled control with it, and say
# how the reports' denials were read.
