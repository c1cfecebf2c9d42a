# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Would we see the effect if it were there?
#
# A small effect could be the fault of the image features, or of our instruments. So we run HARP where
# the features do predict the labels, and then [test the instruments](#are-the-instruments-sound) where the answer is known.
#
# ```{include} ../results/positive/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import introduced, listed, plain, relative
from harp_tools.study.experiments.claims import REWIRED, SHUFFLED, Evidence, lowers
from harp_tools.study.experiments.verdicts import LEGEND, survives
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
classes: str = "cifar100"  # A set with one label for each row, and a hierarchy.csv.
strengths: list[float] = [0.125, 0.25, 0.5]  # The planted signal's length, as a share of a row's.
long: bool = False  # Train on the planted signal, in place of showing its stored figures.

# %% tags=["hide-input"]
import numpy as np

from harp_core._blocks import standardisation
from harp_tools.study import Study, arm
from harp_tools.study.experiments import planted
from harp_tools.study.experiments.derived import derived, on_classes
from harp_tools.study.experiments.planted import Trick, World

study = Study("positive", globals())
photos = on_classes(study, classes)
unaligned, harp, shuffled = arm("plain"), arm("harp"), arm("harp", control="shuffled")
aligned = [harp, shuffled, arm("harp", control="rewired")]
photos.score("classes", [unaligned, *aligned])
photos.compare("classes", aligned, against=unaligned)
photos.compare("gain", harp, against=shuffled)


def with_signal(study, strength):
    """The study on a copy of its data, with directions `strength` times as long as a centred row."""
    source, labels = study.data, study.data.labels(study.ontology).matrix
    width = source.features.shape[1]
    length = standardisation(source.features, source.select("train"), centre=True)[1] * width**0.5
    drawn = np.random.default_rng(0).normal(size=(labels.shape[1], width))
    signals = strength * (drawn / np.linalg.norm(drawn, axis=1, keepdims=True) * length)

    def features(rows):
        return source.features[rows] + labels[rows] @ signals

    folder = derived(source, f"{source.title}, SEMI-SYNTHETIC", features, [strength, study.names])
    return study.variant(data=folder, external=())


if not study.recall("signal", "gain"):
    for strength in (0, *strengths):
        corpus, item = with_signal(study, strength) if strength else study, f"{strength:g}"
        unaligned = arm("plain", item=item)
        harp, shuffled = (arm("harp", control=c, item=item) for c in ("", "shuffled"))
        corpus.score("signal", [unaligned, harp, shuffled])
        corpus.compare("signal", [harp, shuffled], against=unaligned)
        corpus.compare("gain", harp, against=shuffled)

# %% tags=["hide-input", "nbval-ignore-output"]
gains = study.records("gain", metric="cfs_change").set_index("item")
explained = study.records(["signal", "classes"], metric="target_explained", method="HARP")
gains["explained"] = explained.set_index("item")["value"]
signal = gains.drop("")
figure, axes = plots.canvas(height=3.6)
for part, label, drawn in (
    (signal, f"{study.data.title}; SEMI-SYNTHETIC above strength 0", plots.style("HARP")),
    (gains.loc[[""]], photos.data.title, {"color": plots.PALETTE[1], "marker": "s"}),
):
    spans = [part["high"] - part["value"], part["value"] - part["low"]]
    axes.errorbar(part["explained"], -part["value"], spans, label=label, capsize=3, **drawn)
for item, row in signal.iterrows():
    foot = row["explained"], -row["high"]
    text = axes.annotate(item, foot, (0, -6), ha="center", va="top", textcoords="offset points")
    text.set_bbox({"color": "white", "pad": 1})
axes.axhline(0, color=plots.GREY, linestyle=":")
axes.axvline(0, color=plots.GREY, linestyle=":")
axes.set_xlabel("Target explained: labels predicted")
axes.set_ylabel("Fewer atoms than\nwith shuffled labels")
axes.yaxis.set_major_formatter("{x:.0%}")
axes.margins(0.15)
plots.shared_legend(figure, columns=1)
study.figure(
    figure,
    "What true labels gain over shuffled ones, with 95% intervals over patients (or photographs) and seeds. The "
    "numbers are the strengths of a SEMI-SYNTHETIC signal that we add to the X-rays' features.",
    "Line plot of the gain of real over shuffled targets against target explained.",
)
study.table(
    "classes",
    ["cfs", "cfs_null", "cfs_change", "target_explained"],
    "HARP on photographs. The change is against the plain dictionary. The last row deals the "
    "classes to the hierarchy's nodes at random.",
    more=CFS,
    note=f"{photos.data.title}, {photos.data.encoder}, τ = {photos.preset.min_support}.",
    sampled="images",
)

# %% [markdown]
# ## Could HARP have worked here?
#
# HARP can only gather a concept if the image's features say something about its report. Where they
# do not, real targets gain little over random ones.
# **Target explained** tells the two cases apart. HARP's *head* is the layer that predicts a row's
# target from its code, and we compare its loss on held-out rows with that of
# the best constant, the Karcher mean $\bar\mu$ of the training targets:
#
# $$1 - \frac{\sum_i d_c(q_i, \mu_i)^2}{\sum_i d_c(\bar\mu, \mu_i)^2}.$$
#
# At 1 the head is exact. At 0 or below, it has learnt nothing that carries over. A head that trained
# on shuffled or constant targets is scored on the real ones. The measure is ours.
#
# ```{literalinclude} ../../harp_core/metrics.py
# :pyobject: target_errors
# ```
#
# Our hypothesis, from pilots: HARP has an effect of its own where target explained is high, and only
# a side effect where it is not. If real and shuffled targets look alike here too, it is wrong.
#
# ### Photographs under their own hierarchy
#
# The table above has real features, of real images. Each row's target is its class's place in the
# embedded hierarchy. Nothing else changes, except that τ falls to the size of a class. [A later
# chapter](number.ipynb) makes the pull stronger and the training longer.

# %% tags=["remove-input", "nbval-ignore-output"]
e = Evidence(study, "classes", photos.data.title)
(direction, labels), (_, hierarchy) = (lowers(e, "HARP", "Plain", [c]) for c in (SHUFFLED, REWIRED))
study.say(f"""
    By [the verdicts' rules](claims.ipynb), with the plain dictionary as the baseline, the direction
    **{direction}**. The labels as its cause: **{labels}**. The hierarchy as its cause:
    **{hierarchy}**. {LEGEND if any(a.fragile for a in (direction, labels, hierarchy)) else ""}
""")

# %% tags=["remove-input"]
study.check("classes")

# %% [markdown]
# ### Radiographs with a planted signal
#
# **This section is SEMI-SYNTHETIC.** Each concept gets one random direction, which is added to the
# features of the rows that have it. The rows, reports and ontology stay real. At strength 0 the
# features are untouched.

# %% tags=["hide-input", "nbval-ignore-output"]
note = f"SEMI-SYNTHETIC above strength 0: {study.data.title} with a planted signal."
study.table(
    "signal",
    ["cfs", "cfs_null", "cfs_change", "target_explained"],
    "SEMI-SYNTHETIC. HARP as the features come to predict the reports. The change is against the "
    "plain dictionary at the same strength.",
    more=CFS,
    rows={"item": "Strength", "method": "Method"},
    note=note,
)
learnt, clear = gains["explained"] > 0, gains["high"] < 0
study.say(f"""
    The hypothesis predicts that real targets clearly beat shuffled ones where target explained is above 0,
    and only there. Counting {plain(photos.data.title)}, they do so in **{(clear & learnt).sum()} of {learnt.sum()}** such cases, and in
    {(clear & ~learnt).sum()} of {(~learnt).sum()} where it is 0 or below. At best, CFS with real targets is
    {relative(1 + gains["value"].min(), 1)} that with shuffled ones, and along the planted strengths the gain
    {"grows" if signal["value"].is_monotonic_decreasing else "does not grow steadily"} with target
    explained. That measure is only a hint: [a stronger pull](number.ipynb#harps-best-case) can differ.
""")

# %% [markdown]
# ### What follows, if you hold MIMIC-CXR
#
# [`harp train`](../training.md) prints target explained for your dictionary. The first figure **does not
# predict** what real targets will then gain. Its planted signal is linear, equally strong for every concept,
# and unrelated to the ontology. Real findings are none of these, so run the shuffled control too.

# %% tags=["remove-input"]
study.check("signal", "gain")

# %% [markdown]
# ## Are the instruments sound?
#
# On real images nobody knows how fragmented a concept truly is, so a small difference between
# methods could be the fault of our pipeline, and a large one the fault of the score. **Everything from
# here on is SYNTHETIC**: it tests the instruments, and says nothing about radiographs.
#
# In a planted world, each concept is carried by $F$ known atoms. A patient has one concept and two
# rows, which share one of its atoms. Each row adds two of $B$ background atoms, which together
# weigh as much, and noise. Half of a concept's mass thus lies on $F$ atoms and half on $B$, and with
# many patients its true score is
#
# $$\mathrm{CFS} = 2\sqrt{FB}.$$
#
# The book's plain dictionary is trained on half of the patients and scored on the rest, by the same
# code as in the other chapters. It sees neither the labels nor the planted atoms.

# %%
worlds = [World(1), World(2), World(4), World(8)]  # by F
planted.fragmentation(study, "planted", worlds)  # trains on each, and scores

# %% tags=["hide-input", "nbval-ignore-output"]
note = "SYNTHETIC: features made from a known dictionary."
study.table(
    "planted",
    ["cfs_true", "cfs", "cfs_null", "recovered"],
    "SYNTHETIC. Held-out CFS of the learnt codes, beside that of the planted codes.",
    more=CFS[:4],
    rows={"item": "F"},
    note=f"{note} An atom is recovered when a live one has a cosine of {planted.MATCH} or more "
    "with it.",
)

figure, axes = plots.canvas(height=2.9)
records = study.records("planted")
for metric, label, colour, marker, line in (
    ("cfs_null", "Random sets", plots.GREY, "X", ":"),
    ("cfs", "Measured", plots.PALETTE[0], "o", "-"),
    ("cfs_true", "True", plots.INK, "s", "--"),
):
    drawn = {"label": label, "color": colour, "marker": marker, "linestyle": line}
    plots.lines(axes, records[records["metric"] == metric], "", **drawn)
axes.set_xscale("log", base=2)
axes.set_xticks(records["item"].unique().astype(float), records["item"].unique())
axes.set(xlabel="Planted atoms for each concept, F (SYNTHETIC)", ylabel="CFS", ylim=(0, None))
axes.legend()
study.figure(
    figure,
    "SYNTHETIC. A faithful pipeline follows the dashed line. One that missed the concepts would "
    "follow the dotted line.",
    "Line plot of true, measured and random-set CFS against the number of planted atoms for each "
    "concept, on synthetic data.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
measured = study.records("planted").pivot(index="item", columns="metric", values="value")
study.say(f"""
    In every world the measured CFS is within {(measured["cfs"] / measured["cfs_true"] - 1).abs().max():.1%}
    of the truth, and at least {measured["recovered"].min():.0%} of the planted atoms are recovered, as means over seeds.
""")

# %% tags=["remove-input"]
study.check("planted")

# %% [markdown]
# ### Does the test fire when it should, and only then?
#
# The [verdicts](claims.ipynb) use the paper's test: a lower CFS, with a Holm-corrected Wilcoxon
# p below 0.05, at every seed. That must happen when $F$ is halved. It must not happen between two
# draws of one world, which have the same atoms and different patients.

# %%
halved = [(World(1), World(2)), (World(2), World(4)), (World(4), World(8))]
same = (World(4, draw=1), World(4))
planted.compare(study, "planted-tests", [*halved, same])

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "planted-tests",
    ["cfs_change", "cfs_p", "seeds_met", "verdict"],
    "SYNTHETIC. The paper's test where the answer is known. The largest p over the seeds is shown.",
    rows={"method": "World", "item": "Against"},
    note=note,
)

# %% tags=["remove-input", "nbval-ignore-output"]
verdicts = study.records("planted-tests", metric="verdict").set_index("method")["text"]
fired = sum(verdicts[world.label] == "fires" for world, _ in halved)
study.say(f"""
    The test fires for **{fired} of the {len(halved)}** halvings of F. Between two draws of one
    world, its verdict is: **{verdicts[same[0].label]}**. Concepts share one dictionary, so they rise and
    fall together, and the test can fire by chance at one seed. That is why the verdicts ask for every seed.
""")

# %% tags=["remove-input"]
study.check("planted-tests")

# %% [markdown]
# ### What can fool CFS?
#
# Now nothing is trained. Each row activates atoms chosen at random, whatever its concept, so the
# codes hold **no concept information at all**. Each line below makes one change to them. These lines
# show what the score permits, not what any trained dictionary did.

# %%
tricks = {
    "Random codes": Trick(),
    **{
        f"4 always-on atoms, {s}× the mean": Trick(always_on=4, strength=s) for s in (1, 5, 20, 100)
    },
    "One atom rescaled 1,000×": Trick(rescale=1000),
    "Three quarters of the atoms dead": Trick(live=0.25),
    "10 rows a concept": Trick(rows=10),
}
planted.fool(study, "fooled", tricks)

# %% tags=["hide-input"]
study.table(
    "fooled",
    ["cfs", "cfs_change", "cfs_null", "cfs_unit", "live"],
    "SYNTHETIC. Changes that move CFS without any concept being learnt.",
    rows={"method": "Codes"},
    note=f"SYNTHETIC: random codes with {planted.ACTIVE} of {planted.ATOMS:,} atoms active, and "
    f"{Trick().rows:,} rows a concept unless stated. The change is from the first line.",
)

# %% tags=["remove-input"]
fooled = study.records("fooled").pivot(index="method", columns="metric", values="value")
lowered = (fooled["cfs_change"] <= -planted.MARGIN).sum()
undone = fooled.index[fooled["cfs_unit"] > 2 * fooled["cfs"]]
study.say(f"""
    Of the {len(fooled) - 1} changes, {lowered} lower CFS by {planted.MARGIN:.0%} or more, and the
    strongest by {-fooled["cfs_change"].min():.1%}. Yet CFS never strays more than
    {fooled["cfs_excess"].abs().max():.1%} from that of random sets. Scoring with unit-norm atoms
    exposes {len(undone)} of the changes: {listed(name.lower() for name in undone)}.
""")

# %% tags=["remove-input", "nbval-ignore-output"]
excess = measured["cfs"] / measured["cfs_null"]
study.say(f"""
    The planted concepts, which are real, lie between {relative(excess.max(), 1)} and
    {relative(excess.min(), 1)} their random sets. A low CFS is evidence about concepts only as far
    as it is below its null, which is why this book shows the two together.
""")

# %% [markdown]
# ### The settings
#
# The problem is small and easy by design: the dictionary's $k$ is the true one, and its length and
# learning rate were chosen so that it finds the planted atoms. Success here shows that the pipeline
# can see a difference, not that real features are as easy. Only the seeds and the number of random
# sets follow the preset.

# %% tags=["hide-input"]
world, s = worlds[0], planted.SETTINGS
settings = {
    "Concepts": world.concepts,
    "Background atoms B": world.background,
    "Feature dimension m": world.width,
    "Noise σ in each dimension": world.noise,
    "Patients in each half": world.patients,
    "Atoms d": s.atoms,
    "Sparsity k": s.k,
    "Epochs": s.epochs,
    "Batch size": s.batch_size,
    "AdamW learning rate": s.lr,
    "Dictionary seeds": study.preset.seeds,
}
for name, value in settings.items():
    study.record("planted-settings", "setting", value, item=name, dataset=planted.PLANTED)
study.table(
    "planted-settings",
    ["setting"],
    "SYNTHETIC. The planted worlds and their dictionary.",
    rows={"item": "Setting"},
    note=note,
)

# %% tags=["remove-cell"]
first, last = (measured.loc[str(one.fragments)] for one in (worlds[0], worlds[-1]))
seen = clear[""] and fired == len(halved)
drop, scrambled = (e.drop(method, "Plain").mean() for method in ("HARP", REWIRED))
idle = drop > 0 and survives(drop, scrambled)
study.summarise(f"""\
**{"Yes" if seen else "Not in every test"}.** On {introduced(photos.data.title)}, at an alignment weight of
{study.preset.lambda_s:g}, HARP's count of atoms per class (CFS) is **{e.told(than="Plain")}** a plain dictionary's,
and with shuffled labels {e.told(SHUFFLED, "Plain")} it. With the classes' family tree scrambled it is
{e.told(REWIRED, "Plain")}{", so the tree adds little" if idle else ""}. On SYNTHETIC features, where we
know that the count falls from {last["cfs_true"]:.0f} to {first["cfs_true"]:.0f}, we measure {last["cfs"]:.0f} and {first["cfs"]:.0f}.
The count can also be fooled: tricks that we built lower it by up to {-fooled["cfs_change"].min():.0%} on codes that hold no information.
""")
study.save()
