# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Sweep a parameter
#
# How far do the atoms per finding (CFS) and the reconstruction error move when one parameter
# changes? One call trains each method and its controls at every value and seed.
#
# ```{include} ../results/sweep/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_core import HarpError
from harp_tools.study import Study
from harp_tools.study.display.prose import listed, plain
from harp_tools.study.display.tables import number
from harp_tools.study.namespace import spelt

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
over: str = "lambda_s"  # The parameter to vary.
values: list[object] = ["0.01", "0.1", "1"]  # Its values, joined by commas.
methods: list[str] = ["plain", "harp"]  # The methods, joined by commas. Each brings its controls.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["remove-input"]
study = Study("sweep", globals())
if over in ("table", "methods", "split"):  # the arguments of `sweep` itself
    raise HarpError(f"{over} cannot be swept. Name a parameter, such as lambda_s or k.")

# %% tags=["nbval-ignore-output"]
found = study.sweep("sweep", methods, **{over: values})

# %% [markdown]
# **How to read it.** A lower CFS is a gain only if reconstruction is no worse and as many atoms are
# live. A gain that shuffled or constant targets share needs no labels. That test is weak where target
# explained is 0 or below. Rewired targets keep
# the labels and lose only the hierarchy, so with flat labels they should match HARP. These are test
# rows: to *choose* a value, give `sweep` the argument `split="val"`.
#
# ## Your own sweep
#
# ```console
# $ harp reproduce sweep -p over k -p values 16,32 -p methods plain,harp -p data cifar100 --out by-k
# ```
#
# `by-k/results/sweep/sweep.csv` then has a line for each method and value, with the CFS of unit-norm
# atoms too. [Running the book](../running.md#sweeping) has the same in Python, which also takes a
# method of your own.

# %% tags=["remove-input"]
study.check("sweep")

# %% tags=["remove-cell"]
tried = listed(map(spelt, found[over].unique().tolist()))
lines = [f"With {plain(over)} at {tried}, the figures are, in that order:", ""]
for label, rows in found.groupby("method", sort=False):
    rows = rows[:1] if rows["cfs"].nunique() == 1 else rows
    cfs, fvu = (listed(number(value, m) for value in rows[m]) for m in ("cfs", "fvu"))
    lines.append(f"- **{plain(label)}**: {cfs} atoms per finding, at an error of {fvu}.")
study.summarise("\n".join([*lines, "", "The error is the share of variance left unexplained."]))
study.save()
