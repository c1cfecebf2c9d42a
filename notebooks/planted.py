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
# On real images nobody knows how fragmented a concept truly is, so a small difference between
# methods could be the fault of our pipeline, and a large one the fault of the score. **Everything on
# this page is SYNTHETIC**: it tests the instruments, and says nothing about radiographs.
# [The positive controls](positive.ipynb) test HARP itself.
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

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import listed, relative

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
seed: Optional[int] = None  # Seed of the initial weights and the batch order.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
null_draws: Optional[int] = None  # Random sets drawn for each concept's null.

# %%
from harp_tools.study import Study
from harp_tools.study.experiments import planted
from harp_tools.study.experiments.planted import Trick, World

study = Study("planted", globals())

# %%
worlds = [World(1), World(2), World(4), World(8)]  # by F
planted.fragmentation(study, "planted", worlds)  # trains on each, and scores

# %% [markdown]
# **How to read it.** The measured CFS should follow the true one as $F$ grows.

# %% tags=["hide-input", "nbval-ignore-output"]
note = "SYNTHETIC: features made from a known dictionary."
study.table(
    "planted",
    ["cfs_true", "cfs", "cfs_null", "live", "fvu", "recovered"],
    "SYNTHETIC. Held-out CFS of the learnt codes, beside that of the planted codes.",
    rows={"item": "F"},
    note=f"{note} An atom is recovered when a live one has a cosine of {planted.MATCH} or more "
    "with it.",
)

# %% tags=["hide-input", "nbval-ignore-output"]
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
found = study.records("planted").pivot(index="item", columns="metric", values="value")
compact, spread = worlds[0], worlds[-1]
first, last = found.loc[str(compact.fragments)], found.loc[str(spread.fragments)]
study.say(
    f"""
    On SYNTHETIC features, gathering each concept from {spread.fragments} planted atoms into
    {compact.fragments} lowers the true CFS by {1 - first["cfs_true"] / last["cfs_true"]:.0%}. Our
    pipeline finds it **{relative(first["cfs"], last["cfs"])}** its former value. In every world its CFS is
    within {(found["cfs"] / found["cfs_true"] - 1).abs().max():.1%} of the truth, and it recovers
    at least {found["recovered"].min():.0%} of the planted atoms, as means over seeds.
    """,
    summary=True,
)

# %% tags=["remove-input"]
study.check("planted")

# %% [markdown]
# ## Does the test fire when it should, and only then?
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
# ## What can fool CFS?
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
    more than doubles it for: {listed(name.lower() for name in undone)}.
""")

# %% tags=["remove-input", "nbval-ignore-output"]
excess = found["cfs"] / found["cfs_null"]
study.say(f"""
    The planted concepts, which are real, lie between {relative(excess.max(), 1)} and
    {relative(excess.min(), 1)} their random sets. A low CFS is evidence about concepts only as far
    as it is below its null, which is why this book shows the two together.
""")

# %% [markdown]
# ## The settings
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
study.save()

# %% [markdown]
# ## What follows
#
# The pipeline can be trusted as far as it recovers these known answers. The score needs its guards:
# live atoms, always-on atoms and a null stand beside every CFS in this book because of this page.
