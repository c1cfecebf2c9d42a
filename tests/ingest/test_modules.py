"""A user's own module and preprocessing as the encoder."""

import json

import numpy as np
import pytest
import torch
import transformers
from models import stop_at_four
from PIL import Image, ImageOps
from torch import nn

from harp_core import HarpError
from harp_tools.ingest.encode import encode
from harp_tools.io.provenance import parse_encoder, same_encoder, seen_box


def tensor(image):
    return torch.tensor(np.array(image)).permute(2, 0, 1) / 255


def squash(image):
    return tensor(image.resize((48, 32)))


class Net(nn.Module):
    """Patches of 8 pixels, as a map; `then` makes something else of them."""

    def __init__(self, then=lambda maps: maps, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.layers = nn.Sequential(nn.Conv2d(3, 5, 8, 8), nn.BatchNorm2d(5), nn.Dropout())
        self.then = then

    def forward(self, pixels):
        return self.then(self.layers(pixels))


def with_class_token(maps):
    patches = maps.flatten(2).mT
    return torch.cat([patches.amax(1, keepdim=True), patches], 1)


def run(data, module, preprocess=squash, **options):
    path = encode(data, encoder=module, preprocess=preprocess, overwrite=True, **options).path
    return np.load(path), json.loads((data / "features.json").read_text())


def inputs(data):
    return torch.stack([squash(Image.open(data / f"{n}.png").convert("RGB")) for n in range(7)])


@torch.no_grad()
def test_every_kind_of_output_and_pooling(data):
    patches = Net().eval()(inputs(data)).flatten(2).mT
    tokens, stated = Net(with_class_token), {"prefix_tokens": 1, "grid": (4, 6)}
    for module, options, expected in [
        (Net(lambda maps: maps.sum((2, 3))), {}, patches.sum(1)),
        (Net(), {}, patches.mean(1)),
        (Net(), {"pooling": "none"}, patches),
        (tokens, {"prefix_tokens": 1}, torch.cat([patches.amax(1), patches.mean(1)], 1)),
        (tokens, stated | {"pooling": "none"}, patches),
    ]:
        found, about = run(data, module, **options)
        np.testing.assert_allclose(found, expected, atol=1e-4)
        assert about.get("grid") == ([4, 6] if found.ndim == 3 else None)
        name = parse_encoder(about["encoder"])
        assert (name.model, name.weights) == ("module:Net", about["weights"])
        assert not name.vision_language


@torch.no_grad()
def test_a_model_of_transformers_needs_nothing_stated(data, model):
    model = transformers.AutoModel.from_pretrained(model)
    found, about = run(data, model, pooling="none")
    np.testing.assert_allclose(found, model(inputs(data)).last_hidden_state[:, 1:], atol=1e-4)
    assert about["grid"] == [4, 6]


def test_the_module_is_left_as_it_was(data):
    module = Net().bfloat16()
    module.layers[2].eval()
    before = {key: value.clone() for key, value in module.state_dict().items()}
    run(data, module)
    assert [part.training for part in module.layers] == [True, True, False]
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)


def test_weights_tell_modules_apart(data):
    texts = [run(data, Net(seed=seed))[1]["encoder"] for seed in (0, 0, 1)]
    assert [same_encoder(texts[0], text) for text in texts[1:]] == [True, False]
    with pytest.raises(HarpError, match="lives in Python"):
        encode(data, encoder=texts[0])


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (Net(with_class_token), {}, "25 tokens. Give `prefix_tokens`"),
        (Net(with_class_token), {"prefix_tokens": 25}, "Give `prefix_tokens`"),
        (Net(with_class_token), {"prefix_tokens": 1, "pooling": "none"}, "24 patches.*grid="),
        (Net(with_class_token), {"prefix_tokens": 1, "pooling": "none", "grid": (5, 5)}, "grid="),
        (Net(), {"pooling": "cls"}, "no class token"),
        (Net(lambda maps: maps.flatten(1)), {"pooling": "none"}, "gives no tokens"),
        (Net(lambda maps: (maps, maps)), {}, "must return"),
        (Net(torch.rand_like), {}, "is random"),
        (nn.Linear(7, 2), {}, "Cannot run"),
        (Net(), {"preprocess": None}, "needs `preprocess`"),
        (Net(), {"preprocess": np.array}, "one tensor"),
        (Net(), {"preprocess": lambda image: squash(image) + 1e-6 * torch.rand(32, 48)}, "augment"),
        (Net(), {"scheduler": "unused"}, "Leave out `scheduler`"),
        (Net(), {"layer": 0}, "at its output"),
        ("dinov2", {}, "Only a module"),
    ],
)
def test_refusals_name_the_remedy(data, module, options, message):
    with pytest.raises(HarpError, match=message):
        run(data, module, **options)


def test_resumes_only_the_same_module_and_preprocessing(data, small_shards):
    with pytest.raises(KeyboardInterrupt):
        run(data, Net(), progress=stop_at_four)
    for module, preprocess, change in [
        (Net(seed=1), squash, "weights"),
        (Net(), lambda image: squash(image) - 0.5, "preprocessing"),
        (Net(torch.relu), squash, "output"),
    ]:
        with pytest.raises(HarpError, match=f"differs in its {change}"):
            encode(data, encoder=module, preprocess=preprocess)
    said = []
    encode(data, encoder=Net(), preprocess=squash, progress=said.append)
    assert "Resuming: 4 rows are done." in said


@pytest.mark.parametrize(
    ("change", "box"),
    [
        (lambda image: image.resize((64, 96)), (0, 0, 300, 200)),
        (lambda image: ImageOps.fit(image, (64, 64)), (50, 0, 250, 200)),
        (lambda image: ImageOps.fit(image, (80, 80)).crop((8, 8, 72, 72)), (70, 20, 230, 180)),
        (lambda image: ImageOps.pad(image, (64, 64), color="grey"), (0, -50, 300, 250)),
        (lambda image: ImageOps.mirror(image.resize((64, 64))), None),
        (lambda image: ImageOps.fit(image, (64, 64), centering=(0, 0)), None),
        (lambda image: ImageOps.pad(image, (64, 64), centering=(0, 0)), None),
        (lambda image: image.crop((0, 0, 64, 64)), None),
        (lambda image: image.resize((64, 64)).rotate(90), None),
    ],
)
def test_the_crop_is_measured_or_unknown(data, change, box):
    _, about = run(data, Net(), lambda image: tensor(change(image)), pooling="none")
    assert seen_box(about, 300, 200) == (box and pytest.approx(box, abs=1.5))
