"""The commands that meet faults. Each replaces the output of an earlier run in `root`."""

from synthetic import TINY

from book import tiny_book
from harp_tools import book
from harp_tools import train as training
from harp_tools.audit import audit_folder
from harp_tools.ingest import encode as encoding
from harp_tools.ingest.corpora import prepare as prepare_corpus


def train(root, epochs=3):
    training.SAVE_EVERY = 0
    parameters = TINY | {"ontology": root / "t.obo", "epochs": epochs}
    training.train_dictionary(
        root / "data", "harp", root / "out", parameters=parameters, device="cpu"
    )


def encode(root, pooling="cls"):
    encoding.SHARD_ROWS = 2
    encoding.encode(
        root / "out", encoder=root / "model", pooling=pooling, device="cpu", overwrite=True
    )


def prepare(root, seed=1):
    prepare_corpus("mimic", root / "mimic", root / "out", split="random", seed=seed)


def audit(root, min_support=10):
    codes = root / "codes.npy"
    audit_folder(root / "data", root / "out", codes=codes, min_support=min_support, probes=False)


def reproduce(root):
    book.build_site = lambda *folders: None
    tiny_book.reproduce(["one"], out=root / "out", device="cpu", root=root / "source")
