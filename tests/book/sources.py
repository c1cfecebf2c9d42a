"""What a chapter's source shows to a reader."""

import ast
import importlib
import importlib.util
import re
from pathlib import PurePosixPath

from harp_tools.book.source_links import locate
from harp_tools.io.files import bundled

#: The site also takes out the parameters cell.
CLOSED = {"hide-input", "remove-input", "hide-cell", "remove-cell", "parameters"}
INSIDE_STUDY = (["study", "lab"], ["study", "manifest"])


def map_rows(text=None):
    """Each line of the map: what it is about, its chapters, its functions, and its test."""
    text = text or bundled("book", "map.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.*?) \| (\[.*?) \| (.*?) \| `(.*)`: `(.*)` \|$", text, re.M)
    assert len(rows) == len(re.findall(r"^\|.*`", text, re.M)), "a line is malformed"
    return [
        (what, re.findall(r"chapters/(\w+)", pages), re.findall(r"`(.*?)`", functions), *test)
        for what, pages, functions, *test in rows
    ]


def numbers(what):
    return [int(n) for n in re.findall(r"\d+", re.match(r"[\d, ]*", what)[0])]


def excerpts(notebook):
    """The module and line of each definition that a `literalinclude` shows."""
    text = "\n".join(
        cell.source
        for cell in notebook.cells
        if cell.cell_type == "markdown" and not CLOSED & set(cell.metadata.get("tags", []))
    )
    found = re.findall(r"\{literalinclude\} \.\./\.\./(\S+)\.py\n(?::.*\n)*?:pyobject: (\S+)", text)
    modules = ((PurePosixPath(file.removesuffix("/__init__")).parts, name) for file, name in found)
    return {locate(".".join([*parts, name])) for parts, name in modules}


def unshown(row, chapters):
    """The functions of a map line that none of its chapters shows."""
    _, names, functions, *_ = row
    shown = set().union(*(excerpts(chapters[name]) for name in names))
    return [function for function in functions if locate(function) not in shown]


def code(notebook):
    """Each code cell's statements, and whether the cell is open."""
    return [
        (ast.parse(cell.source).body, not CLOSED & set(cell.metadata.get("tags", [])))
        for cell in notebook.cells
        if cell.cell_type == "code"
    ]


def open_share(notebooks):
    flags = [is_open for notebook in notebooks for _, is_open in code(notebook)]
    return sum(flags) / len(flags)


def shows_work(notebook):
    shown = (node for body, is_open in code(notebook) if is_open for node in body)
    return any(not isinstance(node, ast.Import | ast.ImportFrom) for node in shown)


def private_uses(notebook):
    """What the open cells use that is not public, wherever it was imported or renamed."""
    meanings, found = {}, set()

    def chain(node):
        if isinstance(node, ast.Attribute):
            return [*chain(node.value), node.attr]
        return meanings.get(node.id, [node.id]) if isinstance(node, ast.Name) else ["…"]

    for body, is_open in code(notebook):
        for statement in body:
            used = []
            for node in ast.walk(statement):
                if isinstance(node, ast.ImportFrom):
                    for alias in node.names:
                        used.append([*node.module.split("."), alias.name])
                        meanings[alias.asname or alias.name] = used[-1]
                        if alias.name == "*":  # it would hide where later names come from
                            found.add(".".join(used[-1]))
                elif isinstance(node, ast.Import):
                    used += [alias.name.split(".") for alias in node.names]
                    meanings |= {a.asname: a.name.split(".") for a in node.names if a.asname}
                elif isinstance(node, ast.Attribute | ast.Name):
                    used += [chain(node)] if isinstance(node.ctx, ast.Load) else []
                    used += [chain(node)] if isinstance(node, ast.Attribute) else []
            if is_open:
                found |= {fault for parts in used if (fault := _fault(parts))}
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                name, value = statement.targets[0].id, chain(statement.value)
                meanings[name] = [name] if value[0] == "…" else value
    return found


def _fault(parts):
    """A dotted name up to its first private part, if it has one."""
    module = parts[0] if parts[0] in ("harp_core", "harp_tools") else None
    for end, part in enumerate(parts, 1):
        so_far = ".".join(parts[:end])
        if (part.startswith("_") and part != "_") or parts[:end] in INSIDE_STUDY:
            return so_far
        if module and end > 1:
            owner = importlib.import_module(module)
            if part in getattr(owner, "__all__", ()):
                module = so_far if getattr(getattr(owner, part), "__name__", "") == so_far else None
            elif hasattr(owner, "__path__") and importlib.util.find_spec(so_far):
                module = so_far
            else:
                return so_far
    return None
