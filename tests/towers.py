"""Tiny vision–language models that can read, and DATA in their space."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["a", "cat", "dog", "red", "car", "tree", "ship", "moon", "=", "1", "<", ">", "b"]
LENGTH = 8
_SHAPE = {"intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def write_reader(folder, kind="Siglip", seed=0, width=16) -> Path:
    """A SigLIP of `width` features, or a CLIP of 12. It knows `WORDS`, in lower case only."""
    folder, shape = Path(folder), _SHAPE | {"hidden_size": width}
    vocabulary = {word: number for number, word in enumerate(["<unk>", "</s>", *WORDS])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    text = shape | {"vocab_size": len(vocabulary), "max_position_embeddings": LENGTH}
    config = getattr(transformers, f"{kind}Config")(
        text_config=text | {"bos_token_id": 0, "eos_token_id": 1},
        vision_config=shape | {"image_size": 32, "patch_size": 8},
        projection_dim=12,
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    reader = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="</s>")
    reader.save_pretrained(folder)
    about = {"size": 32, "crop_size": 32, "image_processor_type": "CLIPImageProcessor"}
    (folder / "preprocessor_config.json").write_text(json.dumps(about))
    return folder


def write_embedded(folder, features, encoder, **columns) -> Path:
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    rows = {"id": [f"r{number}" for number in range(len(features))], "concepts": "a"}
    pd.DataFrame(rows | columns).to_csv(folder / "rows.csv", index=False)
    np.save(folder / "features.npy", np.asarray(features, np.float32))
    (folder / "features.json").write_text(json.dumps({"encoder": encoder} if encoder else {}))
    return folder
