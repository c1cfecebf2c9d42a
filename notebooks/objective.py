# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What does training minimise?
#
# This page sets each equation of HARP's objective beside the code that computes it, and then checks
# that code to the last digit.
#
# ## The dictionary
#
# A row $x$ is coded by its $k$ largest activations, and rebuilt from their atoms
# {cite:p}`gao2024`. This is equation 1:
#
# $$z = \mathrm{TopK}(\mathrm{ReLU}(Ex + b_E)),$$
#
# $$\hat x = Dz + b_D.$$
#
# ```{literalinclude} ../../harp_core/dictionary.py
# :pyobject: top_k
# ```
#
# ```{literalinclude} ../../harp_core/dictionary.py
# :pyobject: Dictionary.decode
# :dedent:
# ```
#
# Every method pays for the error and for the size of the code (equation 2). By default the error is
# also divided by the number of features, for [a reason given elsewhere](../choices.md).
#
# $$\mathcal L_\text{rec} = \frac1n \sum_i \|x_i - \hat x_i\|^2,$$
#
# $$\mathcal L_\text{sparse} = \frac1n \sum_i \|z_i\|_1.$$
#
# ```{literalinclude} ../../harp_core/losses.py
# :pyobject: reconstruction
# ```
#
# ```{literalinclude} ../../harp_core/losses.py
# :pyobject: sparsity
# ```
#
# ## The baseline aligns atoms
#
# A linear head $\pi$ places each atom $w_j$ among the concept embeddings $h_v$, and the loss pulls it
# to the nearest (equation 3). The Poincaré variant does the same in the ball.
#
# $$b_j = \pi(w_j), \qquad \phi(j) = \arg\min_v \|b_j - h_v\|^2.$$
#
# ```{literalinclude} ../../harp_core/methods.py
# :pyobject: atom_term
# ```
#
# ```{literalinclude} ../../harp_core/losses.py
# :pyobject: prototype
# ```
#
# ## HARP aligns samples
#
# A linear head $g$ and the exponential map put each code in the ball {cite:p}`ganea2018`. This is
# equation 7:
#
# $$q_i = \exp_0(g(z_i)),$$
#
# $$\exp_0(v) = \tanh(\sqrt c\,\|v\|)\,\frac{v}{\sqrt c\,\|v\|}.$$
#
# ```{literalinclude} ../../harp_core/poincare.py
# :pyobject: expmap0
# ```
#
# The loss pulls it to [the mean of its report's concepts](geometry.ipynb), $\mu_i$. The mask $m_i$ is
# 0 for a row with no concept (equation 8):
#
# $$\mathcal L_\text{sample} = \frac{\sum_i m_i\, d_c(q_i, \mu_i)^2}{\sum_i m_i}.$$
#
# ```{literalinclude} ../../harp_core/methods.py
# :pyobject: sample_term
# ```
#
# ```{literalinclude} ../../harp_core/losses.py
# :pyobject: sample
# ```
#
# ## The sum
#
# AdamW {cite:p}`loshchilov2019` minimises the sum.
# The methods differ in the last term of equation 9 alone, and [you can add one](extend.ipynb).
#
# $$\mathcal L = \mathcal L_\text{rec} + \lambda_\text{sp}\,\mathcal L_\text{sparse}
# + \lambda_s\,\mathcal L_\text{sample}.$$
#
# ```{literalinclude} ../../harp_core/model.py
# :pyobject: Model.forward
# :dedent:
# ```
#
# ## The exact check
#
# TopK training amplifies rounding, so trained figures differ a little between processors, and the
# book compares them with the published ones [within a tolerance](../checks.md). That could hide a
# wrong alignment term. This page cannot: it runs the training code in float64 on one batch of real
# rows, with small random weights and concept embeddings, and every digit must match.
#
# Every trained figure in the book rests on this loss, so a slip here would spoil them all.

# %% tags=["remove-cell"]
from typing import Optional

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
curvature: Optional[float] = None  # Curvature c of the ball.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
lambda_sp: Optional[float] = None  # Weight of the L1 term.
reduction: Optional[str] = None  # Squared error is the `mean` or the `sum` over dimensions.

# %%
from harp_core import methods
from harp_tools.study import Study, arm
from harp_tools.study.experiments.objective import exact_losses, exact_targets

study = Study("objective", globals())

# %%
arms = [arm(m) for m in ("plain", "atom-euclidean", "atom-poincare", "sample-euclidean", "harp")]
arms += [arm("supervised"), arm("harp", "HARP, c = 2", curvature=2.0)]
exact_losses(study, "objective", [*arms, arm("harp", "HARP, summed error", reduction="sum")])

# %% [markdown]
# **How to read it.** Each line is one method's loss on the same batch. The values mean nothing by
# themselves: they are there to be reproduced exactly.

# %% tags=["hide-input"]
study.table(
    "objective",
    ["loss", "alignment", "gradient", "stepped"],
    "The objective on a fixed batch. The gradient is the alignment term's, or the whole loss's "
    "for the plain dictionary.",
    note="A check of the code, not a result.",
)

# %% [markdown]
# A right loss can still aim at the wrong targets. So we also follow the whole way from the labels in
# `rows.csv` to the targets of every training row, for each method and each of its controls.

# %%
arms = [arm("sample-euclidean"), arm("harp", "HARP, c = 2", curvature=2.0)]
for name in ("harp", "supervised", "anchored"):
    arms += [arm(name, control=control) for control in ("", *methods.find(name).controls)]
exact_targets(study, "exact-targets", arms)

# %% tags=["hide-input"]
study.table(
    "exact-targets",
    ["targeted", "checksum"],
    "The training rows' targets. The checksum changes with any of them, and with their order.",
    note="A check of the code, not a result.",
)
study.save()

# %% [markdown]
# ## What follows
#
# Each equation has one function, and a change to any of them shows in these digits. The methods
# differ in one term, so a difference in [Table 1](fragmentation.ipynb) is owed to that term.
