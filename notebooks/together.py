# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can pursuit explain a chest X-ray?
#
# HARP learns its atoms, and hopes that they gather by concept. HCEP builds one atom for each concept,
# so every atom has a name from the start. Here both meet the same radiographs and the same concepts.
#
# Each concept that is supported in training embeds at the mean of its rows, under the chest
# ontology, with the mean of all rows at the root. A study can have several findings, so the exact
# solver finds a path, then another in what is left, and so on. CFS and the best atom use the
# positive coefficients.
#
# ```{literalinclude} ../../harp_tools/study/experiments/together.py
# :pyobject: several_paths
# ```
#
# If building atoms did as well as learning them, an audit would need no training at all.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
ontology: Optional[str] = None  # An OBO file, or `chest` for the bundled ontology.
min_support: Optional[int] = None  # τ, the rows that a concept needs to be scored.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %%
from harp_tools.study import Study, arm
from harp_tools.study.experiments.together import chest_pursuit

study = Study("together", globals())

# %%
arms = [arm("plain"), arm("harp")]
study.train(arms)
study.score("together", arms, "cfs", "best_atom", "auroc")
chest_pursuit(study, "together", counts=(1, 2, 4))

# %% [markdown]
# **How to read it.** Read across a line, since no column is fair alone. Pursuit has far fewer atoms,
# which lowers its CFS and its null alike. The best atom's AUROC says how much one atom tells, and the
# unexplained variance what that costs.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "together",
    [*CFS, "best_atom", "auroc"],
    "Pursuit beside the dictionaries. Each supported concept's best atom is chosen on the training "
    "rows. Macro-AUROC is that of the probes on the whole code.",
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.canvas(2, height=2.6, sharey=True)
for axes, metric in zip(panels, ("best_atom", "fvu"), strict=True):
    plots.dots(axes, study.records("together", metric=metric))
study.figure(
    figure,
    "How much one atom tells, and how much of the image is left out.",
    "Two dot plots: best-atom AUROC and unexplained variance, for each method.",
)


# %% tags=["remove-input", "nbval-ignore-output"]
def both(metric):
    return [study.text("together", metric, method=m) for m in ("Pursuit, 4 paths", "HARP")]


study.say(f"""
    With four paths, a concept's best atom has an AUROC of {both("best_atom")[0]}, against
    {both("best_atom")[1]} for HARP. Pursuit's CFS is {both("cfs")[0]} against {both("cfs")[1]}, but
    it has only {both("live")[0]} live atoms, and random sets score {both("cfs_null")[0]}. It leaves
    {both("fvu")[0]} of the variance unexplained, against {both("fvu")[1]}.
""")

# %% [markdown]
# Pursuit's atoms are made from the labels, and it explains only the directions in which the concepts'
# means differ. It is a readout of the features, not a decomposition of them.

# %% tags=["remove-input"]
study.check("together")
study.save()

# %% [markdown]
# ## What follows
#
# Named atoms are easy to inspect, and learnt atoms rebuild the image. [Our anchored
# dictionary](anchored.ipynb) tries for both, by reserving a few atoms of an ordinary dictionary.
