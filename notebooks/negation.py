# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What if negation is ignored?
#
# A radiologist writes down what is absent as well as what is there: "no effusion or pneumothorax".
# The paper takes its concepts from reports with QuickUMLS {cite:p}`soldaini2016`,
# which does not detect negation, and
# names no other step. Read that way, a healthy chest carries the concept *pneumothorax*.
#
# `harp concepts` marks each mention as present, uncertain or negated. This chapter reads the same
# mentions twice, once leaving out the negated ones and once counting them. Uncertain mentions are
# absent both times. The mentions are concept ids in the data's `mentions.csv`; no text is read.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import plain, relative
from harp_tools.study.experiments.negation import GIVEN, HANDLED, IGNORED
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
curvature: Optional[float] = None  # Curvature c of the ball.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
atoms: Optional[int] = None  # Dictionary size d.
k: Optional[int] = None  # Atoms kept for each row.
epochs: Optional[int] = None  # Passes over the training rows.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
min_support: Optional[int] = None  # τ, the rows that a concept needs to be scored.

# %%
from harp_core import methods
from harp_core.model import make_targets
from harp_tools.study import Study, arm
from harp_tools.study.experiments.negation import Readings

study = Study("negation", globals())

# %%
readings = Readings(study)
if readings.usable:
    readings.sizes("sets")
    readings.inflation("denied")

# %% [markdown]
# **How to read it.** The two lines read the same reports. The more concepts a row gains when negation
# is ignored, the less they agree with the human coding.

# %% tags=["hide-input"]
if readings.usable:
    study.table(
        "sets",
        ["set_size", "set_precision", "set_recall"],
        "The test rows' concept sets against those in rows.csv, over the concepts that it uses.",
        rows={"method": "Concept sets"},
    )
    study.say(
        f"""
        On {plain(study.data.title)}, ignoring negation takes a row from
        {study.text("sets", "set_size", method=HANDLED)} concepts to
        {study.text("sets", "set_size", method=IGNORED)}, and their precision from
        {study.text("sets", "set_precision", method=HANDLED)} to
        **{study.text("sets", "set_precision", method=IGNORED)}**.
        """,
        summary=True,
    )
else:
    lack = "too few test rows in its" if readings.found else "no"
    study.say(
        f"""
        {plain(study.data.title)} has {lack} `mentions.csv`, so there is nothing to compare
        here. That file lies beside `rows.csv`, with the columns `id`, `present`, `uncertain` and
        `negated`: ontology ids joined by `|`.
        """,
        summary=True,
    )

# %% [markdown]
# The matcher also finds anatomy, as in "the lungs are clear", which a human coder records only when
# it is abnormal. That lowers precision under both readings. Where `rows.csv` was itself made by the
# matcher, agreement with it shows only how far the readings differ.

# %% tags=["hide-input", "nbval-ignore-output"]
if readings.usable:
    figure, axes = plots.canvas()
    wide = 100 * study.records("denied").pivot(index="item", columns="method", values="value")
    wide, lines = wide.sort_values(IGNORED), range(len(wide))
    axes.hlines(lines, wide[HANDLED], wide[IGNORED], color=plots.GREY, linewidth=1, zorder=0)
    axes.scatter(wide[IGNORED], lines, color=plots.PALETTE[1], marker="s", label=IGNORED)
    axes.scatter(wide[HANDLED], lines, color=plots.PALETTE[0], marker="o", label=HANDLED)
    axes.scatter(wide[GIVEN], lines, s=150, color=plots.INK, marker="|", label=GIVEN)
    axes.set_yticks(lines, wide.index)
    axes.set(xlabel="Test rows that carry the concept (%)")
    axes.legend(loc="lower right")
    study.figure(
        figure,
        "The concepts that reports deny most often.",
        "Dot plot of the share of rows with each concept, with negation handled and ignored.",
    )

# %% [markdown]
# ## Does CFS notice?
#
# The dictionaries are those of [Table 1](fragmentation.ipynb), trained on the concepts in
# `rows.csv`. Only the sets that they are scored on change, and every reading is scored on the same
# rows and the same concepts. A larger set reaches more atoms whatever it means, so compare each CFS
# with its own random sets.

# %%
arms = [arm("plain"), arm("harp")]
if readings.usable:
    study.train(arms)
    readings.fragmentation("negation-cfs", arms, shared=True)
    readings.fragmentation("negation-all", arms, shared=False)

# %% tags=["hide-input", "nbval-ignore-output"]
if readings.usable:
    study.table(
        "negation-cfs",
        [*CFS, "cfs_excess"],
        f"Held-out CFS over the {len(readings.shared)} concepts that every reading supports.",
        rows={"item": "Concept sets", "method": "Method"},
    )

# %% tags=["remove-input", "nbval-ignore-output"]
if readings.usable:
    cfs, null = (
        {r: study.value("negation-cfs", metric, method="HARP", item=r) for r in (HANDLED, IGNORED)}
        for metric in ("cfs", "cfs_null")
    )
    unaligned = study.value("negation-cfs", "cfs", method="Plain", item=HANDLED)
    study.say(f"""
        With negation ignored, HARP's CFS is **{relative(cfs[IGNORED], cfs[HANDLED])}** its CFS with
        negation handled, though the dictionary is the same. For scale, with negation handled it is
        {relative(cfs[HANDLED], unaligned)} the plain dictionary's. The concepts lie
        {relative(cfs[HANDLED], null[HANDLED])} random sets when negation is handled, and
        {relative(cfs[IGNORED], null[IGNORED])} them when it is not.
    """)

# %% [markdown]
# Holding the concepts fixed leaves out those that reach $\tau$ rows only by being denied. A study
# that ignored negation would score them too, as the next table does.

# %% tags=["hide-input", "nbval-ignore-output"]
if readings.usable:
    study.table(
        "negation-all",
        ["concepts", *CFS],
        "Held-out CFS over all the concepts that each reading supports, anatomy included.",
        rows={"item": "Concept sets", "method": "Method"},
    )

# %% [markdown]
# ## Training on the mentions
#
# The paper's targets come from its matcher too. So here HARP also *trains* on each reading of the
# mentions, at one seed. All are scored on the concepts in `rows.csv`, except that target explained is
# each head's own. A row with no mentions has no target.


# %%
def from_mentions(labels):
    def targets(source):
        return make_targets(source.prototypes, labels[source.rows], source.settings.geometry)

    return targets


if readings.usable:
    trained = [arm("harp", seeds=1)]
    for how, negation in (("handled", True), ("ignored", False)):
        name, targets = f"harp-negation-{how}", from_mentions(readings.labels(negation=negation))
        methods.register(name, like="harp", label=f"HARP, negation {how}", targets=targets)
        trained.append(arm(name, seeds=1))
    study.score("negation-trained", [unaligned := arm("plain", seeds=1), *trained])
    study.compare("negation-trained", trained, against=unaligned)

# %% tags=["hide-input", "nbval-ignore-output"]
if readings.usable:
    study.table(
        "negation-trained",
        [*CFS, "cfs_change"],
        "HARP trained on rows.csv, and on each reading of the mentions. The change is against the "
        "plain dictionary.",
    )
    given, handled, ignored = (
        study.text("negation-trained", "cfs_change", method=one.label) for one in trained
    )
    study.say(f"""
        Trained with negation ignored, HARP changes CFS by **{ignored}**. With negation handled it
        changes it by {handled}, and on the concepts in `rows.csv` by {given}.
    """)

# %% tags=["remove-input"]
if readings.usable:
    study.check("sets", "denied", "negation-cfs", "negation-all", "negation-trained")

# %% [markdown]
# ## How good is the matcher?
#
# OpenI's reports were coded by hand, which gives a reference for NIH's 14 findings. The matcher's
# [rules](../reports.md) were written on the even-numbered reports and on invented ones. The
# odd-numbered reports have been scored for more than one version of the rules, but no rule was
# written from them. Both halves come from one collection, so expect less on another hospital's
# reports.

# %% tags=["hide-input"]
if readings.accuracy("extraction"):
    study.table(
        "extraction",
        ["set_precision", "set_recall", "set_f1"],
        "The matcher against the manual codes, on the reports that have an image.",
        rows={"method": "Reading"},
        across="item",
    )
    study.say(f"""
        On the odd-numbered reports, micro F1 is
        **{study.text("extraction", "set_f1", method=HANDLED, item="Odd")}**, and
        {study.text("extraction", "set_f1", method=IGNORED, item="Odd")} with negation ignored.
    """)
    study.check("extraction")
else:
    study.say(
        "That needs OpenI's `codes` in `rows.csv` and a `mentions.csv`, as in the `open` preset."
    )
study.save()

# %% [markdown]
# ## What follows
#
# A study that takes concepts from reports should say how it treats negation. CFS will not reveal a
# mistake there, so check the concepts against a coded sample first.
