# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Could HARP have worked here?
#
# HARP can only gather a concept if the image's features say something about its report. Where they
# do not, real targets are as good as random, and a control must look like the method.
# **Target explained** tells the two cases apart. It compares the head's loss on held-out rows with
# that of the best constant, the Karcher mean $\bar\mu$ of the training targets:
#
# $$1 - \frac{\sum_i d_c(q_i, \mu_i)^2}{\sum_i d_c(\bar\mu, \mu_i)^2}.$$
#
# At 1 the head is exact. At 0 or below, it has learnt nothing that carries over. A head that trained
# on shuffled or constant targets is scored on the real ones. The measure is ours.
#
# ```{literalinclude} ../../harp_core/metrics.py
# :pyobject: target_errors
# ```
#
# Our hypothesis, from pilots: HARP has an effect of its own where target explained is high, and only
# a side effect where it is not. If real and shuffled targets look alike on this page too, it is wrong.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import plain, signed
from harp_tools.study.experiments.claims import REWIRED, SHUFFLED, Evidence, lowers
from harp_tools.study.experiments.verdicts import LEGEND
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.
classes: str = "cifar100"  # A set with one label for each row, and a hierarchy.csv.
strengths: list[float] = [0.125, 0.25, 0.5]  # The planted signal's length, as a share of a row's.

# %%
from harp_tools.study import Study, arm
from harp_tools.study.experiments.positive import on_classes, with_signal

study = Study("positive", globals())

# %% [markdown]
# ## Photographs under their own hierarchy
#
# These are real features, of real images whose classes they predict well. Each row's target is its
# class's place in the embedded hierarchy. Nothing else changes, except that τ falls to the size of a
# class.

# %%
photos = on_classes(study, classes)
unaligned, harp, shuffled = arm("plain"), arm("harp"), arm("harp", control="shuffled")
aligned = [harp, shuffled, arm("harp", control="rewired")]
photos.score("classes", [unaligned, *aligned])
photos.compare("classes", aligned, against=unaligned)
photos.compare("gain", harp, against=shuffled)

# %% [markdown]
# **How to read it.** Check first that target explained is above zero. Then HARP should lower CFS
# where shuffled targets do not. If the rewired hierarchy does as well as the real one, the labels
# matter and their relations do not.

# %% tags=["hide-input", "nbval-ignore-output"]
title = photos.data.title
study.table(
    "classes",
    [*CFS, "cfs_change"],
    "HARP on photographs. The change is against the plain dictionary. The last row deals the "
    "classes to the hierarchy's nodes at random.",
    note=f"{title}, {photos.data.encoder}, τ = {photos.preset.min_support}.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
e = Evidence(study, "classes", title)
(direction, labels), (_, hierarchy) = (lowers(e, "HARP", "Plain", [c]) for c in (SHUFFLED, REWIRED))
study.say(
    f"""
    On {plain(title)}, where the head explains {e.text("target_explained")} of its held-out targets,
    HARP changes CFS by **{e.text("cfs_change")}** ({e.interval("cfs_change")}), and shuffled targets by
    {e.text("cfs_change", SHUFFLED)}. A rewired hierarchy changes it by {e.text("cfs_change", REWIRED)}.
    """,
    summary=True,
)
study.say(f"""
    By [the verdicts' rules](claims.ipynb), with the plain dictionary as the baseline, the direction
    **{direction}**. The labels as its cause: **{labels}**. The hierarchy as its cause:
    **{hierarchy}**. {LEGEND * any(a.fragile for a in (direction, labels, hierarchy))}
""")

# %% tags=["remove-input"]
study.check("classes")

# %% [markdown]
# ## Radiographs with a planted signal
#
# **This section is SEMI-SYNTHETIC.** Each concept gets one random direction, which is added to the
# features of the rows that have it. The rows, reports and ontology stay real. At strength 0 the
# features are untouched.

# %%
for strength in (0, *strengths):
    corpus = with_signal(study, strength) if strength else study
    item = f"{strength:g}"
    arms = [arm("plain", item=item), *(arm("harp", control=c, item=item) for c in ("", "shuffled"))]
    corpus.score("signal", arms)
    corpus.compare("signal", arms[1:], against=arms[0])
    corpus.compare("gain", arms[1], against=arms[2])

# %% tags=["hide-input", "nbval-ignore-output"]
note = f"SEMI-SYNTHETIC above strength 0: {study.data.title} with a planted signal."
study.table(
    "signal",
    [*CFS, "cfs_change"],
    "SEMI-SYNTHETIC. HARP as the features come to predict the reports. The change is against the "
    "plain dictionary at the same strength.",
    rows={"item": "Strength", "method": "Method"},
    note=note,
)

# %% tags=["hide-input", "nbval-ignore-output"]
gains = study.records("gain", metric="cfs_change").set_index("item")
explained = study.records(["signal", "classes"], metric="target_explained", method="HARP")
gains["explained"] = explained.set_index("item")["value"]
planted = gains.drop("")
figure, axes = plots.canvas()
for part, label, drawn in (
    (planted, f"{study.data.title}; SEMI-SYNTHETIC above strength 0", plots.style("HARP")),
    (gains.loc[[""]], title, {"color": plots.PALETTE[1], "marker": "s"}),
):
    spans = [part["high"] - part["value"], part["value"] - part["low"]]
    axes.errorbar(part["explained"], -part["value"], spans, label=label, capsize=3, **drawn)
for item, row in planted.iterrows():
    axes.annotate(item, (row["explained"], -row["value"]), (6, -11), textcoords="offset points")
axes.axhline(0, color=plots.GREY, linestyle=":")
axes.axvline(0, color=plots.GREY, linestyle=":")
axes.set(xlabel="Target explained", ylabel="CFS below that with shuffled targets")
axes.yaxis.set_major_formatter("{x:.0%}")
plots.shared_legend(figure)
study.figure(
    figure,
    "What real targets gain over shuffled ones, against target explained, with 95% intervals over "
    "patients and seeds. The numbers are the strengths of the SEMI-SYNTHETIC signal.",
    "Line plot of the gain of real over shuffled targets against target explained.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
lines = [
    f"- At strength {item}, target explained is {signed(row['explained'], '.2f')}, and real targets change CFS "
    f"by {study.text('gain', 'cfs_change', item=item)} from shuffled ones "
    f"({study.interval('gain', 'cfs_change', item=item)})."
    for item, row in planted.iterrows()
]
study.say("\n".join(lines))
learnt, clear = gains["explained"] > 0, gains["high"] < 0
study.say(f"""
    Counting {plain(title)}, real targets clearly beat shuffled ones in **{(clear & learnt).sum()} of the
    {learnt.sum()}** cases in which target explained is above 0, and in {(clear & ~learnt).sum()} of
    the other {(~learnt).sum()}. The hypothesis predicts all of the first and none of the second. The largest gain is
    {-gains["value"].min():.1%}, and along the planted strengths it
    {"grows" if planted["value"].is_monotonic_decreasing else "does not grow steadily"} with target
    explained. So that measure tells whether HARP can have an effect of its own, and says little about
    its size.
""")

# %% [markdown]
# ## What follows, if you hold MIMIC-CXR
#
# [`harp train`](../training.md) prints target explained for your dictionary. The curve is a **rough
# guide** to what real targets may then gain over shuffled ones. It comes from one planted signal,
# which is linear, equally strong for every concept, and unrelated to the ontology. Real findings are
# none of these, so run the shuffled control too.

# %% tags=["remove-input"]
study.check("signal", "gain")
study.save()
