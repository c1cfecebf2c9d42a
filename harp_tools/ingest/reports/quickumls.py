"""QuickUMLS as a source of spans. It detects no negation, so ours is applied to them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from harp_core import HarpError
from harp_core.ontology import Ontology
from harp_tools.io.extras import require

_CHUNK = 1000  # tokens at a time: spaCy refuses a long text


def quickumls_finder(
    ontology: Ontology, index: Path | None
) -> Callable[[Sequence[str]], list[tuple[int, int, int]]]:
    """From a clause's tokens to each match's start, end and concept.

    Only CUIs that the ontology has count, as an id or a `UMLS:` cross-reference, whatever their
    semantic type. Where those overlap the most similar wins, then the longest, then the lowest CUI.
    """
    nltk, QuickUMLS = require("nltk", "quickumls"), require("quickumls", "quickumls").QuickUMLS
    if index is None or not (index / "umls-simstring.db").is_dir():
        raise HarpError(
            f"{'No index is given' if index is None else f'{index} is not a QuickUMLS index'}. "
            "Build one with `python -m quickumls.install -L META INDEX`, and give its folder."
        )
    cuis = {
        xref.partition(":")[2]: v
        for v, concept in enumerate(ontology.concepts)
        for xref in concept.xrefs
        if xref.upper().startswith(("UMLS:", "UMLS_CUI:"))
    } | {key.removeprefix("UMLS:"): v for key, v in ontology.index.items()}
    if not any(cui[:1] == "C" and cui[1:].isdigit() for cui in cuis):
        raise HarpError(
            "QuickUMLS finds UMLS ids, and the ontology has none. "
            "Give one that `harp ontology` made from UMLS."
        )
    try:
        nltk.corpus.stopwords.words()  # or QuickUMLS would go online for them unasked
    except LookupError:
        raise HarpError(
            "QuickUMLS needs NLTK's stop words. Run: python -m nltk.downloader stopwords"
        ) from None
    try:
        engine = QuickUMLS(str(index), accepted_semtypes=None)
    except (OSError, ValueError) as error:
        raise HarpError(f"QuickUMLS cannot start with the index {index}: {error}") from None

    def candidates(words: Sequence[str]) -> Iterator[tuple[float, int, str, int, int]]:
        """Every span that the ontology has, with its rank first."""
        for first in range(0, len(words), _CHUNK):
            chunk = words[first : first + _CHUNK + engine.window]
            starts = list(accumulate((len(word) + 1 for word in chunk), initial=0))
            # Its public `match` ignores `best_match`, and so lets a span that we cannot use win.
            for span in engine._match(engine.nlp(" ".join(chunk)), best_match=False):
                for match in span:
                    if match["cui"] in cuis:
                        start = first + bisect_right(starts, match["start"]) - 1
                        end = first + bisect_left(starts, match["end"])
                        yield -match["similarity"], start - end, match["cui"], start, end

    def find(words: Sequence[str]) -> list[tuple[int, int, int]]:
        taken: set[int] = set()
        spans = []
        for *_, cui, start, end in sorted(candidates(words)):
            if taken.isdisjoint(range(start, end)):
                taken.update(range(start, end))
                spans.append((start, end, cuis[cui]))
        return sorted(spans)

    return find
