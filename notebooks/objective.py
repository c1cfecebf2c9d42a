# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is the objective the paper's?
#
# A row $x$ is coded and rebuilt as $z = \mathrm{TopK}(\mathrm{ReLU}(Ex + b_E))$ and
# $\hat x = Dz + b_D$. Every method minimises
#
# $$\mathcal L = \mathcal L_\text{rec} + \lambda_\text{sp}\,\|z\|_1 + \lambda_s\,\mathcal L_\text{align},$$
#
# and the methods differ in the last term alone. With concept embeddings $h_v$, a study's target
# $\mu$, atoms $w_j$, and linear heads $g$ and $\pi$:
#
# | Aligned | Poincaré | Euclidean |
# |---|---|---|
# | Each sample | **HARP**: $d_c(\exp_0 g(z), \mu)^2$ | $\lVert g(z) - \mu\rVert^2$, which the paper lacks |
# | Each atom | $\min_v d_c(\exp_0 \pi(w_j), h_v)^2$ | The baseline: $\min_v \lVert\pi(w_j) - h_v\rVert^2$ |
#
# TopK training amplifies rounding, so trained figures differ a little between processors, and the
# book compares them with the published ones [within a tolerance](../checks.md). That could hide a
# wrong alignment term. This page cannot: it runs the training code in float64 on one batch of real
# rows, with small random weights and concept embeddings, and every digit must match.

# %% tags=["remove-cell"]
from typing import Optional

from harp_core import settings
from harp_tools.study import reference
from harp_tools.study.chapter import Study
from harp_tools.study.measure import arm

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"
data: Optional[str] = None
curvature: Optional[float] = None
lambda_s: Optional[float] = None
lambda_sp: Optional[float] = None
reduction: Optional[str] = None

# %% tags=["remove-cell"]
study = Study("objective", globals())

# %% tags=["hide-input"]
for method in settings.METHODS:
    if method != "anchored":  # its loss is the plain one
        reference.objective(study, "objective", arm(method))
reference.objective(study, "objective", arm("harp", "HARP, c = 2", curvature=2.0))
reference.objective(study, "objective", arm("harp", "HARP, summed error", reduction="sum"))
study.table(
    "objective",
    ["loss", "alignment", "gradient", "stepped"],
    "The objective on a fixed batch. The gradient is the alignment term's, or the whole loss's "
    "for the plain dictionary.",
    note="A check of the code, not a result.",
)

# %% tags=["remove-cell"]
study.save()
