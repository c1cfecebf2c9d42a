# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is a less fragmented concept easier to steer?
#
# To *steer* is to push an image's features along one direction, so that a model sees more of a
# concept, or less. The question is ours: the HARP paper leaves it to later work, and no verdict follows.
#
# ```{include} ../results/steering/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

import numpy as np
from matplotlib.ticker import PercentFormatter

from harp_core import HarpError, probes
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study, arm
from harp_tools.study.display import plots
from harp_tools.study.display.prose import listed, plain
from harp_tools.study.experiments import steering
from harp_tools.study.experiments.derived import on_classes

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
classes: str = "cifar100"  # A set with one label for each row, and a hierarchy.csv.
lengths: list[float] = [0.1, 0.25, 0.5, 0.75, 1.0]  # Of the edits. The tables show the middle one.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
study = Study("steering", globals())
if not lengths or not all(0 < length < np.inf for length in lengths):
    raise HarpError(f"lengths is {lengths}. Give one or more numbers above 0.")
items = {f"{length:g}": length for length in sorted(lengths)}
middle = list(items)[len(items) // 2]

photos = on_classes(study, classes)
train, test = (ScoredRows.of(photos.lab, split=split) for split in ("train", "test"))
concepts = train.supported(1)
known, truth = (steering.one_class_each(rows, concepts) for rows in (train, test))
x = photos.data.features[train.rows].astype("float32")
unit = np.sqrt(x.var(axis=0).sum())

fitting, tuning = (
    (photos.data.features[rows.rows], steering.one_class_each(rows, concepts))
    for rows in ScoredRows.for_readouts(photos.lab)
)
probe = probes.logistic(*fitting, *tuning, together=True)
right = truth[np.arange(len(truth)), probe(photos.data.features[test.rows]).argmax(axis=1)]
photos.record("probe", "accuracy", test.mean(right.astype(float)), **test.where)

weight = 100 * study.preset.lambda_s
arms = [arm("plain"), *(arm("harp", control=c, lambda_s=weight) for c in ("", "shuffled"))]
photos.score("steering", arms)
photos.compare("against-plain", arms[1:], against="plain")

found = {}
for one in arms:
    runs = photos.runs(one)
    directions = [steering.class_atoms(run.dictionary, x, known) for run in runs]
    for item, length in items.items():
        where = test.where | {"method": one.label, "item": item, "runs": runs}
        by_seed = [steering.effects(probe, test, truth, own, length * unit) for own in directions]
        for metric in by_seed[0]:
            found[one.label, item, metric] = np.array([each[metric] for each in by_seed])
            photos.record("steering", metric, found[one.label, item, metric], **where)
        for metric in ("became", "ceased") if one != arms[0] else ():
            change = found[one.label, item, metric] - found["Plain", item, metric]
            photos.record("against-plain", f"{metric}_change", change, **where)

means = steering.raised(x, known)
random = np.random.default_rng(study.preset.seed).normal(size=means.shape)
for label, own in {"Class means": means, "Random direction": random}.items():
    for item, length in items.items():
        for metric, value in steering.effects(probe, test, truth, own, length * unit).items():
            photos.record("steering", metric, value, method=label, item=item, **test.where)

measures = ["became", "ceased", "added_harm", "removed_harm"]
changes = ["cfs_change", "mse_change", "became_change", "ceased_change"]
study.manifest.keep("steering", ["cfs", "cfs_null", "live", "fvu", "target_explained", *measures])
study.manifest.keep("against-plain", changes)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.canvas(2, height=4.8, rows=2, width=6.4, sharex=True, sharey="row")
looks = {
    "Class means": {"color": plots.PALETTE[1], "marker": "s"},
    "Random direction": {"ls": ":", "marker": ""},
}
for axes, metric in zip(panels.flat, measures, strict=True):
    for label, part in study.records("steering", metric=metric).groupby("method", sort=False):
        plots.lines(axes, part, "Length of the edit", **looks.get(label, {}))
        ends = part.assign(gap=np.nan)[["low", "high", "gap"]].to_numpy().ravel()
        axes.plot(part["item"].astype(float).repeat(3), ends, color=axes.lines[-1].get_color())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(nbins=3)
    axes.label_outer()
panels[0, 0].set(title="Adding: others join the class", ylabel="Images moved")
panels[0, 1].set(title="Removing: its own leave")
panels[1, 0].set(ylabel="Change in others' accuracy")
plots.shared_legend(figure)
study.figure(
    figure,
    "What an edit moves (above) and harms (below), on test images. Higher is better in each panel. "
    "Length 1 is a push as long as an image's typical distance from the mean. Bars are 95% intervals.",
    "Four line plots against the edit's length, for three dictionaries, the difference of class "
    "means and a random direction.",
    name="edits",
)
shown = {"item": ["", middle], "note": photos.provenance, "sampled": "test images"}
study.table(
    "steering",
    ["cfs", "became", "added_harm", "ceased", "removed_harm"],
    f"Edits of length {middle}. Changes in accuracy are in percentage points.",
    rows={"method": "Direction"},
    **shown,
)
study.table(
    "against-plain",
    changes,
    f"Against plain at length {middle}, paired by seed and by image. The first two are relative, "
    "and the last two are in percentage points.",
    **shown,
)


# %% tags=["remove-input", "nbval-ignore-output"]
def sides(metric):
    """At each length: is HARP's interval above plain's figure (1), below it (-1), or neither?"""
    records = study.records("against-plain", metric=f"{metric}_change", method="HARP")
    records = records.set_index("item")
    return (records["low"] > 0).astype(int) - (records["high"] < 0)


lines, words = [], {1: "more images", -1: "fewer images", 0: "no clearly different number"}
for metric, name in {"became": "Adding", "ceased": "Removing"}.items():
    side = sides(metric)
    parts = [f"{words[s]} at length {listed(part.index)}" for s, part in side.groupby(side)][::-1]
    lines.append(f"- **{name}.** Beside plain's atom, HARP's moves {'; '.join(parts)}.")
study.say(
    "\n".join(lines) + f"\n\nThe probe's accuracy on unedited test images is "
    f"{study.text('probe', 'accuracy')}, over {len(concepts):,} classes."
)

# %% [markdown]
# ## The design
#
# The design and the lengths were committed before the chapter first ran. Test images choose nothing
# here, but we knew their CFS.
#
# - **The dictionaries** are plain, HARP at 100 times the preset's λ<sub>s</sub>, and that HARP on
#   shuffled targets. We chose the weight because [CFS is clearly lower there](number.ipynb).
# - **A class's atom** is the one whose mean activation on the class's training images most exceeds
#   its mean on the others, with all atoms at unit length. *Class means* is that difference in the
#   features themselves: it needs the labels, and no dictionary.
# - **Every edit has the same length**, in units of the training images' root mean square distance
#   from their mean. Removing subtracts it, even if that takes the atom's code below zero. The
#   features keep whatever the dictionary fails to rebuild.
# - **The judge** is a logistic probe, fitted on unedited training features. An image *joins* a class
#   if it is of another, and the probe calls it this one only after the edit. It *leaves* if the probe
#   had it right only before.
# - **Harm** is the change in accuracy on the other classes' images, with the edited class barred as
#   an answer, so that an image which joins is not counted as harm too.
# - **The intervals** cover test images and seeds, for these classes and this probe.
# - **The answer** follows the paired 95% intervals of HARP against plain at the middle length.
#
# The edits are to the encoder's last features, and the judge is linear, so this says nothing of edits
# deep in a model. To edit inside your own model, use [a hook](../extending.md#steer-a-model).

# %% tags=["remove-input"]
study.check("steering", "against-plain", "probe")


# %% tags=["remove-cell"]
def share(metric, method):
    return study.text("steering", metric, method=method, item=middle)


def verdict(metric):
    side = sides(metric)
    words = {1: "easier", -1: "harder", 0: "not clearly easier or harder"}[side[middle]]
    return words, f"at {(side == side[middle]).sum()} of {len(side)} strengths of push"


cfs, error = (study.text("against-plain", name, method="HARP") for name in changes[:2])
(adding, often), (removing, also) = verdict("became"), verdict("ceased")
study.summarise(f"""\
On {plain(photos.data.title)}, with HARP at 100 times its usual weight, a class is **{adding} to add** than with a plain
dictionary {often}, and **{removing} to remove** {also}. At the middle strength, adding HARP's atom turns
{share("became", "HARP")} of other images into its class (plain's: {share("became", "Plain")}), and removing it takes out
{share("ceased", "HARP")} of the class's own (plain's: {share("ceased", "Plain")}). The class's average image, with no dictionary,
gives **{share("became", "Class means")} and {share("ceased", "Class means")}**. Against plain, HARP changes the atoms per class by {cfs} and the
reconstruction error by {error}, and it sees labels, so we cannot say which of these matters.
""")
study.save()
