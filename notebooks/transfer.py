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
# A dictionary is trained once, and then used to audit other hospitals' images. If HARP's smaller
# number of atoms per finding were a fit to its training set, it would vanish on them.
#
# ```{include} ../results/transfer/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import introduced, listed, relative
from harp_tools.study.experiments.verdicts import survives, whether
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
external: Optional[str] = None  # Other corpora to score on, joined by commas.
min_support: Optional[int] = None  # τ, the rows that a concept needs to be scored.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
from harp_tools.study import Study, arm

study = Study("transfer", globals())
unaligned, baseline, harp = arms = [arm("plain"), arm("atom-euclidean"), arm("harp")]
study.train(arms)  # on the first corpus alone
corpora = [study.preset.data, *study.preset.external]
for corpus in corpora:
    study.score("table-2", arms, "cfs", corpus=corpus)
    study.compare("table-2-reduction", [unaligned, harp], "cfs", against=baseline, corpus=corpus)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.2)
changes = study.records("table-2-reduction", metric="cfs_change", method="HARP")
plots.dots(axes, changes, mark=0, by="dataset")
study.figure(
    figure,
    "HARP's atoms per finding (CFS) against the baseline's, with 95% intervals over patients and "
    "seeds. One that crosses the dotted line could be chance.",
    "Dot plot of the relative change in CFS on each corpus.",
)
study.table(
    "table-2",
    ["cfs", "cfs_null", "fvu"],
    "Table 2. Frozen dictionaries on each corpus. The paper trained on MIMIC-CXR and used its "
    "corpora whole, so its rows differ from ours even where the name is the same.",
    more=CFS,
    rows={"dataset": "Corpus", "method": "Method"},
)

# %% [markdown]
# Compare methods within a corpus, never across. Each corpus's labels reach the ontology by name or
# synonym, so CFS is averaged over different concepts, of different sizes, in each. And a dictionary
# that rebuilds a corpus badly codes all its images with the same few atoms, which lowers CFS for every
# method and for random sets too. The dictionaries keep their training mean and scale.
#
# NIH and Kermany are public sets of chest X-rays. Kermany shows children, and the paper uses nothing
# like it, so [the verdicts](claims.ipynb) leave it apart.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-2-reduction",
    ["reduction", "cfs_change", "cfs_p"],
    "Table 2, last row. The baseline's CFS divided by HARP's. A corpus with fewer than six "
    "concepts is described and not tested.",
    rows={"dataset": "Corpus"},
    method="HARP",
)

# %% tags=["remove-input"]
study.check("table-2", "table-2-reduction")

# %% [markdown]
# A drop that transfers belongs to the dictionary, and not to one test set. That does not make it the
# reports' doing, because [a side effect of the loss](number.ipynb#the-mechanism) would transfer just as
# well. [The verdicts](claims.ipynb) therefore run shuffled targets on each corpus too.


# %% tags=["remove-cell"]
def ratio(title, metric="cfs"):
    """(S,) HARP's figure over the baseline's."""
    ours, theirs = (
        study.by_seed("table-2", metric, method=a.label, dataset=title) for a in (harp, baseline)
    )
    return ours / theirs


home, *away = (study.corpus(corpus).title for corpus in corpora)
concepts, random = (listed(f"{relative(ratio(t, m), 1)} on {t}" for t in away) for m in CFS[:2])
drops = [[1 - ratio(title, metric).mean() for metric in CFS[:2]] for title in away]
shared = all(own > 0 and survives(own, null) for own, null in drops)
printed = study.paper("table-2-reduction").query("dataset != 'MIMIC-CXR'")
paper = 1 - 1 / printed["value"]
unsure = changes.query("low < 0 < high and dataset != @home")["dataset"]
answer = f"""\
**{whether([met for t in away for met in ratio(t) < 1])}.** Trained on {introduced(home)}
at an alignment weight of {study.preset.lambda_s:g}, HARP's count of atoms per finding (CFS) is
{relative(ratio(home), 1)} that of the paper's baseline method. On other hospitals' images it is
**{concepts}**.{f" On {listed(unsure)}, that change could be chance." if len(unsure) else ""}
The paper has {paper.min():.0%} to {paper.max():.0%} below, on its own choice of sets ({listed(printed["dataset"])}).
For random groups of patients, HARP's count is {random}{", so **the drop is mostly not specific to findings**" if shared else ""}.
"""
study.summarise(answer if away else "This run has no other hospital's images.")
study.save()
