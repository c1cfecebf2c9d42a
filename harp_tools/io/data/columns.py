"""What people and the public corpora call the columns that we read."""

import re

import pandas as pd

from harp_tools.io.data.flags import is_flags

_NUMBERED = "(ids?|no|nr|num|number|code|key|uid|identifier)"
_PERSON = "(patients?|subjects?|subj|participant|person|pat|pt)"
#: For each role, patterns of a column's `key`, in order of preference.
NAMES = {
    "id": ("id",),
    "image": (
        "image", "file", "filename", "path",
        "(image|img|file|dicom|png|jpg)(file)?(path|name|file)|pathtoimage|fname|img|images",
        "(image|img|dicom)(index|id)|sopinstanceuid",
    ),
    "patient": (
        "patient", "patientid",
        f"(anon[a-z]*|deid[a-z]*|hashed|unique)?{_PERSON}{_NUMBERED}(dicom)?|id{_PERSON}",
        "mrn|medicalrecordnumber", f"{_PERSON}|pid",
    ),
    "study": ("study", "studyid", f"(study|studyinstance|exam|accession){_NUMBERED}|accession"),
    "split": ("split", "(data|dataset|official)?(splits?|set|subset|partition)(id|name)?|fold"),
    "view": (
        "view", "frontallateral", "projection",
        "view(position|name|type|code)(dicom)?|views|appa|position",
    ),
    "labels": (
        "concepts", "label", "labels", "findinglabels?|concept|labelnames?",
        "finding|classname", "findings|class|classes|diagnos[ie]s|patholog(y|ies)|diseases?|tags",
    ),
    "text": ("text", "report", "findings", "impression", "reporttext"),
}  # fmt: skip
#: Columns about the patient or the annotation, which are no concepts even if they hold 0 and 1.
ABOUT = re.compile(
    "(patient)?(sex|gender|age)(dicom)?|followup|k?fold|is(train|val|valid|test)|index"
    "|(class|rad|reader|label|annotator)id|reader|[xy](min|max)"
)
_ANY = re.compile("|".join(pattern for patterns in NAMES.values() for pattern in patterns))


def key(name: str) -> str:
    """A name's letters and digits in lower case, so that `Patient ID` equals `patient_id`."""
    return "".join(filter(str.isalnum, name.casefold()))


def words(name: str) -> list[str]:
    """`caseID` and `case_id` are `case` and `id`. Digits are no words."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_known(name: str) -> bool:
    # With a separator in it, it is a header that was cut at another one: `patient;id`.
    return not re.search("[,;\\t|]", name) and bool(_ANY.fullmatch(key(name)))


def candidates(table: pd.DataFrame, role: str) -> list[str]:
    """The columns whose names fit the role, the likeliest first."""
    fitting = [name for p in NAMES[role] for name in table.columns if re.fullmatch(p, key(name))]
    return sorted(fitting, key=lambda name: name != role)


def is_ticked(column: pd.Series) -> bool:
    """Whether the column holds a concept's flags, though its name may be `path` or `person`."""
    return not column.is_unique and is_flags(column)
