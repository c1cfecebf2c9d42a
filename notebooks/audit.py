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
# The paper's purpose is an audit: find a concept's dominant atoms, look at what activates them, and
# test whether they matter. It describes this in its section 5.6, and [`harp audit`](../auditing.md)
# does it for anyone's dictionary. Here we audit HARP's dictionary at the first seed, from Python,
# for five common findings.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.audit import audit
from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.display import plots
from harp_tools.study.display.prose import plain
from harp_tools.study.experiments import anchored
from harp_tools.study.measure import CFS, arm

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"
data: Optional[str] = None
min_support: Optional[int] = None
seed: Optional[int] = None

# %% tags=["remove-cell"]
study = Study("audit", globals())

# %% tags=["nbval-ignore-output"]
lab, harp = study.lab, arm("harp", seeds=1)
corpus, findings = lab.data, anchored.five(lab)
labels = corpus.labels(lab.ontology)
dictionary = lab.runs(harp)[0].load().dictionary
rows = corpus.select("all")

result = audit(
    dictionary.encode(corpus.features, rows),
    labels.matrix[rows][:, findings],
    [study.names[v] for v in findings],
    patients=corpus.patients[rows],
    split=corpus.split[rows],
    known=labels.known[rows],
    features=corpus.features[rows],
    min_support=study.preset.min_support,
)

# %% [markdown]
# ## Is the concept compact?
#
# **Atoms to inspect** is the fewest selective atoms that reach 85% of the dense probe's margin over
# chance; [the next chapter](anchored.ipynb) says more.

# %% tags=["hide-input", "nbval-ignore-output"]
anchored.enter_audit(study, "audit", harp.label, result.concepts)
measure.fragmentation(study, "whole", [harp])
live, fvu = (study.text("whole", metric) for metric in CFS[2:])
study.table(
    "audit",
    ["cfs", "cfs_null", "to_inspect", "inspect_auroc", "reference_auroc"],
    f"Each finding's fragmentation. The dictionary has {live} live atoms, and its unexplained variance is {fvu}.",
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
figure, axes = plots.canvas()
for (name, dominant), marker in zip(
    result.atoms.groupby("concept", sort=False), "os^Dv", strict=False
):
    axes.scatter(dominant["fires_without"], dominant["fires_with"], label=name, marker=marker)
axes.axline((0, 0), slope=1, color=plots.GREY, linestyle=":")
axes.set(xlabel="Share of rows without the finding", ylabel="Share of rows with it")
axes.legend()
study.figure(
    figure,
    "How often each finding's dominant atoms fire. An atom of its own would lie at the upper left.",
    "Scatter plot of firing rates with and without each finding.",
)

# %% [markdown]
# ## Do they matter?
#
# We fit a probe on all the atoms, and then zero the dominant ones, or as many random ones.

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "audit",
    ["probe_auroc", "ablated_auroc", "random_ablated_auroc"],
    "Test AUROC of a fixed probe, before and after ablation.",
    rows={"item": "Finding"},
    name="ablation",
)

# %% tags=["remove-input", "nbval-ignore-output"]
mean = study.records("audit").groupby("metric")["value"].mean()
counted = study.records("audit", metric="to_inspect")["value"].notna()
study.say(f"""
    Zeroing the dominant atoms takes the probes from a mean AUROC of {mean["probe_auroc"]:.3f} to
    {mean["ablated_auroc"]:.3f}; zeroing random ones, to {mean["random_ablated_auroc"]:.3f}. For
    {counted.sum()} of the {len(counted)} findings, sixteen selective atoms or fewer are enough.
""")

# %% tags=["remove-input"]
study.check("audit", "whole")

# %% tags=["remove-cell"]
study.save()
