"""A miniature UMLS release. Every id, name and relation in it is invented."""

from pathlib import Path

__all__ = ["CUI", "MARKER", "RELEASE", "name_row", "relation_row", "write_umls"]

#: Ends every preferred name, so that a test can see whether one has leaked.
MARKER = "qwvut"
RELEASE = "2099AA"
# Term, semantic type, parent, further synonyms. Anatomy is joined by part-of, the rest by is-a.
_TERMS = [
    ("chest finding", "T033", None),
    ("lung finding", "T033", "chest finding"),
    ("pleural finding", "T033", "chest finding"),
    ("heart finding", "T033", "chest finding"),
    ("bone finding", "T033", "chest finding"),
    ("cardiomegaly", "T033", "heart finding", "enlarged heart"),
    ("atelectasis", "T046", "lung finding"),
    ("edema", "T046", "lung finding"),
    ("consolidation", "T033", "lung finding"),
    ("pneumonia", "T047", "lung finding"),
    ("nodule", "T033", "lung finding"),
    ("emphysema", "T047", "lung finding"),
    ("pleural effusion", "T047", "pleural finding", "effusion"),
    ("pneumothorax", "T047", "pleural finding"),
    ("fracture", "T037", "bone finding"),
    ("thorax", "T029", None),
    ("lung", "T023", "thorax"),
    ("heart", "T023", "thorax"),
    ("lingula", "T023", "lung"),
    ("left ventricle", "T023", "heart"),
]
CUI = {term[0]: f"C{9000001 + number}" for number, term in enumerate(_TERMS)}


def name_row(cui, text, *, preferred=False, sab="SNOMEDCT_US", tty="SY", lat="ENG", suppress="N"):
    status = "P|L9|PF|S9|Y" if preferred else "S|L9|VO|S9|N"
    return f"{cui}|{lat}|{status}|A9||||{sab}|{tty}|9|{text}|0|{suppress}||\n"


def relation_row(first, rel, second, rela, *, sab="SNOMEDCT_US", suppress="N"):
    """A row that says what `second` is to `first`."""
    return f"{first}|A9|SCUI|{rel}|{second}|A9|SCUI|{rela}|R9||{sab}|{sab}|||{suppress}||\n"


def write_umls(folder) -> Path:
    """Write 20 concepts in three levels under `folder`/META, and return `folder`."""
    tables = {"MRCONSO": "", "MRSTY": "", "MRREL": ""}
    tables["MRDOC"] = f"RELEASE|umls.release.name|release_info|{RELEASE}|\n"
    for term, tui, parent, *synonyms in _TERMS:
        cui = CUI[term]
        tables["MRCONSO"] += "".join(name_row(cui, text) for text in (term, *synonyms))
        tables["MRCONSO"] += name_row(cui, f"{term.capitalize()} {MARKER}", preferred=True)
        tables["MRSTY"] += f"{cui}|{tui}|A9.9|Invented type|AT9||\n"
        if parent:
            down, up = ("part_of", "has_part") if tui == "T023" else ("isa", "inverse_isa")
            tables["MRREL"] += relation_row(CUI[parent], "CHD", cui, down)
            tables["MRREL"] += relation_row(cui, "PAR", CUI[parent], up)
    meta = Path(folder) / "META"
    meta.mkdir(parents=True, exist_ok=True)
    for table, text in tables.items():
        (meta / f"{table}.RRF").write_text(text, encoding="utf-8")
    return Path(folder)
