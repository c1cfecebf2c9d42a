# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does the reduction transfer to other hospitals?
#
# The dictionaries are frozen, with their training mean and scale, and applied to corpora that they
# never saw. Each corpus's labels reach the ontology by name or synonym, so CFS is averaged over
# different concepts, of different sizes, in each. Compare methods within a corpus, never across.
# Kermany shows children, and the paper uses nothing like it, so [the verdicts](claims.ipynb) leave it
# apart.
#
# A dictionary is trained once and then used to audit other hospitals' images. If HARP's compactness
# were a fit to its training corpus, it would vanish on them. The paper reports that it carries over
# to three other corpora.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import plain, relative
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
external: Optional[str] = None  # Other corpora to score on, joined by commas.
min_support: Optional[int] = None  # τ, the rows that a concept needs to be scored.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %%
from harp_tools.study import Study, arm

study = Study("transfer", globals())

# %%
unaligned, baseline, harp = arms = [arm("plain"), arm("atom-euclidean"), arm("harp")]
study.train(arms)  # on the first corpus alone
corpora = [study.preset.data, *study.preset.external]
for corpus in corpora:
    study.score("table-2", arms, "cfs", corpus=corpus)

# %% [markdown]
# **How to read it.** Each corpus has a block of three methods. Within a block, HARP should have the
# lowest CFS without more unexplained variance. The second table gives that gap with its interval: one
# that holds zero could be chance.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-2",
    CFS,
    "Table 2. Frozen dictionaries on each corpus. The paper trained on MIMIC-CXR and used its "
    "corpora whole, so its rows differ from ours even where the name is the same.",
    rows={"dataset": "Corpus", "method": "Method"},
)

# %%
for corpus in corpora:
    study.compare("table-2-reduction", [unaligned, harp], "cfs", against=baseline, corpus=corpus)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-2-reduction",
    ["reduction", "cfs_change", "cfs_p"],
    "Table 2, last row. The baseline's CFS divided by HARP's. A corpus with fewer than six "
    "concepts is described and not tested.",
    rows={"dataset": "Corpus"},
    method="HARP",
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.2)
plots.dots(axes, study.records("table-2-reduction", metric="cfs_change", method="HARP"), "dataset")
axes.axvline(0, color=plots.GREY, linestyle=":")
study.figure(
    figure,
    "HARP's CFS against the baseline's, with 95% intervals over patients and seeds.",
    "Dot plot of the relative change in CFS on each corpus.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
lines = []
for corpus in map(study.corpus, corpora[1:]):
    at = {"dataset": corpus.title}
    cfs, null = (study.by_seed("table-2", m, method="HARP", **at) for m in ("cfs", "cfs_null"))
    theirs = study.by_seed("table-2", "cfs", method=baseline.label, **at)
    free = study.by_seed("table-2", "cfs", method=unaligned.label, **at)
    fvu = study.value("table-2", "fvu", method="HARP", **at)
    lines.append(
        f"- On {plain(corpus.title)} at λ<sub>s</sub> = {study.preset.lambda_s:g}, HARP's CFS is "
        f"{relative(cfs, theirs)} the baseline's, {relative(cfs, free)} the plain dictionary's, and "
        f"{relative(cfs, null)} that of random sets. It leaves {fvu:.0%} of the variance unexplained."
    )
study.say("\n".join(lines) or "This run has no external corpus.")

# %% [markdown]
# Read the last figure of each line first. A frozen dictionary that rebuilds a corpus badly sees its
# images as outliers, and codes them all with the same few atoms. That lowers CFS for every method,
# and for random sets too.

# %% tags=["remove-input"]
study.check("table-2", "table-2-reduction")
study.save()

# %% [markdown]
# ## What follows
#
# A drop that transfers belongs to the dictionary, and not to one test set. That does not make it the
# reports' doing: a side effect of the loss would transfer just as well. [The verdicts](claims.ipynb)
# therefore run shuffled targets on each corpus too, and call the cause untestable where target
# explained is 0 or below.
