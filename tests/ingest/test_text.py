"""The text tower, against transformers' own logits."""

import numpy as np
import pytest
import torch
import transformers
from models import write_images
from PIL import Image
from safetensors.torch import load_file, save_file
from towers import LENGTH, write_embedded, write_reader

from harp_core import HarpError
from harp_core.hierarchy import unit_rows
from harp_tools.ingest.encode import encode
from harp_tools.ingest.encode.models import NAMES
from harp_tools.ingest.encode.text import TextTower
from harp_tools.io.data import load_data
from harp_tools.io.progress import silent

PHRASES = ["a Red CAR", "cat", "a dog a tree a moon ship"]


def encoded(home, kind="Siglip"):
    model, data = write_reader(home / "model", kind), write_images(home / "data", 3)
    encode(data, encoder=model, site="embedding", device="cpu")
    return model, load_data(data)


@pytest.mark.parametrize("kind", ["Siglip", "CLIP"])
@torch.no_grad()
def test_cosines_give_the_models_own_logits(tmp_path, kind):
    folder, data = encoded(tmp_path, kind)
    tower = TextTower(data)
    cosines = unit_rows(data.features) @ tower.embed(tower.tokens(PHRASES), silent).T

    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    text = tokenizer([p.lower() for p in PHRASES], padding="max_length", max_length=LENGTH)
    # As published: SigLIP takes no mask.
    wanted = ["input_ids"] + ["attention_mask"] * (kind == "CLIP")
    pictures = [Image.open(data.folder / f"{number}.png").convert("RGB") for number in range(3)]
    pixels = transformers.CLIPImageProcessorPil.from_pretrained(folder)(
        pictures, return_tensors="pt"
    )
    expected = model(**pixels, **{key: torch.tensor(text[key]) for key in wanted}).logits_per_image
    found = cosines * model.logit_scale.exp().item() + float(getattr(model, "logit_bias", 0))
    assert expected.std(dim=1).min() > 0.01
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_long_phrase_and_a_changed_or_partial_model_are_refused(tmp_path):
    folder, data = encoded(tmp_path)
    with pytest.raises(HarpError, match=r"'cat cat .* has 9 tokens, and the text tower reads 8"):
        TextTower(data).tokens(["dog", "cat " * LENGTH])
    write_reader(folder, seed=1)
    with pytest.raises(HarpError, match="has changed"):
        TextTower(data)
    weights = load_file(folder / "model.safetensors")
    images_only = {key: value.clone() for key, value in weights.items() if "text" not in key}
    save_file(images_only, folder / "model.safetensors")
    with pytest.raises(HarpError, match=r"lacks \d+ of its weights"):
        TextTower(data)
    (write_reader(folder) / "tokenizer.json").unlink()
    with pytest.raises(HarpError, match=r"tokenizer\.json"):
        TextTower(data)


@pytest.mark.parametrize(
    ("shape", "encoder", "reason"),
    [
        ((3, 4, 16), "MODEL (embedding)", "are patch tokens"),
        ((3, 16), "facebook/dinov2-small", "are from facebook/dinov2-small"),
        ((3, 16), "MODEL (layer -1, norm, mean)", r"layer -1, norm, mean\)"),
        ((3, 16), None, "unknown encoder"),
        ((3, 15), "MODEL (embedding)", "in 16 values, but .* have 15"),
        ((3, 512), f"{NAMES['biomedclip']} (embedding)", "open_clip"),
    ],
)
def test_features_in_another_space_are_refused(tmp_path, shape, encoder, reason):
    encoder = encoder and encoder.replace("MODEL", str(write_reader(tmp_path / "model")))
    data = load_data(write_embedded(tmp_path / "data", np.ones(shape), encoder))
    with pytest.raises(HarpError, match=f"{reason}.*--encoder siglip"):
        TextTower(data)
