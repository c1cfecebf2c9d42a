"""Language, what is not the patient's finding, and terms that are split. All are invented."""

import pytest

from harp_tools.ingest.reports.matcher import make_matcher
from harp_tools.ingest.reports.sections import findings_text
from harp_tools.ingest.reports.wordings import WORDINGS
from harp_tools.io.ontologies import load_ontology

CHEST = load_ontology()
MATCH = make_matcher(CHEST)


def lines(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(" | ")]


def present(report):
    text = findings_text(report)
    assert text is not None, report
    return {CHEST.concepts[v].name for v in MATCH(text).present}


UNREADABLE = """
Kein Pneumothorax. | Pas de pneumothorax. | Geen pneumothorax. | Ingen pneumothorax.
Gran derrame pleural derecho. Cardiomegalia. | Großer Pleuraerguss rechts. | Cardiomegalia.
Derrame pleural bilateral. | No derrame pleural. | Edema pulmonar. | Sin edema. | Sem edema.
Atelectasia basal bilateral. | Escoliosis dorsal. | No se observa edema. | Non si osserva edema.
Pneumothorax nicht nachweisbar. | Pneumothorax: nein | Pneumothorax auszuschließen.
Absence de pneumothorax. | Pneumothorax non visible. | Nodule pulmonaire. | Cardiomégalie.
Cor is vergroot. | Er is een pneumothorax. | Versamento pleurico. | Odma opłucnowa.
Pnömotoraks izlenmedi. | Tràn dịch màng phổi. | Ei pneumothoraxia. | Pneumotórax à direita.
Пневмоторакс справа. | Нет pneumothorax | 右侧气胸 | Pneumothorax 없음 | pneumothoraxなし
لا يوجد استرواح | Χωρίς pneumothorax | कोई pneumothorax नहीं | אין pneumothorax
FINDINGS: Kein Pneumothorax. IMPRESSION: Normal. | BEFUND: Herz vergrößert.
The heart is normal and the lungs are clear. Kein Pneumothorax.
The heart is normal and the lungs are clear. Pas de pneumothorax.
The heart is normal and the lungs are clear. Gran derrame pleural.
asdf qwer zxcv | Lorem ipsum dolor sit amet. | ÐŸÐ½ÐµÐ²Ð¼Ð¾ | \ufffd\ufffd\ufffd pneumothorax
N o  e d e m a | JVBERi0xLjQKJcfs | 3f9a 77c2 | #NAME? | #REF! | 12345
"""
TERSE = """
Normal. | Cardiomegaly. | NAD | WNL | Negative. | Unremarkable. | Clear. | No change. | Stable.
Normal chest. | Nil acute. | No acute disease. | Lungs clear. | Normal CXR. | COPD. | CHF | OK
Situs inversus. | Dextrocardia. | Pectus excavatum. | Bibasilar atelectasis. | Tiny apical PTX.
Loculated hydropneumothorax. | Spiculated mass. | Hiatus hernia. | No acute process. | T7 fracture.
Cavitating pneumonia. | No overt edema.
Right EJ line. | The lungs are clear and the heart is normal. Dr Jane Roe.
Widespread metastases. | Satisfactory position. | Negative exam. | No interval change.
Nodule seen en face. | Nodule of 500 μm. | The effusion was drained by Dr. Müller. | Non-acute.
"""
NOT_THERE = """
Zero pneumothorax. | 0 pneumothorax. | There is zero evidence of pneumothorax. | Pneumothorax zero.
0 effusion, 0 pneumothorax. | 0 signs of pneumothorax | Pneumothorax: 0 | Pneumothorax 0.
-ve for pneumothorax. | -VE FOR PNEUMOTHORAX | –ve for pneumothorax | - -ve for pneumothorax
CXR -ve for pneumothorax. | Pneumothorax -ve. | -ve pneumothorax | (-ve) for pneumothorax
Neg. for pneumothorax. | (-) for pneumothorax | Ø pneumothorax
At risk for pneumothorax. | High risk of developing a pneumothorax. | Pneumothorax risk is high.
Bullae predispose to pneumothorax. | Prone to pneumothorax. | Monitor for pneumothorax.
A drain was placed to prevent pneumothorax. | Return in case of pneumothorax.
Risks include bleeding and pneumothorax. | Should a pneumothorax develop, repeat the film.
Mother, who had a pneumothorax, is well. | Father is known to have a pneumothorax.
-ive for pneumothorax | Skin fold that looks like a pneumothorax.
Bullae predispose the patient to pneumothorax.
Mother had a pneumothorax. | His father was diagnosed with pneumothorax. | FHx pneumothorax.
Sister with pneumothorax. | Family history of pneumothorax. | Pneumothorax in her brother.
Father died of a pneumothorax. | Patient's son has had a pneumothorax. | Mother: pneumothorax
Skin fold mimicking a pneumothorax. | A skin fold simulates a left apical pneumothorax.
A bulla masquerading as pneumothorax. | A fold, not to be mistaken for a pneumothorax.
Skin fold resembling a pneumothorax. | Pneumothorax mimic. | Pneumothorax is mimicked by a fold.
A fold that should not be confused with a pneumothorax. | Pseudo-pneumothorax.
No new or residual pneumothorax. | No residual or recurrent pneumothorax.
Removal of the tube and no residual pneumothorax. | No effusion, residual pneumothorax or edema.
Resolution of the effusion and pneumothorax. | Resolution of the residual pneumothorax.
"""
THERE = """
A 1.0 cm pneumothorax. | 0.5 cm pneumothorax. | Day 0 pneumothorax. | +ve for pneumothorax.
Zero change in the pneumothorax. | 0 effusion, large pneumothorax. | Pneumothorax of 2.0 cm.
Pneumothorax with risk of tension. | Pneumothorax in a high risk patient.
High risk pneumothorax. | Pneumothorax mimicking a bulla. | Mother at bedside, large pneumothorax.
Mother had asthma, but the patient has a pneumothorax. | The mother's hand hides the pneumothorax.
Mother had asthma and the patient has a pneumothorax. | Relative lucency with a pneumothorax.
Removal of the chest tube and residual small pneumothorax.
Removal of the chest tube and recurrent pneumothorax. | Resolved edema and ongoing pneumothorax.
Resolution of the effusion and right apical remaining pneumothorax.
Clearing of the edema, lingering pneumothorax. | Chest tube removed and residual pneumothorax.
Removal of the drain and recurrence of the pneumothorax.
Removal of the tube and residual pneumothorax or effusion.
Discussed with mother: large pneumothorax. | Pneumothorax in a twin. | 0 nodules, 1 pneumothorax.
Residual pneumothorax and removal of the chest tube.
"""
# A report, then what it states, and after a minus sign what it does not.
STATED = """
There is left lower lobe collapse.: lobar collapse, left lower lobe
Left lower lobe consolidation and collapse.: lobar collapse, consolidation
Risk of pneumothorax due to bullae.: bulla, -pneumothorax
Rib and clavicle fracture.: rib fracture, clavicle fracture
Raised right dome of diaphragm.: elevated diaphragm
Raised left hemi-diaphragm.: elevated diaphragm
Endotracheal as well as enteric tubes.: endotracheal tube
Known right lung cancer.: lung cancer
Complete left lung collapse.: atelectasis
Right lung abscess.: lung abscess
Thoracic aorta is tortuous.: tortuous aorta
No left lower lobe collapse.: -lobar collapse
Tortuous aorta enlarged heart: tortuous aorta, cardiomegaly, -dilated aorta
Endotracheal and enteric tubes are in place.: endotracheal tube, enteric tube
ET and NG tubes.: endotracheal tube, enteric tube
ET/NG tubes.: endotracheal tube, enteric tube
Endotracheal, nasogastric, and left chest tubes.: endotracheal tube, enteric tube, chest tube
The chest and feeding tubes are unchanged.: chest tube, enteric tube
Central venous and dialysis catheters.: central venous catheter, dialysis catheter
Small pericardial and bilateral pleural effusions.: pleural effusion, pericardial effusion
Small pleural and pericardial effusions.: pleural effusion, pericardial effusion
Old rib and clavicle fractures.: rib fracture, clavicle fracture
Sternal and scapular fractures.: sternal fracture
No pleural or pericardial effusion.: -pleural effusion, -pericardial effusion
Removal of the endotracheal and enteric tubes.: -endotracheal tube, -enteric tube
Port in the left chest and endotracheal tube.: endotracheal tube, -chest tube
Intact ribs and old clavicle fractures.: clavicle fracture, -rib fracture
Pericardial thickening and effusion.: pericardial effusion, -pleural effusion
Pleural effusion and thickening.: pleural effusion, pleural thickening
Resolution of the effusion and residual atelectasis.: atelectasis, -pleural effusion
Clearing of the pneumonia and ongoing atelectasis.: atelectasis, -pneumonia
Large goiter with mass effect on the trachea.: goiter, -mass
A mass with mass effect.: mass
Raised body mass index.: -mass
Small shoulder joint effusion.: -pleural effusion
Effusion in the left glenohumeral joint.: -pleural effusion
Shoulder arthritis and small effusion.: pleural effusion
Soft tissue edema of the chest wall.: -pulmonary edema
Soft tissue swelling and oedema.: -pulmonary edema
Edema of the soft tissues.: -pulmonary edema
Subcutaneous edema. Bone marrow edema. Cerebral edema.: -pulmonary edema
Chest wall emphysema.: -emphysema
Thyroid nodule.: -nodule
Soft tissue nodule.: nodule
Small left effusion and mild edema.: pleural effusion, pulmonary edema
NGT and CVC are in good position.: enteric tube, central venous catheter
Ground-glass opacification at both bases.: ground-glass opacity
Scattered GGOs.: ground-glass opacity
Airspace opacification.: airspace disease
Raised right hemidiaphragm.: elevated diaphragm
The left hemidiaphragm is raised.: elevated diaphragm
Elevation of both hemidiaphragms.: elevated diaphragm
Collapse of the left lower lobe.: lobar collapse
Collapse and consolidation of the right middle lobe.: lobar collapse, consolidation
No collapse of the left lower lobe.: -lobar collapse
Collapsed RUL.: lobar collapse
The left lower lobe is partially collapsed.: lobar collapse
Fractures of the left 5th and 6th ribs.: rib fracture
An intercostal drain lies at the apex.: chest tube
Chest drain in situ.: chest tube
Pulmonary haemorrhage.: pulmonary hemorrhage
Haemopneumothorax. Lung tumour.: hemopneumothorax, lung neoplasm
Interstitial oedema and cephalisation.: pulmonary edema, pulmonary congestion
Orthopaedic hardware. Hypovolaemia.: orthopedic hardware, hypovolemia
"""


@pytest.mark.parametrize("report", lines(UNREADABLE))
def test_what_we_cannot_read_is_unknown(report):
    assert findings_text(report) is None


@pytest.mark.parametrize("report", lines(TERSE))
def test_terse_english_is_read(report):
    assert findings_text(report) == report


@pytest.mark.parametrize("report", lines(NOT_THERE))
def test_what_is_not_on_the_image_is_not_present(report):
    assert "pneumothorax" not in present(report)


@pytest.mark.parametrize("report", lines(THERE))
def test_the_same_words_leave_a_real_finding(report):
    assert "pneumothorax" in present(report)


@pytest.mark.parametrize("line", lines(STATED))
def test_terms_that_overlap_or_are_split_or_reworded(line):
    report, names = line.split(": ")
    found = present(report)
    for name in names.split(", "):
        assert CHEST.find(name.lstrip("-")) is not None
        assert (name.lstrip("-") in found) != name.startswith("-"), (name, found)


def test_every_wording_finds_its_concept():
    for name, wordings in WORDINGS.items():
        for wording in wordings.split("|"):
            assert name in present(wording), wording
