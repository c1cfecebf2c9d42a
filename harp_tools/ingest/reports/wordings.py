"""How reports word a concept, beyond an ontology's names and synonyms."""

import re
from collections.abc import Sequence
from functools import lru_cache

from harp_tools.ingest.reports.words import SIDES, word_set

#: Shorthand and everyday wordings, for any ontology that has a concept of the name. They are not
#: in chest.obo, because stored runs hold a digest of its synonyms.
WORDINGS = {
    "enteric tube": "ngt|ngts|ogt|njt|og tube|nj tube|ng catheter|gastric tube|nasoenteric tube"
    "|nasojejunal tube|nasoduodenal tube|esophagogastric tube|ryles tube|ryle's tube|dobbhoff",
    "central venous catheter": "cvc|cvcs|cvl|cv line|cvp line|cv catheter|central catheter|ij line"
    "|ij catheter|jugular catheter|jugular venous catheter|subclavian catheter|hickman",
    "dialysis catheter": "dialysis line|vascath|permcath|permacath",
    "pulmonary artery catheter": "swan-ganz|pa catheter",
    "endotracheal tube": "breathing tube|orotracheal tube",
    "tracheostomy tube": "trach|trach tube",
    "chest tube": "intercostal tube|intercostal catheter|pleural catheter|pleural pigtail"
    "|thoracic tube|thoracostomy catheter",
    "pacemaker": "ppm",
    "ground-glass opacity": "ggo|ggos|ground glass|groundglass|groundglass opacity",
    "airspace disease": "airspace shadowing|air space shadowing",
    "cardiomegaly": "cardiomegally",
    "pneumothorax": "ptx",
    "pneumonia": "pna",
    "heart failure": "ccf",
    "lobar collapse": "rul collapse|rml collapse|rll collapse|lul collapse|lll collapse"
    "|lingula collapse|lingular collapse",
    "elevated diaphragm": "diaphragm elevation|high hemidiaphragm|high-riding hemidiaphragm",
    "pulmonary hemorrhage": "lung hemorrhage",
}
_SAME = {"opacification": "opacity", "raised": "elevated", "drain": "tube", "collapsed": "collapse"}
_BRITISH = re.compile(
    r"(?<=[hnpcl])a(?=e[dmn])|o(?=e(?:dem|soph))|(?<=[mlv]o)u(?=r)|(?<=[lrt]i)s(?=ed$|ation)"
)

# Alone, these are findings of the lungs or pleura. Beside another site they are not.
_SITES = word_set(
    "joint articular shoulder glenohumeral acromioclavicular subacromial bursal elbow wrist hip"
    " knee suprapatellar ankle arm leg limb extremity pedal neck facial scalp skin cutaneous"
    " subcutaneous breast axilla axillary muscle marrow brain cerebral subdural nasal sinus larynx"
    " laryngeal glottic subglottic thyroid adrenal liver hepatic spleen splenic renal bowel"
    " abdominal peritoneal retroperitoneal mesenteric pericardial pericardium myocardial fatty"
    " mastoid ear eyelid orbital periorbital vocal cord facet scrotal hand foot feet"
)
# A nodule can be "of soft tissue", or lie in a cavity's wall, and be the lung's.
_BODY_WALL = _SITES | word_set("tissue wall mucosal airway peripheral")
_ELSEWHERE = {
    **dict.fromkeys(("effusion", "edema", "emphysema", "infiltration"), _BODY_WALL),
    **dict.fromkeys(("nodule", "nodularity", "granuloma", "fibrosis", "congestion"), _SITES),
    "mass": word_set("body muscle"),
}
_PLACES = word_set("of in within at around involving")
_BEFORE_A_SITE = SIDES | word_set("the both a soft chest upper lower anterior lateral overlying")
_AFTER_A_SITE = SIDES | word_set(": swelling and or small mild moderate large space")


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """One form for a word's singular and plural, its spellings, and words that mean the same."""
    if len(word) > 4 and word.endswith("s") and not word.endswith(("ss", "is", "us")):
        word = word[:-3] + "y" if word.endswith("ies") else word[:-1]
    word = _BRITISH.sub(lambda letter: "z" if letter[0] == "s" else "", word)
    return _SAME.get(word, word)


def in_other_sense(words: Sequence[str], start: int, end: int) -> bool:
    """Whether the words around a match change its sense: "mass effect", "joint effusion"."""
    after = [stem(word) for word in words[end : end + 6]]
    if words[end - 1] == "mass" and after[:1] in (["effect"], ["like"]):
        return True
    if end - start > 1 or not (sites := _ELSEWHERE.get(stem(words[start]))):
        return False
    before = [stem(word) for word in reversed(words[max(start - 3, 0) : start])]
    apart = before[:1] in (["and"], ["or"]) and "swelling" not in before
    if not apart and next((word for word in before if word not in _AFTER_A_SITE), "") in sites:
        return True
    site = next((word for word in after[1:] if word not in _BEFORE_A_SITE), "")
    return site in sites and after[0] in _PLACES
