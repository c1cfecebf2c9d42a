# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What does an audit find?
#
# The paper's purpose is an audit (its section 5.6): find the atoms that a concept uses most, look at what
# activates them, and test whether they matter. [`harp audit`](../auditing.md) does that for anyone's
# dictionary; here we do it for HARP's, at the first seed.
#
# ```{include} ../results/audit/summary.md
# ```
#
# To see what the commands write, open <a href="../results/audit/audit.html">a whole audit</a> of the
# anchored dictionary, or <a href="../results/audit/comparison.html">a comparison</a> of three methods.

# %% tags=["remove-cell"]
from dataclasses import replace
from typing import Optional

from harp_tools.audit.page import render
from harp_tools.audit.portraits import stored
from harp_tools.study.display import plots, portraits
from harp_tools.study.display.prose import plain
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
min_support: Optional[int] = None  # τ, the rows that a concept needs to be scored.
seed: Optional[int] = None  # Seed of the initial weights and the batch order.

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harp_tools.audit import audit, audit_folder, compare
from harp_tools.study import Study, arm
from harp_tools.study.experiments.anchored import five

study = Study("audit", globals())

# %%
harp = arm("harp", seeds=1)
run = study.run(harp)  # trains it, unless it is cached
study.score("whole", harp, "cfs")

# %%
corpus, findings = study.data, five(study)
labels, rows = corpus.labels(study.ontology), corpus.select("all")
result = audit(
    run.dictionary.encode(corpus.features, rows),
    labels.matrix[rows][:, findings],
    [study.names[v] for v in findings],
    patients=corpus.patients[rows],
    split=corpus.split[rows],
    known=labels.known[rows],
    views=corpus.views[rows],
    columns={name: corpus.rows[name][rows] for name in corpus.covariates},
    features=corpus.features[rows],
    norms=np.ones(len(run.dictionary.norms)),  # the paper's CFS, on the activations as they are
    min_support=study.preset.min_support,
)

# %% [markdown]
# ## Is the concept compact?
#
# **Atoms to inspect** is the fewest selective atoms that reach 85% of the dense probe's margin over
# chance; [the anchored dictionary's chapter](anchored.ipynb) says more.
#
# **How to read it.** Each line is a finding. It is compact if its CFS is well below the random sets',
# and inspectable if a few atoms reach an AUROC near the reference's.

# %% tags=["hide-input", "nbval-ignore-output"]
probed = ["probe_auroc", "ablated_auroc", "random_ablated_auroc"]
for row in result.concepts.to_dict("records"):
    at = run.where | {"method": harp.label, "item": row["concept"], "count": row["support"]}
    for metric in ("cfs", "cfs_null", "inspect_auroc", *probed):
        study.record("audit", metric, [row[metric]], runs=[run], **at)
    study.record("audit", "reference_auroc", row["reference_auroc"], **at)
    count = row["atoms_to_inspect"]
    study.record("audit", "to_inspect", count if count > 0 else row["inspect_status"], **at)
live, fvu, explained = (study.text("whole", metric) for metric in CFS[2:])
study.table(
    "audit",
    ["cfs", "cfs_null", "to_inspect", "inspect_auroc", "reference_auroc"],
    f"Each finding's fragmentation, on the activations as they are. The dictionary has {live} live "
    f"atoms, an unexplained variance of {fvu}, and a target explained of {explained}.",
    rows={"item": "Finding"},
)

# %% tags=["remove-input", "nbval-ignore-output"]
for warning in result.warnings:
    study.say(f"> {plain(warning)}")

# %% [markdown]
# ## Do its dominant atoms belong to it?
#
# A dominant atom carries the most activation among a concept's rows. If it fires as often without
# the concept, looking at its top images says nothing about the concept.

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=3.8)
by_finding = result.atoms.groupby("concept", sort=False)
for (name, dominant), marker in zip(by_finding, "os^Dv", strict=False):
    axes.scatter(dominant["fires_without"], dominant["fires_with"], label=name, marker=marker)
axes.axline((0, 0), slope=1, color=plots.GREY, linestyle=":")
axes.set(xlabel="Share of rows without the finding", ylabel="Share of rows with it")
plots.shared_legend(figure, columns=2)
study.figure(
    figure,
    "How often each finding's dominant atoms fire. An atom of its own would lie near (0, 1).",
    "Scatter plot of firing rates with and without each finding.",
)

# %% [markdown]
# ## What do they show instead?
#
# The audit also scores each atom against the other columns of the data. And we can draw it, though the
# book holds no image: a linear map from features to pixels turns its direction into a change of the
# average radiograph.

# %% tags=["hide-input", "nbval-ignore-output"]
first = result.concepts["concept"][0]
heaviest = result.atoms.query("concept == @first")["atom"][:4]
own = result.detections.query("concept == @first").set_index("atom")["auroc"]
rival = result.tracks.drop_duplicates("atom").set_index("atom")
titles = {
    f"Atom {j}: AUROC {own[j]:.2f}"
    + (f"\n{rival['value'][j]} {rival['auroc'][j]:.2f}" if j in rival.index else ""): (run, j)
    for j in heaviest
}
if drawn := stored(corpus):
    study.figure(
        portraits.gallery(drawn, titles),
        f"The four heaviest atoms of {first}, with their AUROC for it and for the "
        f"column that they follow most. {portraits.CAPTION}",
        "Four blurred average radiographs, each beside a map of what one atom changes.",
    )

# %% [markdown]
# ## Do they matter?
#
# We fit a probe on all the atoms, and then zero the dominant ones, or random ones that carry as
# much of the finding's activation.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "audit",
    probed,
    "Test AUROC of a fixed probe, before and after ablation.",
    rows={"item": "Finding"},
    name="ablation",
)

# %% tags=["remove-cell"]
mean = study.records("audit").groupby("metric")["value"].mean()
counted = study.records("audit", metric="to_inspect")["value"].notna()
unlearnt = study.value("whole", "target_explained") <= 0
study.summarise(f"""\
For **{counted.sum()} of {len(counted)}** common findings, sixteen atoms tell nearly as much as all the image's
features. For {(result.concepts["follows"] != "").sum()}, an atom that seems to tell it follows something else, such as
the view, more closely. Switching off a finding's most used atoms takes a classifier's mean AUROC, where 0.5
is guessing, from {mean["probe_auroc"]:.3f} to {mean["ablated_auroc"]:.3f}; random ones, to {mean["random_ablated_auroc"]:.3f}.
{"This run has not learnt the reports, so it is a weak test of HARP." if unlearnt else ""}
""")

# %% [markdown]
# ## The pages
#
# The two pages linked above come from these calls. They always use the bundled OpenI, so that no row of
# yours reaches the book. Unlike the tables above, they give CFS for unit-norm atoms.

# %%
enough = max(study.preset.atoms, 64)  # anchoring needs an atom for each concept
public = study.variant(data="openi", ontology="chest", min_support=50, atoms=enough)
with TemporaryDirectory() as name:
    folder, saved = Path(name), {}
    for method in ("plain", "harp", "anchored"):
        for number, one in enumerate(public.runs(method)):
            one.save(path := folder / f"{method}-{number}")
            saved.setdefault(arm(method).label, []).append(path)
    whole = audit_folder("openi", folder / "audit", dictionary=folder / "anchored-0", by="view")
    compare("openi", folder / "comparison", dictionaries=saved)
    comparison = (folder / "comparison" / "index.html").read_text("utf-8")

# %% tags=["remove-input"]
study.attach("audit.html", render(replace(whole, samples=whole.samples[:0])))  # no examples folder
study.attach("comparison.html", comparison)
study.check("audit", "whole")
study.save()

# %% [markdown]
# ## What follows
#
# A finding's heaviest atoms need not be about the finding. Check an atom's
# selectivity, and what else it follows, before trusting its top images.
