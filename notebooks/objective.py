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
# Three terms: the error of rebuilding an image's features from a few atoms, the size of their weights
# (its *code*), and HARP's addition, the code's distance from the concepts in the image's report. Each
# equation stands beside its Python, which we then check to the last digit.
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
# changed alignment term. This page cannot: it runs the training code in float64 on one batch of real
# rows, with small random weights and concept embeddings, and every digit must match.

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
from dataclasses import replace

import numpy as np
import torch

from harp_core import methods
from harp_core.model import Targets
from harp_core.training import Trainer
from harp_tools.runs import fit
from harp_tools.runs.cache import Entry
from harp_tools.runs.lab import Lab
from harp_tools.study import Study, add_metric, arm

study = Study("objective", globals())

# %% [markdown]
# A trained embedding, and torch's own random numbers, vary by processor. So NumPy draws the
# embedding and the weights.


# %%
def draw_embedding(rng):
    return rng.uniform(-0.33, 0.33, (len(study.ontology), 8))


class DrawnLab(Lab):
    def embedding(self, curvature=1.0):
        points = draw_embedding(np.random.default_rng(0)) / curvature**0.5
        return Entry("drawn", points.tolist(), lambda: {"points": points})


lab = DrawnLab(study.preset)
where = {"dataset": study.data.title, "split": "train"}

# %%
first_labelled = lab.source.labels.nonzero()[0].min()
batch = lab.source.rows[max(first_labelled - 63, 0) :][:64]
x = torch.from_numpy(study.data.features[batch].astype(float))
x = x - x.mean(0)
x = x / x.square().mean().sqrt()

arms = [arm(m) for m in ("plain", "atom-euclidean", "atom-poincare", "sample-euclidean", "harp")]
arms += [arm("supervised"), arm("harp", "HARP, c = 2", curvature=2.0)]
arms += [arm("harp", "HARP, summed error", reduction="sum")]
for one in arms:
    small = replace(study.preset, **one.changes, atoms=48, k=6, batch_size=13, noise=0.0)
    source = replace(fit.training(lab, small), rows=batch)
    reserved, known = np.unique(source.labels.indices)[:6], np.full(len(batch), True)
    targets = fit.targets(methods.altered(source, reserved=reserved, known=known))
    trainer = Trainer(study.data.features, small.settings, targets=targets, rows=batch)

    model, rng = trainer.model, np.random.default_rng(0)
    draw_embedding(rng)  # the weights come next in the stream
    for weights in model.parameters():
        weights.data = torch.from_numpy(rng.normal(0, x.shape[1] ** -0.5, tuple(weights.shape)))

    terms = model(x, targets)
    term = terms.alignment if small.definition.term else terms.total
    gradients = torch.autograd.grad(term, list(model.parameters()), materialize_grads=True)
    model.register_forward_pre_hook(lambda _, given: (given[0].double(), given[1]))
    trainer.epoch()  # it deals the rows into five batches, reads them, and finds their targets
    figures = {
        "loss": terms.total,
        "alignment": terms.alignment,
        "gradient": torch.nn.utils.get_total_norm(gradients),
        "stepped": model(x, targets).total,
    }
    for metric, value in figures.items():
        study.record("objective", metric, value.item(), method=one.label, count=len(x), **where)

# %% [markdown]
# **How to read it.** Each line is one method's loss on the same batch. The values mean nothing by
# themselves: they are there to be reproduced exactly.

# %% tags=["hide-input"]
study.table(
    "objective",
    ["loss", "alignment", "gradient", "stepped"],
    "The objective on a fixed batch. The gradient is the alignment term's, or the whole loss's "
    "for the plain dictionary. The last column follows one epoch of training on those rows.",
    note="A check of the code, not a result.",
)

# %% [markdown]
# A right loss can still aim at the wrong targets. So we also follow the whole way from the labels in
# `rows.csv` to the targets of every training row, for each method and each of its controls.


# %%
def as_matrix(targets):
    """(n, r) targets, with zeros for a row that has none."""
    values = targets.means if isinstance(targets, Targets) else targets.labels
    return (values * targets.mask[:, None]).numpy()


def checksum(matrix):
    down, across = (np.cos(np.arange(1, size + 1)) for size in matrix.shape)
    return down @ matrix @ across / len(matrix) ** 0.5


def finding_labels(source):
    """Anchors are fitted in float32, so the labels that they are fitted to stand for them."""
    return source.findings.labels.toarray()


arms = [arm("sample-euclidean"), arm("harp", "HARP, c = 2", curvature=2.0)]
for name in ("harp", "supervised", "anchored"):
    arms += [arm(name, control=control) for control in ("", *methods.find(name).controls)]
for one in arms:
    source = fit.training(lab, replace(study.preset, **one.changes))
    if one.changes["method"] == "anchored":
        control = methods.find("anchored").controls.get(one.control)
        matrix = control(finding_labels, source) if control else finding_labels(source)
        count = len(matrix)
    else:
        targets = fit.targets(source, one.control)
        matrix, count = as_matrix(targets), int(targets.mask.sum())
    study.record("exact-targets", "targeted", count, method=one.label, **where)
    study.record("exact-targets", "checksum", checksum(matrix), method=one.label, **where)

# %% tags=["hide-input"]
study.table(
    "exact-targets",
    ["targeted", "checksum"],
    "The training rows' targets. The checksum changes with any of them, and with their order.",
    note="A check of the code, not a result.",
)

# %% [markdown]
# Right targets can still reach the wrong rows, once training deals the rows into batches. That would
# change the first table's last column. To check every training row, we give each its own number as
# its only feature, train for one epoch, and watch which target and mask the model is given with it.


# %%
def rows_with_their_own_target(source):
    targets = fit.targets(source)
    numbers = np.arange(len(source.features), dtype="f4")[:, None]
    trainer = Trainer(numbers, source.settings.settings, targets=targets, rows=source.rows)
    wanted, meetings = as_matrix(targets), np.zeros(len(source.rows), int)

    def watch(model, inputs):
        standardised, given = inputs
        rows = (standardised[:, 0] * trainer.scale + trainer.shift).round()
        places = source.rows.searchsorted(rows.numpy())
        right = (as_matrix(given) == wanted[places]).all(axis=1)
        np.add.at(meetings, places, right & (given.mask == targets.mask[places]).numpy())

    trainer.model.register_forward_pre_hook(watch)
    trainer.epoch()
    return (meetings == 1).sum()


add_metric("paired", header="Met their own target once", format=",.0f")
for one in map(arm, ("sample-euclidean", "harp", "supervised")):
    source = fit.training(lab, replace(study.preset, **one.changes, noise=0.0))
    study.record("pairing", "rows", len(source.rows), method=one.label, **where)
    study.record("pairing", "paired", rows_with_their_own_target(source), method=one.label, **where)

# %% tags=["hide-input"]
study.table(
    "pairing",
    ["rows", "paired"],
    "The training rows in one epoch. The two columns must be equal.",
    note="A check of the code, not a result.",
)
study.save()

# %% [markdown]
# ## What follows
#
# Each equation has one function, and a change to any of them shows in these digits. The methods
# differ in one term, so a difference in [Table 1](fragmentation.ipynb) is owed to that term.
