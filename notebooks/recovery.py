# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does pursuit recover the path?
#
# Orthogonal matching pursuit (**OMP**) repeatedly takes the atom most correlated with what is still
# unexplained, wherever it lies in the tree. The poster's **HB-OMP** takes only children of the last
# node, and keeps the $B$ best partial paths.
#
# **The exact solver is our addition.** A node has only one path, so its atom, orthogonalised against
# its ancestors' atoms, is a fixed unit vector $q$. The least-squares residual of a path is then
#
# $$\|x\|^2 - \sum_{j \in \text{path}} (q_j^\top x)^2,$$
#
# and one matrix product scores every path. A square also rewards a step *away* from a child, so by
# default we count only positive steps, $\max(q_j^\top x, 0)^2$.
#
# ## On a synthetic hierarchy
#
# This tree is **synthetic**, and built to meet both conditions: three children to a node, seven
# levels, 50 dimensions. Siblings form a regular simplex orthogonal to their parent, and steps shrink
# so that subtrees stay apart. **Support precision** is the share of the chosen atoms that lie on the
# true path.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.chapter import Study
from harp_tools.study.display import plots
from harp_tools.study.display.prose import listed
from harp_tools.study.experiments import recovery, tradeoff
from harp_tools.study.experiments.tradeoff import BEAM

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"
photographs: Optional[str] = None

# %% tags=["remove-cell"]
study = Study("recovery", globals())

# %% tags=["hide-input", "nbval-ignore-output"]
tree, noises, widths = recovery.ideal_tree(), (0, 0.01, 0.03, 0.1, 0.3, 1), (1, 4, 16)
recovery.recovery(study, "recovery", tree, noises, widths)
study.table(
    "recovery",
    ["precision"],
    "Synthetic. Recovery as noise is added to leaves; the first step has a length of 1.",
    rows={"item": "Norm of the noise"},
    across="method",
    note="Synthetic data.",
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas()
records = study.records("recovery")
for method, dashes in zip(records["method"].unique(), ("-", ":", "--", "-", "-"), strict=True):
    plots.lines(axes, records[records["method"] == method], "Norm of the noise", linestyle=dashes)
plots.log_axis(axes, noises)
axes.legend()
study.figure(
    figure,
    "Synthetic. Support precision against noise.",
    "Line plot of support precision against noise, for each solver.",
)

# %% [markdown]
# ## The proposition
#
# The poster proposes that HB-OMP, when it extends a correct prefix, is less likely than OMP to add a
# wrong atom. We hand both solvers every correct prefix of every test image's path, and count how
# often the next atom is off the path. OMP is given credit for any true atom, however deep.

# %% tags=["hide-input", "nbval-ignore-output"]
recovery.proposition(study, "proposition", tree, (0, 0.1))
study.table(
    "proposition",
    ["wrong"],
    "The rate of wrong atoms after a correct prefix.",
    rows={"dataset": "Set"},
    across="method",
    note="The first two rows are synthetic. " + tradeoff.provenance(study),
)

# %% [markdown]
# ## Widening the search, on photographs

# %% tags=["hide-input", "nbval-ignore-output"]
tradeoff.solvers(study, "solvers", widths)
study.table(
    "solvers",
    ["precision"],
    "Support precision at full depth.",
    across="dataset",
    note=tradeoff.provenance(study),
    sampled="images",
)

# %% tags=["remove-input", "nbval-ignore-output"]
wrong = study.records("proposition").pivot(index="dataset", columns="method", values="value")
found = study.records("solvers").pivot(index="dataset", columns="method", values="value")
gain = found["Exact, positive steps"] - found[f"{BEAM}, B = {widths[-1]}"]
study.say(f"""
    HB-OMP adds fewer wrong atoms than OMP on {listed(wrong.index[wrong[BEAM] < wrong["OMP"]], "no set")}.
    Against the widest beam, counting only positive steps changes support precision by
    {gain.min():+.3f} to {gain.max():+.3f}.
""")

# %% tags=["remove-input"]
study.check("recovery", "proposition", "solvers")

# %% tags=["remove-cell"]
study.save()
