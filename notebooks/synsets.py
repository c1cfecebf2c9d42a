# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do synsets have the geometry that HCEP needs?
#
# HCEP embeds a leaf of a class hierarchy at the mean feature of its images, and an inner node, or
# *synset*, at the mean of its children. Each **atom** is a synset less its parent, so a leaf is the
# sum of the atoms on its path. The poster asks two things of this geometry: descendants lie near
# their own synset and apart from its siblings, and each atom is orthogonal to its parent.
#
# Averaging gives some of both for free, so our control keeps the tree and deals the classes to its
# leaves at random.
#
# We use DINOv2 where the poster uses CLIP, and Tiny ImageNet where it uses ImageNet. The
# `photographs` parameter points these chapters at other features.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.chapter import Study
from harp_tools.study.display import plots
from harp_tools.study.display.prose import plain
from harp_tools.study.experiments import recovery, tradeoff
from harp_tools.study.experiments.recovery import REAL, SHUFFLED

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"
photographs: Optional[str] = None
seeds: Optional[int] = None

# %% tags=["remove-cell"]
study = Study("synsets", globals())

# %% tags=["hide-input", "nbval-ignore-output"]
recovery.geometry(study, "conditions")
study.table(
    "conditions",
    ["clustered", "cosine"],
    "Clustering is the share of pairs of a test image and a synset above its class in which no "
    "sibling of that synset is nearer. Orthogonality is the mean over the atoms.",
    rows={"dataset": "Set", "method": "Tree"},
    note=tradeoff.provenance(study),
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, panels = plots.canvas(2, height=2.8, sharey=True)
for axes, metric in zip(panels, ("clustered", "cosine"), strict=True):
    for tree, drawn in ((REAL, plots.style("HB-OMP")), (SHUFFLED, plots.style(""))):
        records = study.records("conditions", metric=metric, method=tree)
        axes.scatter(records["value"], records["dataset"], label=tree, **drawn)
    axes.margins(0.15)
panels[0].set(xlabel="Share nearest to own synset (1 is ideal)")
panels[1].set(xlabel="Mean |cos| of atom and parent (0 is ideal)")
plots.shared_legend(figure)
study.figure(
    figure,
    "The poster's two conditions, on each real hierarchy and with its classes shuffled.",
    "Two dot plots that compare real and shuffled hierarchies on each set.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
lines = []
for name in study.records("conditions")["dataset"].unique():
    near, cosine = (
        [study.text("conditions", m, dataset=name, method=t) for t in (REAL, SHUFFLED)]
        for m in ("clustered", "cosine")
    )
    lines.append(
        f"- {plain(name)}: the image's own synset is the nearest in {near[0]} of pairs, against "
        f"{near[1]} when shuffled. The mean cosine is {cosine[0]}, against {cosine[1]}."
    )
study.say("\n".join(lines))

# %% [markdown]
# Only the gap to the control says anything about the hierarchy. If two siblings have equal norms,
# their difference is orthogonal to their mean whatever they depict.

# %% tags=["remove-input"]
study.check("conditions")

# %% tags=["remove-cell"]
study.save()
