# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Add your own method
#
# What does it take to try an idea against the papers' methods? One function and one call, with no
# edit to the library: the seeds, cache, random sets and intervals come with it. Copy this chapter to
# start your own; [Building on it](../extending.md) also covers targets, heads and your own training loop.
#
# The method is the **Matryoshka dictionary** of {cite:t}`bussmann2025`.
# Each of some nested prefixes of the atoms must rebuild the input alone, so the
# first atoms have to be general, and later ones can refine them. It uses no labels:
#
# $$\mathcal L_\text{nested} = \sum_{p} \mathcal L_\text{rec}\big(x,\; D_{:p}\, z_{:p} + b_D\big)$$
#
# for $p = d/2, d/4, \dots$ The whole dictionary's error is already in [the objective](objective.ipynb). We keep the book's
# TopK where that paper has BatchTopK. The prefixes and their equal weights were fixed before the first
# run, and are not tuned.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display.prose import gap, relative
from harp_tools.study.measure import CFS

# %% tags=["parameters"]
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
levels: int = 4  # How many nested prefixes to add, each half as long as the last.

# %% [markdown]
# `levels` is this chapter's own parameter. Its type in the parameters cell, `levels: int = 4`, is
# what declares it.

# %%
from harp_core import losses, methods
from harp_tools.study import Study, add_metric

study = Study("extend", globals())

# %% [markdown]
# ## The method
#
# A term takes a batch and returns one number. This one declares a number of its own, `levels`, which
# an arm or [a sweep](../running.md) can change. The cache follows the term's code and its numbers, so
# an edit to either trains again.


# %%
def nested_error(batch):
    z, total = batch.codes, batch.x.new_zeros(())
    for level in range(1, batch.settings.levels + 1):
        p = z.shape[1] >> level
        x_hat = z[:, :p] @ batch.decoder[:p] + batch.decoder_bias
        total = total + losses.reconstruction(x_hat - batch.x, reduction=batch.settings.reduction)
    return total


matryoshka = methods.register(
    "matryoshka", label="Matryoshka", term=nested_error, parameters={"levels": levels}
)

# %% [markdown]
# ## A metric, to see that it works
#
# If the term does its job, the shortest prefix carries far more than its share of the activation.


# %%
def first_share(run):
    return run.codes[:, : run.codes.shape[1] >> levels].sum() / run.codes.sum()


add_metric("first", first_share, header="Activation in the shortest prefix", format=".1%")

# %% [markdown]
# ## Beside Table 1

# %%
arms = ["plain", "atom-euclidean", "harp", "matryoshka"]
study.train(arms)
study.score("own", arms, "cfs", "best_atom", "first")
study.compare("own-tests", ["harp", "matryoshka"], "cfs", "best_atom", against="plain")

# %% [markdown]
# **How to read it.** The new line stands among those of [Table 1](fragmentation.ipynb). Judge it as
# we judge them: by its CFS against its own random sets, and by what it leaves unexplained.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "own",
    ["cfs", "cfs_null", "fvu", "best_atom", "first"],
    "Table 1's dictionaries, and the new one. Each supported concept's best atom is chosen on the "
    "training rows.",
    more=[*CFS, "cfs_unit"],
)
study.table(
    "own-tests", ["cfs_change", "cfs_p", "best_atom_change"], "Each against the plain dictionary."
)

# %% tags=["remove-input", "nbval-ignore-output"]
new, old = (
    {m: study.by_seed("own", m, method=method) for m in ("cfs", "cfs_null", "best_atom", "fvu")}
    for method in (matryoshka.label, "Plain")
)
gains = study.by_seed("own-tests", "best_atom_change", method="Matryoshka")
study.say(f"""
    The shortest prefix carries {study.text("own", "first", method="Matryoshka")} of the activation,
    against {study.text("own", "first", method="Plain")} in the plain dictionary. Matryoshka's CFS is
    {relative(new["cfs"], old["cfs"])} the plain one's, and that of its random sets
    {relative(new["cfs_null"], old["cfs_null"])}. Its concepts lie
    {relative(new["cfs"], new["cfs_null"])} their random sets, where the plain dictionary's lie
    {relative(old["cfs"], old["cfs_null"])} theirs. **Only that gap is about concepts.**

    A concept's best atom has an AUROC of {new["best_atom"].mean():.3f}, which is
    **{gap(new["best_atom"], old["best_atom"])}** the plain dictionary's; seed by seed, the change runs
    from {gains.min():+.3f} to {gains.max():+.3f}. Unexplained variance is
    {relative(new["fvu"], old["fvu"])} the plain dictionary's.
""")

# %% [markdown]
# One call reaches any run's dictionary, codes and targets:

# %%
run = study.run("harp")
dictionary, codes, targets = run.dictionary, run.codes, run.targets

# %% tags=["remove-input"]
study.check("own", "own-tests")
study.save()
