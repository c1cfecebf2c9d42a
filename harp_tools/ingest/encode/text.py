"""Phrases in the space that a vision–language model shares with its image embedding."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from harp_core import HarpError
from harp_core._devices import choose_device
from harp_core.hierarchy import unit_rows
from harp_tools.ingest.encode.encoder import load_encoder
from harp_tools.ingest.encode.models import NAMES, failing, pretrained, quiet
from harp_tools.io.data import Data
from harp_tools.io.extras import require
from harp_tools.io.files import read_json
from harp_tools.io.progress import Progress, metered
from harp_tools.io.provenance import parse_encoder

BATCH = 16
_TOWERS = {"clip": "CLIPTextModelWithProjection", "siglip": "SiglipTextModel"}
_REMEDY = "Encode the images with --encoder siglip, or with --encoder clip --site embedding."


class TextTower:
    """The text tower of the model that made DATA's features. Refuses features in another space."""

    def __init__(self, data: Data) -> None:
        if data.features.ndim != 2 or parse_encoder(data.encoder).site != "embedding":
            kind = "patch tokens" if data.features.ndim != 2 else f"from {data.encoder}"
            raise HarpError(
                "--names needs a vision–language model's image embedding, as only that shares a "
                f"space with text. The features of {data.title} are {kind}. {_REMEDY}"
            )
        # `data.encoder` lacks the path to a model's folder.
        stated = parse_encoder(read_json(data.folder / "features.json")["encoder"])
        self.name = name = NAMES.get(stated.model.lower(), stated.model)
        if name == NAMES["biomedclip"] or any(Path(name).glob("open_clip_*")):
            raise HarpError(f"--names cannot read the text tower of an open_clip model. {_REMEDY}")
        problem = (
            f"Cannot load the text tower of {name}, the encoder in features.json. It needs the "
            "whole model, with its tokenizer.json: download it, or correct that path."
        )
        with failing(problem), quiet():
            self._load()
        if self.width != data.features.shape[1]:
            raise HarpError(
                f"{name} embeds text in {self.width} values, but the features of {data.title} "
                f"have {data.features.shape[1]}, so they are not its embedding. {_REMEDY}"
            )
        if stated.weights and stated.weights != load_encoder(name, site="embedding").weights:
            raise HarpError(f"{name} has changed since it made these features. Encode them again.")

    def _load(self) -> None:
        library = require("transformers", "encode")
        config = library.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
        if config.model_type not in _TOWERS:
            raise HarpError(f"{self.name} has no text tower like CLIP's or SigLIP's. {_REMEDY}")
        self.siglip, text = config.model_type == "siglip", config.text_config
        self.width = text.projection_dim = (
            text.projection_size if self.siglip else config.projection_dim
        )
        self.length = text.max_position_embeddings
        # SigLIP's own class needs sentencepiece, and reads the same tokens.
        self.tokenizer = library.PreTrainedTokenizerFast.from_pretrained(self.name)
        kind = getattr(library, _TOWERS[config.model_type])
        self.model = pretrained(kind, self.name, config=text)

    def tokens(self, phrases: Sequence[str]) -> list[list[int]]:
        """Each phrase's tokens. Both kinds of model were trained on lower case."""
        ids = self.tokenizer([phrase.lower() for phrase in phrases], verbose=False)["input_ids"]
        for phrase, own in zip(phrases, ids, strict=True):
            if len(own) > self.length:
                raise HarpError(
                    f"The phrase that begins {phrase[:40]!r} has {len(own):,} tokens, and the text "
                    f"tower reads {self.length}. Shorten it, and give one phrase to a line."
                )
        return ids

    @torch.inference_mode()
    def embed(self, tokens: list[list[int]], progress: Progress) -> np.ndarray:
        """(P, m) unit vectors of phrases' `tokens`."""
        model, parts = self.model.to(choose_device("auto")), []
        for start in metered(range(0, len(tokens), BATCH), progress, "Batches of phrases"):
            batch = tokens[start : start + BATCH]
            # SigLIP reads its last position, and attends to the padding. CLIP looks only back.
            length = self.length if self.siglip else max(map(len, batch))
            ids = [own + [self.tokenizer.pad_token_id] * (length - len(own)) for own in batch]
            output = model(input_ids=torch.tensor(ids, device=model.device))
            parts.append(output.pooler_output if self.siglip else output.text_embeds)
        return unit_rows(torch.cat(parts).cpu().numpy())
