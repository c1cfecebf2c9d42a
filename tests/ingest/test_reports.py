"""Reports as people write them. Every one is invented.

An answer lists all the findings that a report mentions: `-` marks a denied one, `?` a doubted one.
"""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harp_tools.ingest.reports.matcher import make_matcher
from harp_tools.ingest.reports.sections import findings_text
from harp_tools.io.ontologies import load_ontology

CHEST = load_ontology()
MATCH = make_matcher(CHEST)
NAMES = {
    "ptx": "pneumothorax", "eff": "pleural effusion", "big": "cardiomegaly", "pna": "pneumonia",
    "con": "consolidation", "ede": "pulmonary edema", "ate": "atelectasis", "nod": "nodule",
    "tube": "chest tube", "pace": "pacemaker", "emp": "emphysema", "rib": "rib fracture",
    "fx": "fracture", "ett": "endotracheal tube",
}  # fmt: skip
SHORT = {CHEST.find(name): short for short, name in NAMES.items()}
quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def read(report):
    if (text := findings_text(report)) is None:
        return None
    marked = zip(("", "?", "-"), MATCH(text), strict=True)
    return {mark + SHORT[v] for mark, found in marked for v in found if v in SHORT}


# Each group is an answer, and then the reports that have it.
CASES = [
    # Checklists
    (
        "-ptx eff",
        "Pneumothorax: No, Effusion: Yes",
        "Pneumothorax: No Pleural effusion: Yes",
        "pneumothorax: no pleural effusion: yes",
        "PNEUMOTHORAX: NO PLEURAL EFFUSION: YES",
        "Pneumothorax: Negative. Effusion: Present.",
        "Effusion: yes; pneumothorax: no",
        "Pneumothorax: no | Effusion: yes",
        "Pneumothorax - absent, effusion - present",
        "Effusion - present, pneumothorax - absent",
        "Pneumothorax absent, effusion present",
        "Pneumothorax\tNo\nEffusion\tYes",
        "pneumothorax no\neffusion yes",
        "Pneumothorax-no\nEffusion-yes",
        "Pneumothorax: 0\nEffusion: 1",
        "Pneumothorax (-)\nEffusion (+)",
        "Pneumothorax: -\nEffusion: +",
        "Is there a pneumothorax? No. Is there an effusion? Yes.",
        "[ ] Pneumothorax\n[x] Effusion",
        "- [ ] pneumothorax\n- [X] effusion",
        "[] Pneumothorax [x] Effusion",
        "☐ Pneumothorax ☒ Effusion",
        "Pneumothorax [ ]\nEffusion [x]",
        "Pneumothorax: [ ] Yes [x] No\nEffusion: [x] Yes [ ] No",
        "Pneumothorax: Yes [ ] No [x]\nEffusion: Yes [x] No [ ]",
        "Pneumothorax:\n[ ] Yes\n[x] No\nEffusion:\n[x] Yes\n[ ] No",
        "[x] No pneumothorax\n[ ] No effusion\n[x] Effusion",
        "Pneumothorax: No pneumothorax is seen.\nEffusion: none on the left, small on the right",
        "Pneumothorax: none (skin fold)\nEffusion: not loculated",
        "Pneumothorax: No\nEdema:\nEffusion: Yes",
        "Pleura:\n  Pneumothorax: no\n  Effusion: yes",
        "Pleura: Pneumothorax: no. Effusion: yes.",
        "Pneumothorax:\n Right: none\n Left: none\nEffusion:\n- Right: none\n- Left: small",
        "Pneumothorax:\n\nNo\n\nEffusion:\n\nYes",
        "Pneumothorax:\nNo pneumothorax.\nEffusion:\nThere is a small one.",
        "Pneumothorax, no\nEffusion, yes",
        "Pneumothorax; no\nEffusion; yes",
        "1. Pneumothorax: No 2. Effusion: Yes",
        "Present: effusion\nAbsent: pneumothorax",
        "Effusion - no pneumothorax",
        "Effusion: no pneumothorax",
        "Pneumothorax: No, but there is an effusion",
        "| Finding | Answer |\n|---|---|\n| Pneumothorax | No |\n| Effusion | Yes |",
    ),
    ("-ptx -eff", "Pneumothorax/effusion: none", "Pneumothorax, effusion: no"),
    ("-rib", "Fracture: no rib fracture"),
    ("big", "Heart: enlarged", "Heart size: mildly enlarged", "Heart enlarged: yes"),
    ("-big", "Heart: not enlarged", "Heart enlarged: no", "The heart is no longer enlarged"),
    ("nod", "Nodule (1)", "Nodule: 1 cm", "Nodule: no growth"),
    # Lists
    (
        "-ptx -eff big",
        "No evidence of:\n- pneumothorax\n- effusion\n\nCardiomegaly.",
        "No evidence of\n- pneumothorax\n- effusion\nCardiomegaly",
        "Cardiomegaly with no evidence of:\n- pneumothorax\n- effusion",
        "Cardiomegaly with no evidence of: pneumothorax, effusion",
        "No pneumothorax or effusion Mild cardiomegaly",
        "THERE IS NO EVIDENCE OF EFFUSION OR PNEUMOTHORAX\nCARDIOMEGALY.",
        "Negative for:\n\n1. Pneumothorax\n2. Effusion\nCardiomegaly",
        "Absent:\nPneumothorax\nEffusion\nPresent:\nCardiomegaly",
        "The following are not seen:\n* Pneumothorax\n* Effusion\nHeart: enlarged",
        "No evidence of: pneumothorax, effusion. Cardiomegaly.",
        "1. No pneumothorax or\n   effusion\n2. Cardiomegaly",
        "- No pneumothorax\n  or effusion\n- Cardiomegaly",
        "1) No pneumothorax 2) No effusion 3) Cardiomegaly",
        "1. No pneumothorax 2. No effusion 3. Cardiomegaly",
        "• No pneumothorax • No effusion • Cardiomegaly",
        "- No pneumothorax - No effusion - Cardiomegaly",
        "<ul><li>No pneumothorax or effusion</li><li>Cardiomegaly</li></ul>",
        "Pleura: No pneumothorax or effusion\nHeart: Cardiomegaly",
        "Pleura: No pneumothorax or effusion Heart: Cardiomegaly",
        "pleura: no pneumothorax or effusion, heart: cardiomegaly",
        "Pleura: No\n pneumothorax or effusion.\nHeart: Cardiomegaly.",
        "Pneumothorax absent\nEffusion not seen\nCardiomegaly",
        "Cardiomegaly\nPneumothorax has resolved\nEffusion has resolved",
        "no pneumothorax on the left\ncardiomegaly\nno effusion",
        "No Pneumothorax or Pleural\nEffusion\nCardiomegaly",
        "No pneumothorax or pleural\nEffusion\nCardiomegaly",
        "No pneumothorax\ncardiomegaly\nno effusion.",
    ),
    ("-ptx ett", "No pneumothorax\nET tube in place", "No pneumothorax\nEndotracheal tube"),
    # How far a cue reaches
    (
        "-tube ptx",
        "Interval removal of the chest tube with new large pneumothorax.",
        "After removal of the chest tube there is a new pneumothorax.",
        "Following removal of the chest tube, pneumothorax and scarring.",
        "Since removal of the chest tube the pneumothorax has grown.",
        "Removal of the chest tube has resulted in a pneumothorax.",
        "Removal of the chest tube and development of a pneumothorax.",
        "Chest tube removed, pneumothorax persists.",
        "The chest tube has been removed and a pneumothorax has developed.",
        "Pneumothorax after chest tube removal.",
        "Pneumothorax after the chest tube was removed.",
        "The pneumothorax is larger and the chest tube has been removed.",
        "No chest tube despite the pneumothorax.",
    ),
    (
        "tube -ptx",
        "No pneumothorax after chest tube placement.",
        "No pneumothorax following insertion of a chest tube.",
        "No pneumothorax status post chest tube.",
        "No pneumothorax s/p chest tube.",
        "No pneumothorax prior to chest tube placement.",
        "No pneumothorax in the presence of a chest tube.",
        "No pneumothorax post chest tube insertion.",
        "No pneumothorax with the chest tube in place.",
        "No pneumothorax and the chest tube is in place.",
        "No pneumothorax, chest tube remains.",
        "No pneumothorax, chest tube in place.",
        "Resolution of the pneumothorax after chest tube placement.",
        "The pneumothorax has resolved with a chest tube.",
        "Chest tube in place without pneumothorax.",
        "Chest tube in place and pneumothorax resolved.",
    ),
    (
        "-ptx eff",
        "No pneumothorax and a small effusion.",
        "No pneumothorax, large effusion.",
        "No pneumothorax, effusion is present.",
        "No pneumothorax, the effusion is larger.",
        "There is no pneumothorax and effusion is seen.",
        "Effusion is present and pneumothorax is not seen.",
        "Resolved left pneumothorax with persistent effusion.",
        "No pneumothorax in this patient with an effusion.",
        "No pneumothorax or change in the effusion.",
        "No prior study, effusion is noted. No pneumothorax.",
        "No pneumothorax while the effusion grows.",
        "No pneumothorax, small effusion without loculation or septation.",
    ),
    (
        "-ptx -eff",
        "No pneumothorax and effusion.",
        "No pneumothorax or large effusion.",
        "No scarring, large effusion, or pneumothorax is seen.",
        "No evidence of persistent pneumothorax or new effusion.",
        "Resolution of the right effusion and left pneumothorax.",
        "The pneumothorax and a small effusion have resolved.",
        "Neither pneumothorax nor effusion.",
        "No opacity consistent with effusion or pneumothorax.",
    ),
    ("-tube -ett", "Removal of the endotracheal tube and the chest tube."),
    ("-tube pace", "Removal of the chest tube and placement of a pacemaker."),
    ("-tube -ptx", "No pneumothorax after removal of the chest tube."),
    ("-eff ?pna", "No effusion, possible pneumonia.", "No effusion, pneumonia cannot be excluded."),
    (
        "?ede ?pna",
        "Neither edema nor pneumonia can be excluded.",
        "Differential:\n- edema\n- pneumonia",
    ),
    ("-rib", "No new, displaced rib fracture is seen."),
    ("-ede", "The edema, which was mild, has resolved."),
    # Wordings of a denial or a doubt
    (
        "-ptx",
        "I don't see a pneumothorax.",
        "I don’t think there is a pneumothorax.",
        "There isnt any pneumothorax.",
        "We can't identify a pneumothorax.",
        "I haven't seen a pneumothorax.",
        "The film doesn't show a pneumothorax.",
        "A pneumothorax isn't seen.",
        "A pneumothorax cannot be seen.",
        "Pneumothorax is not definitely identified.",
        "The pneumothorax is not seen on this study.",
        "The pneumothorax is no longer clearly visible.",
        "The pneumothorax has now completely resolved.",
        "Pneumothorax has been excluded.",
        "Pneumothorax was effectively ruled out.",
        "This excludes a pneumothorax.",
        "Lungs w/o pneumothorax.",
        "The film fails to show a pneumothorax.",
        "There is no longer a pneumothorax.",
        "No new or worsening pneumothorax.",
    ),
    (
        "ptx",
        "The pneumothorax has not yet resolved.",
        "The pneumothorax hasn't fully resolved.",
        "The pneumothorax has not, as yet, completely resolved.",
        "The pneumothorax has almost completely resolved.",
        "The pneumothorax has only partially resolved.",
        "The pneumothorax has yet to resolve.",
        "Near-complete resolution of the pneumothorax.",
        "No resolution of the pneumothorax.",
        "Follow up to ensure resolution of the pneumothorax.",
        "No appreciable interval change in the pneumothorax.",
        "The pneumothorax was not seen on the prior film.",
        "The pneumothorax is not well seen.",
    ),
    (
        "tube",
        "The chest tube has not been removed.",
        "The chest tube wasn't removed.",
        "The chest tube should be removed.",
    ),
    (
        "?pna",
        "Pneumonia cannot be totally excluded.",
        "Pneumonia can't be ruled out.",
        "Pneumonia is not definitively excluded.",
        "Pneumonia has not yet been ruled out.",
        "Pneumonia cannot, on this single view, be excluded.",
        "Pneumonia cannot with certainty be excluded.",
        "Pneumonia could not be excluded.",
        "Pneumonia is difficult to exclude.",
        "Pneumonia should be excluded.",
        "Pneumonia to be ruled out.",
        "Pneumonia may have resolved.",
        "The film does not exclude pneumonia.",
        "This doesn't entirely rule out pneumonia.",
        "Unable to completely exclude an early pneumonia.",
        "It is not possible to exclude pneumonia.",
        "R/O pneumonia.",
        "There is possible pneumonia.",
        "Suspected left lower lobe pneumonia.",
        "Pneumonia is suspected.",
    ),
    # Sections that count
    (
        "eff -pna",
        " FINAL REPORT\n HISTORY:  Edema.\n \n CHEST, TWO VIEWS:  Effusion.\n \n"
        " IMPRESSION:  No pneumonia.",
        " FINAL REPORT\n HISTORY:  Edema.\n \n COMPARISON:  ___.\n \n Effusion.\n \n"
        " IMPRESSION:  No pneumonia.",
        " REASON FOR EXAMINATION:  Edema.\n \n One view.\n \n Effusion.\n \n No pneumonia.",
        " HISTORY:  Edema.\n \n Effusion.\n \n No pneumonia.\n \n RECOMMENDATION: Exclude nodule.",
        " HISTORY:  Edema.\n \n SINGLE PORTABLE FILM:  Effusion.  No pneumonia.",
        " HISTORY:  Edema.\n AP AND LATERAL CHEST EXAM (2 VIEWS):  Effusion.  No pneumonia.",
        "History: edema\nChest X-ray: Effusion. No pneumonia.",
        " HISTORY:  Edema.\n \n PORTABLE CHEST, ___ AT 10:15 AM:  Effusion.  No pneumonia.",
        " PROVISIONAL FINDINGS IMPRESSION (PFI): ___ 2:10 PM\n  Edema.\n ______\n FINAL REPORT\n"
        " FINDINGS:  Effusion.  No pneumonia.",
        " WET READ: ___\n  IMPRESSION: Edema.\n \n Nodule.\n FINAL REPORT\n"
        " Effusion. No pneumonia.",
        " FINAL REPORT\n PORTABLE CHEST\n \n Effusion.\n \n IMPRESSION: No pneumonia.",
        "HISTORY: Edema.\n\nOld nodule.\n\nFINDINGS: Effusion. No pneumonia.",
        "HISTORY: Edema.\n\nOld nodule.\n\nCOMPARISON: None.\nEffusion. No pneumonia.",
        "HISTORY: Edema.\nLUNGS: No pneumonia.\nPLEURA: Effusion.",
        "HISTORY: Edema.\nPneumonia: No\nEffusion: Yes",
        "History:\nEdema: yes\nHeart: pacemaker\nFindings:\nPneumonia: No\nEffusion: Yes",
        "HISTORY Edema. FINDINGS Effusion. IMPRESSION No pneumonia.",
        "HISTORY EDEMA\nFINDINGS EFFUSION\nNO PNEUMONIA",
        "Diagnosis: edema\nFindings: no pneumonia\nDiagnosis: effusion",
        "Technique: PA\nPleura: effusion\nOther findings: no pneumonia",
        "History: edema Findings: effusion Impression: no pneumonia",
        "Effusion. No pneumonia.\nRecommendation: exclude nodule.",
        "FINDINGS: Effusion.\nComparison: none.\nLungs: No pneumonia.",
        "FINDINGS: Effusion. No pneumonia.\n\nFinal report",
        "FINDINGS: Compression: effusion.\nPatient rotation: none.\nNo pneumonia.",
        "Findings suggest nothing new. Effusion. No pneumonia.",
        "FINDINGS: The effusion is larger than on the\ncomparison\nstudy. No pneumonia.",
        "FINDINGS: Effusion on this study: no pneumonia.",
        "FINDINGS:\nComparison: CT with edema. Effusion. No pneumonia.",
        "FINDINGS: Limited study: effusion. No pneumonia.",
        "FINDINGS: Effusion. In comparison with the prior: no pneumonia.",
    ),
    ("", "Normal.", "FINDINGS: None", "No acute findings.", "Negative", "Pneumothorax: N/A\nClear"),
    # Verdicts
    ("-ptx", "Pneumothorax is negative", "Pneumothorax? No.", "Pneumothorax. No.",
     "Pneumothorax was denied.", "Pneumothorax: -ve", "Pneumothorax -ve", "Negative pneumothorax.",
     "Pneumothorax: normal", "Pneumothorax: WNL", "Pneumothorax - unremarkable",
     "Nil pneumothorax.", "Ø pneumothorax", "Pneumothorax is undetectable.",
     "Evaluation for pneumothorax is negative.", "Findings inconsistent with pneumothorax."),
    ("-ptx eff", "Pneumothorax is negative and effusion is positive.",
     "Pneumothorax no, effusion yes",
     "Effusion present, pneumothorax negative.", "No pneumothorax, positive for effusion.",
     "No pneumothorax | Small effusion", "Pneumothorax\nNo\nEffusion\nYes\nNodule\nN/A",
     "No&nbsp;pneumothorax.&nbsp;Effusion.",
     r"HISTORY: edema\nFINDINGS: No pneumothorax\nEffusion"),
    ("-ptx -eff", "Pneumothorax and pleural effusion are negative."),
    ("?ptx", "Indeterminate for pneumothorax.", "Doubtful pneumothorax",
     "Pneumothorax cannot be assessed.", "Recommend CT to look for pneumothorax."),
    ("pna", "Gram negative pneumonia.", "Pneumonia, cultures negative.", "Pneumonia, nil else."),
    ("eff", "Effusion and the remainder is negative.", "Effusion of doubtful significance.",
     "Given the effusion the heart size cannot be assessed.", "Effusion, otherwise negative."),
    # Findings that run on from the preamble
    (
        "eff -pna",
        "STUDY: Chest PA. No pneumonia. Small effusion.",
        "STUDY: CHEST PA. SMALL EFFUSION. IMPRESSION: NO PNEUMONIA.",
        "TECHNIQUE: PA. Two images were obtained. The frontal view shows effusion. No pneumonia.",
        "EXAM: CXR. HISTORY: edema. COMPARISON: None. Effusion. No pneumonia.",
        "TECHNIQUE: Portable chest. Effusion. No pneumonia. COMPARISON: none.",
        "COMPARISON: Jan. 3, by Dr. Other. CT from 2011 showed edema. Effusion. No pneumonia.",
        "HISTORY: edema\nEXAM: CXR\nSmall effusion. No pneumonia.",
        "HISTORY: edema. Lungs: effusion. No pneumonia.",
        "history: edema findings: effusion impression: no pneumonia",
        "FINDINGS: Effusion. No pneumonia.\nICD-10: J81 edema",
    ),
]  # fmt: skip


@pytest.mark.parametrize(
    ("report", "answer"), [(report, answer) for answer, *reports in CASES for report in reports]
)
def test_a_report_has_its_answer(report, answer):
    assert read(report) == set(answer.split())


@pytest.mark.parametrize("layout", ["{}: {}", "{} - {}", "{} = {}", "{} ({})", "{}? {}", "{}—{}",
                                    "| {} | {} |", "{}:\n{}", "{} ..... {}",
                                    "**{}:** {}"])  # fmt: skip
def test_every_answer_in_every_layout(layout):
    answers = {
        "-ptx": "No|NO|no.|N|None|Absent|negative|Not seen|None identified|No evidence|nil|false"
        "|not present|Ruled out|Resolved|neg|denied|undetected|no evidence for this",
        "ptx": "Yes|Y|present|Positive|small|Yes, left|no change|unchanged|not resolved|Large",
        "?ptx": "Possible|equivocal|Indeterminate|cannot be excluded|maybe|suspected",
        "": "N/A|n/a|not assessed|Unknown",
    }
    for expected, values in answers.items():
        for value in values.split("|"):
            lines = [("Edema", "No"), ("Pneumothorax", value), ("Effusion", "Yes")]
            report = "\n".join(layout.format(*line) for line in lines)
            assert read(report) == {"-ede", "eff", *expected.split()}, report


@pytest.mark.parametrize("marker", ["", "- ", "-", "* ", "• ", "•", "– ", "{}. ", "{}) ", "({}) ",
                                    "{}.", "{} - ", "a. ", "  + "])  # fmt: skip
@pytest.mark.parametrize("case", [str, str.upper, str.lower, str.title])
def test_a_denial_ends_with_its_line(marker, case):
    lines = ["No pneumothorax", "Large pleural effusion", "No focal consolidation", "Cardiomegaly"]
    listed = [marker.format(n) + case(line) for n, line in enumerate(lines, 1)]
    for report in ("\n".join(listed), "FINDINGS: " + "\r\n".join(listed) + "."):
        assert read(report) == {"-ptx", "eff", "-con", "big"}, report


PROSE = {
    "There is no focal airspace consolidation, pleural effusion or pneumothorax.": "-con -eff -ptx",
    "The heart is mildly enlarged.": "big",
    "No displaced rib fracture is identified.": "-rib",
    "Superimposed pneumonia cannot be entirely excluded.": "?pna",
    "The previously seen pulmonary edema has resolved.": "-ede",
    "There is no evidence to suggest a left lower lobe nodule.": "-nod",
    "The chest tube has not been removed.": "tube",
    "No change in the bibasilar atelectasis.": "ate",
}


@quick
@given(
    st.lists(st.sampled_from(list(PROSE)), min_size=1, unique=True),
    st.integers(14, 80),
    st.sampled_from([str, str.upper, str.lower]),
)
def test_wrapping_changes_nothing(sentences, width, case):
    wrapped = textwrap.fill(case(" ".join(sentences)), width, break_long_words=False)
    assert read(f"FINDINGS:\n{wrapped}") == {a for s in sentences for a in PROSE[s].split()}


@pytest.mark.parametrize("layout", ["{}: ", "{}:\n", "{}\n", "{}\n\n", "## {}\n", "### {}:\n\n",
                                    "**{}**\n", "**{}:** ", "**{}**: ", "**{}** ", "__{}__\n",
                                    "{}\n-----\n", "{} - ", "[{}]\n", "=== {} ===\n", "2. {}\n",
                                    "<b>{}</b><br>", "{} : "])  # fmt: skip
@pytest.mark.parametrize("case", [str, str.upper, str.lower, str.title])
def test_headers(layout, case):
    for history, findings in [
        ("History", "Findings"),
        ("Clinical indications", "Report"),
        ("Reason for exam", "Impression"),
        ("Clinical details", "Findings and impression"),
        ("Past medical history", "Conclusions"),
        ("Indicaton", "Findngs"),
    ]:
        for stop in (".\n", "\n", ".\n\n"):
            parts = (history, "Treated for pneumonia"), (findings, "Mild cardiomegaly")
            parts += (("Recommendations", "Look for a nodule"),)
            report = "".join(layout.format(case(name)) + text + stop for name, text in parts)
            assert MATCH(findings_text(report) or "").present == {CHEST.find(NAMES["big"])}, report


@pytest.mark.parametrize(
    "report",
    ["N/A", "n/a.", "NA", "None", "null", "nan", "-", "???", "Pending", "Report not available.",
     "No report", "FINDINGS: N/A\nIMPRESSION: N/A", "Impression: see above", "XXXX.", "Findings",
     "Pneumothorax: N/A\nEffusion: N/A", "Pneumothorax:\nEffusion:", "History\nPneumonia.",
     "TECHNIQUE: PA. Two images were obtained.", "HISTORY: Cough. Treated for pneumonia.",
     "CHEST X-RAY\nPatient: Ann Other\nHistory: edema", " WET READ: Edema.\n FINAL REPORT\n",
     " WET READ:\n IMPRESSION: Edema.\n FINAL REPORT\n HISTORY: Cough."],
)  # fmt: skip
def test_nothing_usable_is_unknown_and_not_healthy(report):
    assert findings_text(report) is None


PARTS = [
    *("\n\n", "**", "[x]", "[ ]", "1.", *"\n :.,?-()|éİ"),
    *(" no ", " not ", " and ", " or ", " which ", " with ", " is ", " seen ", " resolved ", "yes"),
    *(" removal of ", " excluded ", " edema ", " heart ", "FINDINGS", "History", "N/A", " there "),
]


@quick
@given(st.lists(st.sampled_from(PARTS), max_size=25).map("".join))
def test_any_text_is_read_and_does_not_reach_the_next_section(text):
    assert "emp" in read(f"{text}\n\nIMPRESSION: Emphysema.")
    present, uncertain, negated = MATCH(text)
    assert not (present & uncertain or present & negated or uncertain & negated)


@pytest.mark.parametrize(
    ("label", "report"),
    [
        ("dish", "A dish lies on the bed."),
        ("shift", "Discussed with the night shift."),
        ("clip", "A hair clip is seen."),
        ("clips", "Cine clips were saved."),
        ("blister", "A skin blister is marked."),
        ("markings", "Normal markings."),
        ("sulcus", "Superior sulcus tumor."),
        ("icd", "Coded under ICD 10."),
        ("bullet", "See the first bullet."),
        ("piercing", "Piercing pain."),
    ],
)
def test_a_risky_word_is_a_label_but_no_mention(label, report):
    assert CHEST.find(label) is not None
    assert CHEST.find(label) not in frozenset().union(*MATCH(report))
