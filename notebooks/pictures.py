# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What do the methods look like?
#
# A dictionary rewrites an image as a few reusable parts, its *atoms*. **HARP** pulls images with like
# reports together, so that each finding should use fewer atoms. **HCEP** makes each atom one step down a
# class hierarchy, and explains a photograph by a path of them.
#
# Each caption says whether its picture is constructed, or measured on the bundled data. Every radiograph
# is computed from an average over thousands, and shows no patient.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.audit.portraits import stored
from harp_tools.study.display import diagrams, mass, portraits

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
k: Optional[int] = None  # Atoms kept for each row.
seed: Optional[int] = None  # Seed of the initial weights and the batch order.

# %% tags=["hide-input"]
import numpy as np

from harp_core import pursuit
from harp_tools.explain.labelled import Labelled
from harp_tools.study import Study, arm
from harp_tools.study.experiments.anchored import five, supported

study = Study("pictures", globals())
enough = max(study.preset.atoms, 64)  # anchoring needs an atom for each concept
openi = study.variant(data="openi", ontology="chest", min_support=50, seeds=1, atoms=enough)

# %% [markdown]
# ## A fragmented and a concentrated concept
#
# Take ten images that show one finding, and give each three of twenty atoms. If every image picks its
# own, a reviewer must inspect nearly all twenty. If they pick from the same few, those few *are* the
# finding. CFS counts the atoms in effective use.

# %% tags=["hide-input"]
rng = np.random.default_rng(0)
codes = {"Fragmented": np.zeros((10, 20)), "Concentrated": np.zeros((10, 20))}
for z, pool in zip(codes.values(), (range(20), [3, 4, 11, 16]), strict=True):
    for row in z:
        row[rng.choice(pool, 3, replace=False)] = rng.uniform(0.5, 1.5, 3)

drawn = stored(openi.data)
study.figure(
    diagrams.fragments(drawn.mean_image, codes),
    "Constructed codes, with a dot where an image uses an atom. The radiograph is a computed average.",
    "Two grids of images by atoms. In one the dots are scattered; in the other they fall in four columns.",
    name="concept",
)

# %% [markdown]
# ## HARP's pipeline
#
# The top row is an ordinary sparse dictionary. HARP adds the bottom row, which is used only in training.

# %%
run = openi.run("harp")
x, z = run.features[0], run.codes[[0]].toarray()[0]
rebuilt = z @ run.dictionary.decoder.numpy() + run.dictionary.decoder_bias.numpy()

# %% tags=["hide-input"]
study.figure(
    diagrams.pipeline(drawn.mean_image, x, z, rebuilt),
    "The code, and the first 16 features with their reconstruction, are one test row's. The radiograph, "
    "the report and the points in the ball are constructed.",
    "A diagram: an image becomes features, then a sparse code, then rebuilt features. A head puts the "
    "code in a disc, where it is pulled to the mean of the report's concepts.",
    name="pipeline",
)

# %% [markdown]
# ## The ontology in the ball
#
# Ideally, general concepts lie near the centre, and specific ones near the rim, where there is room. A
# study's target is the Karcher mean of its report's concepts. The less they have in common, the nearer
# to the centre it falls.

# %% tags=["hide-input"]
pair = [openi.ontology.find(name) for name in ("cardiomegaly", "pleural effusion")]
row = np.flatnonzero((run.labels.sum(axis=1) == 3) & (run.labels[:, pair].sum(axis=1) == 2))[0]
study.figure(
    diagrams.ball(openi.ontology, run.labels[[row]].indices.tolist()),
    "The chest ontology, with the concepts of one OpenI study. For this picture the concepts are placed by "
    f"depth and branch; training uses a learnt embedding of {study.preset.dimensions} dimensions.",
    "A tree that fans out to the rim of a disc, with three concepts joined to their mean.",
    name="ball",
)

# %% [markdown]
# ## Real findings, over real atoms
#
# Now the first picture again, measured on the test rows. Random sets of as many patients also put more on
# some atoms than on others, so they stand beside each finding as its null.

# %%
common = five(openi)
findings = list(dict.fromkeys([*common, *supported(openi)]))
methods = ["plain", "atom-euclidean", "harp", "anchored"]
arms = [*map(arm, methods), arm("harp", control="shuffled"), arm("anchored", control="shuffled")]
runs = {one.label: openi.run(one) for one in arms}
openi.score("pictures", arms, "cfs")

# %% tags=["hide-input", "nbval-ignore-output"]
names, views = [openi.names[v] for v in findings], openi.data.views[run.rows]
spreads = {n: mass.spread(r, findings, views, study.preset.null_draws) for n, r in runs.items()}
study.figure(
    mass.static({name: spreads[name] for name in ("Plain", "HARP", "Anchored (ours)")}),
    f"The heaviest atoms for {names[0]}, at the first seed. Each panel has its own scale.",
    "Three bar charts of a finding's largest shares of activation, beside those of random sets.",
    name="mass",
)
mass.explorer(spreads, names, replaces="mass")

# %% [markdown]
# A dictionary has gathered a finding only where the blue bars stand well above the grey ones. Tall bars of
# both colours mean that a few atoms are heavy on every image.
#
# ## Portraits of atoms
#
# An atom is a direction among the features, and a linear map from features to pixels can draw it. The
# first two below are the heaviest that HARP uses for a finding. The others are the atoms that
# [our anchored dictionary](anchored.ipynb) reserves for two findings.

# %%
with_finding = run.labels[:, common[:1]].nonzero()[0]
heaviest = np.argsort(-run.codes[with_finding].sum(axis=0))[:2]

# %% tags=["hide-input", "nbval-ignore-output"]
reserved = openi.lab.source.findings.names
shown = {f"HARP's atom {j}": (run, j) for j in heaviest}
shown |= {f"Anchored: {n}": (runs["Anchored (ours)"], reserved.index(n)) for n in names[:2]}
study.figure(
    portraits.gallery(drawn, shown),
    f"Atoms for {names[0]} and {names[1]}. {portraits.CAPTION}",
    "Four blurred average radiographs, each beside a map of what one atom changes.",
    name="portraits",
)

# %% [markdown]
# ## HCEP's path
#
# HCEP's search, a *pursuit*, adds one step at a time, so as to leave the least of an image's features
# unexplained. Here is the path of Imagenette's first test photograph at the tree's full depth.

# %%
task = Labelled.load("imagenette-siglip")
tree = task.fit(task.rows("train"))
photos, leaves = task.held_out(tree)
first = (tree.paths[leaves] >= 0).sum(axis=1).argmax()
photo = photos[[first]]
code = pursuit.beam(photo, tree)
steps = np.linalg.qr(tree.atoms[code.atoms[code.atoms >= 0]].T).Q  # orthogonal, in the path's order
left = 1 - np.cumsum([0, *(photo[0] @ steps) ** 2])  # of ‖x‖², which is 1

# %% tags=["hide-input"]
study.figure(
    diagrams.descent(tree, task.hierarchy.names, leaves[first], code, left),
    "Measured: the path that HCEP chose, with each atom's weight, and the share of the squared "
    "features that is left after each step. Ticks mark the true path.",
    "A tree of ten classes with one path marked, and bars that shorten at each step of the path.",
    name="path",
)

# %% [markdown]
# ## What follows
#
# Two things in these pictures return in every chapter. A concept's spread means something only beside its
# null, which is why [Table 1](fragmentation.ipynb) has both. And a path never explains all of an image,
# so it is judged by [whether its nodes are right](recovery.ipynb), and not by its residual.

# %% tags=["remove-input"]
study.check("pictures")
study.save()
