"""QuickUMLS as a source of spans. It detects no negation, so ours is applied to them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path

from harp_core import HarpError
from harp_core.ontology import Ontology
from harp_tools.io.extras import require

__all__: list[str] = []


def quickumls_finder(
    ontology: Ontology, index: Path | None
) -> Callable[[Sequence[str]], list[tuple[int, int, int]]]:
    """From a clause's tokens to each match's start, end and concept.

    A span takes its most similar CUI among those that the ontology has, as an id or a `UMLS:`
    cross-reference; ties go to the lowest CUI. The ontology, not the semantic type, filters.
    """
    nltk, QuickUMLS = require("nltk", "quickumls"), require("quickumls", "quickumls").QuickUMLS
    if index is None or not (Path(index) / "umls-simstring.db").is_dir():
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

    def find(words: Sequence[str]) -> list[tuple[int, int, int]]:
        starts = list(accumulate((len(word) + 1 for word in words), initial=0))
        found = []
        for span in engine.match(" ".join(words), best_match=True, ignore_syntax=False):
            if known := [match for match in span if match["cui"] in cuis]:
                best = min(known, key=lambda match: (-match["similarity"], match["cui"]))
                start = bisect_right(starts, best["start"]) - 1
                found.append((start, bisect_left(starts, best["end"]), cuis[best["cui"]]))
        return found

    return find
