"""A Sphinx extension that links names to their definitions, on source pages inside the site.

Sphinx's viewcode cannot do this: it reaches only documented functions and classes, and so no
field, constant or private function. Sphinx loads this file by itself, without the package.
"""

import ast
from collections.abc import Iterator
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.directives.code import LiteralInclude
from sphinx.highlighting import PygmentsBridge
from sphinx.util.docutils import SphinxRole

_linked: set[str] = set()  # the modules that need a page


def _file(module: str) -> Path:
    package, *parts = module.split(".")
    path = Path(str(resources.files(package)), *parts)
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _tree(module: str) -> ast.Module:
    return ast.parse(_file(module).read_bytes())


def _bindings(scope: ast.AST) -> Iterator[tuple[str, Any]]:
    """The names that a module or class defines. A later one overrides an earlier one."""
    if isinstance(scope, ast.ClassDef):  # an attribute of the instance, where it is first set
        for node in reversed(list(ast.walk(scope))):
            match node:
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    yield name, node
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias.asname or alias.name, (node, alias)) for alias in node.names)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id, node
        else:
            yield from _bindings(node)


def locate(name: str) -> tuple[str, int]:
    """The module and line that define a dotted name, whose package may be left out."""
    for full in (name, f"harp_core.{name}", f"harp_tools.{name}"):
        module, *rest = full.split(".")
        if module not in ("harp_core", "harp_tools"):
            continue
        while len(rest) > 1 and _file(f"{module}.{rest[0]}").is_file():
            module += f".{rest.pop(0)}"
        node: Any = _tree(module)
        while rest and (node := dict(_bindings(node)).get(rest.pop(0))):
            if isinstance(node, tuple):  # imported, so the definition is elsewhere
                return locate(".".join([node[0].module, node[1].name, *rest]))
            if not rest:
                return module, node.lineno
    raise LookupError(f"{name} is not defined in harp_core or harp_tools.")


def _page(module: str) -> str:
    return f"_modules/{module.replace('.', '/')}"


def _address(app: Sphinx, name: str) -> str:
    module, line = locate(name)
    _linked.add(module)
    return f"{app.builder.get_relative_uri(app.env.docname, _page(module))}#line-{line}"


def _link(app: Sphinx, name: str) -> nodes.reference:
    text = nodes.literal(name, name)
    return nodes.reference("", "", text, refuri=_address(app, name), internal=True)


class _Role(SphinxRole):
    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        try:
            return [_link(self.env.app, self.text)], []
        except LookupError as error:
            return [], [self.inliner.reporter.error(str(error), line=self.lineno)]


class _Excerpt(LiteralInclude):
    """Heads an included definition with its full name, as a link to the rest of its module."""

    def run(self) -> list[nodes.Node]:
        (code,) = super().run()
        if "pyobject" not in self.options or isinstance(code, nodes.system_message):
            return [code]
        file = Path(self.env.relfn2path(self.arguments[0])[0]).with_suffix("")
        module = ".".join(file.parts).removesuffix(".__init__")
        link = _link(self.env.app, f"{module}.{self.options['pyobject']}")
        return [nodes.container("", nodes.paragraph("", "", link), code, classes=["harp-excerpt"])]


def _pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    for module in sorted(_linked):
        source = _file(module).read_text(encoding="utf-8")
        code = PygmentsBridge().highlight_block(
            source, "python", linenos="inline", linespans="line"
        )
        body = f'<h1>{module}</h1><div class="harp-module">{code}</div>'
        yield _page(module), {"title": module, "body": body}, "page.html"


def _parsable(*event: Any) -> tuple[str | None, str | None]:
    """Sphinx links no type in a signature that has a dataclass's `<factory>`."""
    *_, signature, returns = event
    return signature and signature.replace("<factory>", "..."), returns


def setup(app: Sphinx) -> None:
    def resolve(domain: str, info: dict[str, str]) -> str:
        return _address(app, f"{info['module']}.{info['fullname']}")

    app.setup_extension("sphinx.ext.linkcode")
    app.connect("config-inited", lambda app, config: setattr(config, "linkcode_resolve", resolve))
    app.connect("autodoc-process-signature", _parsable)
    app.add_role("source", _Role())
    app.add_directive("literalinclude", _Excerpt, override=True)
    app.connect("html-collect-pages", _pages)
