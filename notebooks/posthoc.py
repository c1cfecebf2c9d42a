# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is labelling atoms afterwards enough?
#
# If the atoms of a plain dictionary can be named after training, there is less reason to shape them
# during it. The paper's Table 6 compares HARP with four ways of doing so, and with a supervised dictionary.
#
# ```{include} ../results/posthoc/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import gap, introduced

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
retrieved: Optional[int] = None  # K of DW@K.

# %% tags=["hide-input"]
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study
from harp_tools.study.experiments.posthoc import METRICS, candidates, read_concepts

study = Study("posthoc", globals())
afterwards = {
    "Nearest neighbour": "nearest_neighbour",
    "Linear projection": "linear_projection",
    "Spectral matching": "spectral_matching",
    "Graph matching": "graph_matching",
}
FREQUENT = "Most frequent concepts"
arms = {  # each row's dictionary, and the way that it is read
    "Plain": ("plain", "readout"),
    **{name: ("plain", way) for name, way in afterwards.items()},
    "AlignSAE-style": ("supervised", "reserved"),
    "HARP": ("harp", "head"),
    FREQUENT: ("plain", "frequent"),
}
study.train(["plain", "supervised", "harp"])
read_concepts(study, "table-6", arms)
read_concepts(study, "above-chance", arms, above_chance=True)

# %% tags=["hide-input", "nbval-ignore-output"]
dw = study.records("table-6", metric="post_dw").set_index("method")["value"]
figure, (left, right) = plots.canvas(2, sharey=True)
scores, gains = (study.records(table, metric="post_dw") for table in ("table-6", "above-chance"))
plots.dots(left, scores, mark=dw[FREQUENT], xlabel="Score of the list (DW)")
plots.dots(right, gains, mark=0, xlabel="The part owed to the image")
study.figure(
    figure,
    "How well each method lists an image's findings; higher is better. A list can score well by "
    "naming common findings, so the right panel subtracts what it earns on other patients. Bars are "
    "95% intervals over patients and seeds, and the dotted lines mark the commonest findings.",
    "Two dot plots with a line for each method: its DW, and its gain over shuffled lists.",
)
concepts = candidates(study.lab)
count = len(concepts)
study.record("geometry", "concepts", count, method="Candidates")
study.table(
    "table-6",
    METRICS,
    f"Table 6, in our reading. Each method lists {min(study.preset.retrieved, count):.0f} of "
    f"{count:,.0f} candidates. The last row ignores the image.",
)

# %% tags=["remove-input"]
study.check("table-6")

# %% [markdown]
# ## One protocol
#
# The paper defines neither these controls nor its three scores, so [the verdict](claims.ipynb) on its
# claim is *untestable*. We fixed our definitions before scoring a test row.
#
# Every method lists $K$ concepts for each test row. All choose from the same *candidates*, the
# concepts with at least $\tau$ training rows. Rows with no concept are left out.
#
# | Score | For one row |
# |---|---|
# | DW | Equation 13: the mean over true concepts of $e^{-d}$, where $d$ is the Poincaré distance to the nearest listed concept |
# | SH, hierarchy precision | The share of listed concepts that are true, or an ancestor or descendant of a true one. A root earns nothing as an ancestor |
# | SR, semantic recall | The share of true concepts that are listed, or one edge from a listed one |
#
# Two methods place the whole code in the ball and list the nearest candidates: **Plain** by the
# ridge readout of [Table 1](fragmentation.ipynb), and **HARP** by its *head*, the layer that it trains to do so.
# The others give atoms names. A concept then scores the summed activation of its atoms, and ties, as among concepts whose
# atoms are silent, go to the more frequent in training, which helps these methods.
#
# | Method | How an atom gets its name |
# |---|---|
# | Nearest neighbour | The concept whose centred mean reconstruction is closest to the atom, by cosine |
# | Linear projection | The concept towards which the atom moves the ridge readout, by cosine |
# | Spectral matching | One to one among the 256 most active atoms, by the leading eigenvector of pairwise agreement {cite:p}`leordeanu2005` |
# | Graph matching | One to one among the 384 most active atoms, by quadratic assignment |
# | AlignSAE-style | One atom is reserved for each candidate, and trained to predict it, after {cite:t}`yang2025` |
#
# The first four name the same plain dictionary from its training rows. Both matchings reward an
# atom's correlation with its concept, and reward giving atoms that fire together to concepts that
# share ancestors. Validation DW sets the balance.
#
# ## The dictionary, or the way it is read?
#
# Table 6 changes both at once. Here HARP's dictionary is read in each of the plain dictionary's
# ways, and by its head with every concept of the ontology as a candidate.

# %%
readers = {
    "HARP, head, whole ontology": ("harp", "unrestricted_head"),
    "HARP, ridge readout": ("harp", "readout"),
    **{f"HARP, {name.lower()}": ("harp", way) for name, way in afterwards.items()},
}
read_concepts(study, "readers", readers)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table("readers", METRICS, "HARP's dictionary, read in other ways.")

# %% tags=["remove-input", "nbval-ignore-output"]
runs, test, radius = study.runs("harp"), ScoredRows.of(study.lab), study.preset.curvature**-0.5
norms = [test.mean(run.trained.points(run.codes).norm(dim=1).numpy() / radius) for run in runs]
study.record("geometry", "norm", norms, runs=runs, method="HARP", **test.where)
norm = study.lab.source.prototypes[concepts].norm(dim=1).mean().item()
study.record("geometry", "norm", norm / radius, method="Candidates")

read = study.records("readers", metric="post_dw").set_index("method")["value"]
study.say(f"""
    A head is trained towards the mean of a row's concepts. When the image leaves them uncertain,
    the best guess averages over branches and falls towards the origin, whose nearest concepts are
    general ones that reports seldom name. HARP's test points lie on average at
    {study.text("geometry", "norm", method="HARP")} of the ball's radius, and the candidates at
    {study.text("geometry", "norm", method="Candidates")}. With the whole ontology to choose from,
    the head's DW is {read["HARP, head, whole ontology"]:.3f}, against {dw["HARP"]:.3f} among the
    candidates.
""")

# %% tags=["remove-input"]
study.check("above-chance", "readers", "geometry")

# %% tags=["remove-cell"]
best = dw[list(afterwards)].idxmax()
alike = read[f"HARP, {best.lower()}"]
readout = abs(alike - dw[best]) < abs(dw["HARP"] - dw[best]) / 2
lead = f"**{'Yes' if dw[best] >= dw['HARP'] else 'No'}, by our own score.**"
if max(dw[best], dw["HARP"]) <= dw[FREQUENT]:
    lead = (
        "**We cannot tell**: by our own score, neither HARP nor any way of naming atoms afterwards "
        "beats always listing the commonest findings."
    )
study.summarise(f"""\
{lead} The paper does not define its scores, so this does not test its claim.
On {introduced(study.data.title)}, at an alignment weight of {study.preset.lambda_s:g}, HARP lists an
image's findings with a score of {dw["HARP"]:.3f} out of 1, and the best of four ways to name a plain
dictionary's atoms with **{dw[best]:.3f}**. Named in that same way, HARP's atoms score {gap(alike, dw[best])} the
plain ones{", so the gap comes from the naming, whose ties favour common findings" if readout else ""}.
Always listing the commonest findings scores {dw[FREQUENT]:.3f}, and the image itself adds at most
{gains["value"].max():.3f} to any method's score.
""")
study.save()
