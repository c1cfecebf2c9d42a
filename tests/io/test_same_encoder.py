"""Which features may be mixed, by the text in `features.json`."""

import pytest

from harp_tools.io.data import Data
from harp_tools.io.provenance import DINOV2, EncoderName, parse_encoder, same_encoder

SIGLIP = "google/siglip-base-patch16-224"


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        (DINOV2, DINOV2, True),
        (DINOV2, SIGLIP, False),
        (DINOV2, f"{SIGLIP} (embedding)", False),
        (DINOV2, f"{DINOV2} (layer 3, norm, cls+mean)", False),
        (DINOV2, f"{DINOV2} (layer -1, block, cls+mean)", False),
        (DINOV2, f"{DINOV2} (layer -1, norm, cls)", None),  # the bundled photographs, perhaps
        (DINOV2, "/copy (layer -1, norm, cls+mean, weights 1a)", False),
        (DINOV2, "/copy", None),
        (DINOV2, Data.encoder, None),
        (Data.encoder, Data.encoder, None),
        ("", "", None),
        ("ours", "theirs", False),
        (f"{SIGLIP} (embedding)", f"{SIGLIP.upper()} (embedding)", True),
        (f"{SIGLIP} (embedding)", f"{SIGLIP} (layer -1, norm, mean)", False),
        (f"{SIGLIP} (embedding)", SIGLIP, None),
        (f"{SIGLIP} (embedding)", "copy (embedding, weights 1a)", None),
        ("here (embedding, weights 1a)", "there (embedding, weights 1a)", True),
        ("here (embedding, weights 1a)", "here (embedding, weights 2b)", False),
    ],
)
def test_same_encoder(a, b, same):
    assert same_encoder(a, b) is same
    assert same_encoder(b, a) is same


@pytest.mark.parametrize(
    "origin",
    [
        EncoderName("a model (ours)"),
        EncoderName(SIGLIP, site="embedding"),
        EncoderName("my models (old)", 3, "mlp", "cls+mean", "1a"),
    ],
)
def test_the_text_reads_back(origin):
    assert parse_encoder(str(origin)) == origin


def test_dinov2_keeps_its_released_text():
    assert str(EncoderName(DINOV2, -1, "norm", "cls+mean")) == "facebook/dinov2-small"
