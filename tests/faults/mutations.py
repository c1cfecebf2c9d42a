"""Hypothesis strategies that damage a valid file, as editors, transfers and other tools do."""

import gzip
import io
import json
import re
import zipfile

from hypothesis import strategies as st

_WORDS = [
    *("", " ", "\n", "\r", "\t", "\0", "\ufeff", "\u00a0", "\u2028", "e\u0301", "ß", "İ", "²", "٣"),
    *(",", ";", "|", '"', "'", "\\", "/", ":", "!", "{", "}", "[", "]", "(", "<", "&", "*", "?"),
    *("0", "1", "-1", "2", "0.5", "1e999", "nan", "null", "true", "9" * 30, "9" * 5000, "x" * 300),
    *("```", "sep=;\n", 'sep="\n', "..", "~nobody-here", "[Term]\n", "is_obsolete: true\n"),
    *("id", "image", "view", "study", "patient", "split", "label", "text", "uncertain", "present"),
    *(
        "train",
        "test",
        "FINDINGS:",
        "no ",
        "&#0;",
        '<?xml version="1.0" encoding="x"?>',
        "*a",
        "&a",
    ),
]
_BYTES = st.one_of(st.sampled_from([word.encode() for word in _WORDS]), st.binary(max_size=3))
_VALUES = st.sampled_from(
    [
        *(None, True, False, 0, -1, 1, 2, 0.5, 10**400, float("nan"), float("inf")),
        *("", "x", "topk", "jumprelu", "\ud800", [], [1], [[]], ["a"], {}, {"k": "x"}),
    ]
)
_PIECES = {
    "byte": rb"(?s).",
    "word": rb"(?s)\w+|.",
    "cell": rb"(?s)[^,|\n]+|.",
    "line": rb"[^\n]*\n|[^\n]+",
}


@st.composite
def _edited(draw, content):
    rng = draw(st.randoms(use_true_random=True))  # Hypothesis's own integers favour the ends
    for _ in range(draw(st.integers(1, 3))):
        pieces = re.findall(_PIECES[rng.choice(list(_PIECES))], content) or [b""]
        # Headers are short, and decide the most.
        at = rng.randrange(min(len(pieces), 40) if rng.random() < 0.3 else len(pieces))
        edit = rng.choice(["set", "set", "set", "add", "drop", "copy", "copy", "all", "cut"])
        new = rng.choice(pieces) if edit == "copy" else b"" if edit == "drop" else draw(_BYTES)
        if edit == "cut":
            del pieces[at:]
        elif edit == "all":
            pieces = [new[:40] if piece == pieces[at] else piece for piece in pieces]
        else:
            pieces[at] = new + pieces[at] * (edit == "add")
        content = b"".join(pieces)
    return content


@st.composite
def _revalued(draw, node):
    """Still JSON, with one value at any depth replaced or removed."""
    if not (isinstance(node, dict) and node):
        return draw(_VALUES)
    key = draw(st.sampled_from(sorted(node)))
    rest = {name: value for name, value in node.items() if name != key}
    return draw(
        st.one_of(_VALUES, _revalued(node[key])).map(lambda v: rest | {key: v}) | st.just(rest)
    )


@st.composite
def _rezipped(draw, content):
    source, packed = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    chosen = draw(st.sampled_from(source.namelist()))
    with zipfile.ZipFile(packed, "w") as archive:
        for name in source.namelist():
            member = source.read(name)
            archive.writestr(name, draw(_edited(member)) if name == chosen else member)
    return packed.getvalue()


def damaged(content):
    """Packed and JSON files are also changed inside, or few changes would pass the first check."""
    ways = [_edited(content)]
    if content.startswith(b"\x1f\x8b"):
        ways.insert(0, _edited(gzip.decompress(content)).map(gzip.compress))
    elif content.startswith(b"PK"):
        ways.insert(0, _rezipped(content))
    elif content.startswith(b"{"):
        first, rest = json.JSONDecoder().raw_decode(text := content.decode())
        ways.insert(0, _revalued(first).map(lambda v: (json.dumps(v) + text[rest:]).encode()))
    return st.one_of(ways)
