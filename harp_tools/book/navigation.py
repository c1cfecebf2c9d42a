"""A Sphinx extension for finding one's way: links to tables and terms, and what search finds.

Sphinx loads this file by itself, without the package.
"""

import re
import unicodedata
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

GLOSSARY = "book/glossary"
_ANCHOR = re.compile(r'<figure class="harp-\w+[^"]*" id="([^"]+)"')
#: Terms whose word mostly has its everyday sense, so that a link would mislead.
_EVERYDAY = {"reading", "scale"}
#: The nodes that running prose lies in. Headings, code and links are left as they are.
_PROSE = (nodes.paragraph, nodes.strong, nodes.emphasis)


def _read(app: Sphinx, doctree: nodes.document) -> None:
    page = app.env.metadata[app.env.docname]
    # MyST knows only headings, and a table or figure is raw HTML.
    for raw in doctree.findall(nodes.raw):
        for name in _ANCHOR.findall(raw.astext()):
            page.setdefault("myst_slugs", {})[name] = (0, name, name)
    if app.env.docname == GLOSSARY:
        page["homes"] = {}  # a definition's last link names the term's own page
        for item in doctree.findall(nodes.definition_list_item):
            *_, link = item.findall(addnodes.pending_xref)
            home = link["reftarget"], link.get("reftargetid") or ""
            page["homes"] |= {term.astext(): home for term in item.findall(nodes.term)}
        for entry in list(doctree.findall(addnodes.index)):
            entry.parent.remove(entry)


def _resolved(app: Sphinx, doctree: nodes.document, page: str) -> None:
    homes = app.env.metadata[GLOSSARY].get("homes", {})
    own = {term: at for term, (doc, at) in homes.items() if doc == page}
    own |= {_unaccented(term): at for term, at in own.items()}
    own |= {at.replace("-", " "): at for at, doc in _tables(app).items() if doc == page}
    # Search ranks a main index entry above every other match, and heeds its digits.
    doctree += addnodes.index(entries=[("single", name, own[name], "main", None) for name in own])
    if page not in (GLOSSARY, "book/references") and not page.startswith("book/api/"):
        for term in sorted(homes, key=len, reverse=True):  # "live atom" before "atom"
            if term not in _EVERYDAY:
                _link_first_use(app, doctree, page, term)


def _unaccented(term: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", term) if not unicodedata.combining(c))


def _tables(app: Sphinx) -> dict[str, str]:
    """For each of the paper's numbered tables, the first page that has it."""
    pages = reversed(app.env.collect_relations())
    anchors = ((at, doc) for doc in pages for at in app.env.metadata[doc].get("myst_slugs", ()))
    return {at: doc for at, doc in anchors if re.fullmatch(r"table-\d+", at)}


def _link_first_use(app: Sphinx, doctree: nodes.document, page: str, term: str) -> None:
    word = re.compile(rf"(?<![\w-]){re.escape(term)}s?(?![\w@-])", re.I if term.islower() else 0)
    for text in doctree.findall(nodes.Text):
        if (match := word.search(text)) and _is_prose(text):
            anchor = app.env.domaindata["std"]["objects"]["term", term][1]
            link = make_refnode(app.builder, page, GLOSSARY, anchor, nodes.Text(match[0]))
            link["classes"].append("harp-term")
            before, after = nodes.Text(text[: match.start()]), nodes.Text(text[match.end() :])
            return text.parent.replace(text, [before, link, after])


def _is_prose(node: nodes.Node) -> bool:
    while isinstance(node.parent, _PROSE):
        node = node.parent
    return isinstance(node, nodes.paragraph) and "harp-published" not in node.parent["classes"]


def _search_prose_only(app: Sphinx) -> None:
    builder: Any = app.builder
    index_page = builder.index_page

    def without_code(page: str, doctree: nodes.document, title: str) -> None:
        shown = doctree.deepcopy()
        for cell in list(shown.findall(nodes.container)):
            if "cell_input" in cell["classes"]:
                cell.parent.remove(cell)
        index_page(page, shown, title)

    builder.index_page = without_code


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", _read)
    app.connect("doctree-resolved", _resolved)
    app.connect("builder-inited", _search_prose_only)
