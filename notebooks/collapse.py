# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which of HARP's two changes matters?
#
# The paper's baseline pulls single atoms towards findings, by flat (Euclidean) distance. HARP pulls whole
# images (*samples*), by curved (Poincaré) distance, so anyone who builds on it needs to know which change to keep.
#
# ```{include} ../results/collapse/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import introduced, listed, relative
from harp_tools.study.experiments.claims import COLLAPSED
from harp_tools.study.experiments.verdicts import survives
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
curvature: Optional[float] = None  # Curvature c of the ball.
head_scale: Optional[float] = None  # Typical norm of a row of a `small` head at the start.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
import numpy as np

from harp_core import losses, metrics
from harp_tools.study import Study, arm
from harp_tools.study.experiments.diagnostics import assignments

study = Study("collapse", globals())
cells = ["atom-euclidean", "atom-poincare", "sample-euclidean", "harp"]
study.train(["plain", *cells])
study.score("factorial", ["plain", *cells], "cfs", "dw")


def first_loss(method):
    _, mu, mask, c = study.run(method, split="train").targets
    return losses.sample(0 * mu, mu, mask, c).item()  # a small head puts every row at the origin


ratio = first_loss("harp") / first_loss("sample-euclidean")
matched = float(f"{study.preset.lambda_s * ratio:.2g}")
extra = arm("sample-euclidean", "Sample Euclidean, matched", lambda_s=matched)
study.train(extra)
study.score("matched", [extra, "harp"], "cfs")

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.6)
records = study.records(["factorial", "matched"], metric="cfs").drop_duplicates("method")
plots.dots(axes, records, xlabel="Atoms per finding (CFS)")
study.figure(
    figure,
    "Each combination, with 95% intervals over patients and seeds. Atom Euclidean is the baseline. "
    "The last line is the flat pull, made as strong as HARP's.",
    "Dot plot of CFS for each method.",
)
caption = "The four combinations, and the plain dictionary. The paper has no such table."
study.table("factorial", CFS[:2], caption, more=[*CFS, "dw"])
caption = f"Aligning samples at equal strength: a Euclidean λ_s of {matched:g}."
study.table("matched", CFS[:2], caption, more=CFS)

# %% [markdown]
# Squared Poincaré distances are many times larger than Euclidean ones, so the same $\lambda_s$ pulls
# harder in the ball. The *matched* line raises the Euclidean weight until the two alignment terms are
# equal at the first training step.
#
# ## The two-by-two
#
# The paper argues that the two changes interact, and names [these four cells](objective.ipynb) as its
# main gap. Here they become effects, at one weight, where a negative value is a lower CFS. None says that
# the reports are the cause, which is [the controls'](controls.ipynb) question.


# %%
def log_cfs(run):
    return np.log(np.nanmean(metrics.cfs(run.codes, run.labels[:, run.concepts])))


runs = [study.runs(cell) for cell in cells]
logs = [[run.replicates(log_cfs) for run in by_seed] for by_seed in runs]
contrasts = {
    "Samples, against atoms": (-0.5, -0.5, 0.5, 0.5),
    "Poincaré, against Euclidean": (-0.5, 0.5, -0.5, 0.5),
    "Interaction": (1, -1, -1, 1),
}
every = [run for by_seed in runs for run in by_seed]
for label, signs in contrasts.items():
    effect = np.expm1(np.tensordot(signs, logs, 1))  # a ratio of geometric means, less 1
    study.record("effects", "effect", effect, runs=every, method=label, **every[0].where)

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "effects",
    ["effect"],
    "Main effects, averaged over the other factor. The interaction is how much more the Poincaré "
    "metric changes CFS for samples than for atoms.",
    rows={"method": "Contrast"},
)

# %% tags=["remove-input"]
study.check("factorial", "effects", "matched")

# %% [markdown]
# ## Do atom-level prototypes collapse?
#
# The atom-level methods pull each atom's projection towards its nearest concept. $H(\phi)$ is the
# entropy, in nats, of that assignment: 0 when all atoms share one concept. The paper reports this
# collapse for the Poincaré variant, and leaves the Euclidean variant's entropy blank. We follow both
# from before the first step.
#
# ```{literalinclude} ../../harp_core/training.py
# :pyobject: assignment_entropy
# ```
#
# The *head* $\pi$ is the layer that makes that projection. Ours starts small, so every atom starts near
# the origin, and may share one concept before any training. That is our choice, not the paper's, so we
# also try larger starts.

# %%
methods, starts = ("atom-euclidean", "atom-poincare"), {}
scales = (study.preset.head_scale, 1.0, 3.0)
for method in methods:
    usual = arm(method)
    wider = [arm(method, f"{usual.label}, start {s:g}", head_scale=s, seeds=1) for s in scales[1:]]
    starts[method] = [usual, *wider]
arms = [one for group in starts.values() for one in group]
study.train(arms)
assignments(study, "table-5-atoms", arms)
study.score("table-5-atoms", [*arms, "harp"], "cfs")
study.score("table-5-atoms", [*methods, "harp"], "dw")

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-5-atoms",
    ["cfs", "cfs_null", "entropy_start", "entropy"],
    "Table 5, the atom-level rows. “Start” is the typical norm of the head's first outputs; "
    f"the preset's is {study.preset.head_scale:g}. Only a fall to zero shows that training caused a collapse.",
    more=CFS,
    main=True,
)

figure, panels = plots.canvas(2, height=2.9, sharey=True)
for axes, method in zip(panels, methods, strict=True):
    for one, scale, dashes in zip(starts[method], scales, ("-", "--", ":"), strict=True):
        trace = study.records("table-5-atoms", metric="entropy_trace", method=one.label)
        plots.lines(axes, trace, "Step", marker="", linestyle=dashes, label=f"Start {scale:g}")
    plots.log_axis(axes, (0, 1, 10, 100))
    axes.set(title=arm(method).label, xlim=(0, None))
    axes.legend()
study.figure(
    figure,
    "Assignment entropy from step 0, for three sizes of the head at the start. Lines at 0 lie on "
    "top of each other: every atom has the same concept.",
    "Two line plots of assignment entropy against the training step, one for each geometry.",
)

# %% [markdown]
# ## Where the atoms go

# %% tags=["hide-input", "nbval-ignore-output"]
study.table(
    "table-5-atoms",
    ["prototypes", "top_share", "top_concept"],
    "The concepts in use after training. Depth 0 is the root.",
    name="destinations",
)
study.table(
    "table-5-atoms",
    ["dw"],
    "Table 5, retrieval by the common readout. Below a random list's score, which the chapter on "
    "fragmentation gives, it ranks nothing.",
    name="table-5-atoms-retrieval",
)

# %% tags=["remove-input", "nbval-ignore-output"]
ends = study.records("table-5-atoms", metric="entropy").set_index("method")["value"]
contrast = [
    f"{scale:g}"
    for scale, flat, curved in zip(scales, *starts.values(), strict=True)
    if ends[curved.label] < COLLAPSED <= ends[flat.label]
]
caveat = ""
if study.value("table-5-atoms", "entropy_start", method="Atom Euclidean") < COLLAPSED:
    caveat = (
        "From the preset's start the baseline is collapsed at step 0, so it cannot show whether the "
        "metric matters, and it may be a weaker baseline than the paper's."
    )
study.say(f"""
    The paper's contrast, in which only the Poincaré variant ends collapsed, appears
    {f"when the head starts at a norm of {listed(contrast)}" if contrast else "from none of these starts"}. {caveat}
""")

# %% [markdown]
# In either geometry the head can drive its loss to zero by sending every atom to one concept,
# without changing the dictionary. So collapse is a minimum of the prototype loss in both. Whether
# a run ends there depends on the start, and can depend on the metric, as the paper argues. Where H(φ) is
# already 0 at step 0, training did not cause it.
#
# A collapsed head need not ask anything of the dictionary, so an atom-level method can be a plain
# dictionary under another name. That is why the first table shows the plain dictionary beside the
# paper's baseline. But it can still move CFS, so compare the starts in Table 5 above.

# %% tags=["remove-input"]
study.check("table-5-atoms")

# %% tags=["remove-cell"]
cfs = {label: study.by_seed("factorial", "cfs", method=label) for label in records["method"]}
cfs[extra.label], base = study.by_seed("matched", "cfs", method=extra.label), cfs["Atom Euclidean"]
drop, strong = (1 - np.mean(cfs[label] / base) for label in ("HARP", extra.label))
lead = "The curved distance matters"
if survives(drop, strong):
    lead = "From our start, mostly a strong pull on whole images"
atomic = study.records("table-5-atoms", metric="cfs", method=list(ends.index))["value"].min()
began = study.records("table-5-atoms", metric="entropy_start").set_index("method")["value"]
collapsed = ends < COLLAPSED
study.summarise(f"""\
**{lead if drop > 0 else "Neither"}.** On {introduced(study.data.title)}, at an alignment weight of
{study.preset.lambda_s:g}, HARP's count of atoms per finding (CFS) is {relative(cfs["HARP"], base)} the baseline's.
With curved distance alone it is {relative(cfs["Atom Poincaré"], base)}, and with whole images alone
{relative(cfs["Sample Euclidean"], base)}; but curved distances pull harder, and an equally strong flat pull on whole images
gives **{relative(cfs[extra.label], base)}**. Of {len(ends)} ways to start a pull on single atoms, the best gives
{relative(atomic, base.mean())}, and {collapsed.sum()} end in the paper's *collapse*, with every atom on one finding.
Of those, {(collapsed & (began < COLLAPSED)).sum()} began so, before any training.
""")
study.save()
