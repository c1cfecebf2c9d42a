"""A two-chapter book that has everything a real chapter has, and runs in a second."""

import shutil
from pathlib import Path
from unittest.mock import patch

from harp_tools import book
from harp_tools.io.files import bundled

TOC = """\
format: jb-book
root: book/index
parts:
  - caption: First
    chapters:
      - file: book/chapters/one
  - caption: Second
    chapters:
      - file: book/chapters/two
"""
INDEX = """\
# Tiny

See [the second chapter](chapters/two.ipynb).

```{include} results/two/finding.md
```

```{include} ../data/README.md
```
"""
OWN = "levels: int = 4  # How many levels."
CHAPTER = """\
# %% [markdown]
# # Chapter NAME
#
# ```{include} ../results/NAME/summary.md
# ```
#
# ```{literalinclude} ../../harp_core/model.py
# :pyobject: Model.forward
# :dedent:
# ```

# %% tags=["parameters"]
preset: str = "open"
curvature: float = 1.0
# OWN

# %% tags=["hide-input"]
import json
import os
from pathlib import Path

from IPython.display import HTML, Markdown, display

results = Path(os.environ["HARP_RESULTS"]) / "NAME"
results.mkdir(parents=True, exist_ok=True)
seen = {"update": os.environ.get("HARP_UPDATE") or None, "preset": preset}
seen["levels"] = globals().get("levels")
if preset != "open":
    seen["preset_text"] = Path(preset).read_text()
(results / "settings.json").write_text(json.dumps(seen))
(results / "manifest.csv").write_text(f"table,value\\nNAME,{curvature}\\n")
(results / "table.csv").write_text(f"curvature\\n{curvature}\\n")
(results / "finding.md").write_text(f"Finding of NAME at {curvature}.\\n")
if "NAME" == "two":  # the other chapter includes a summary that it never wrote
    (results / "summary.md").write_text("Summary of NAME.\\n")
display(Markdown(f"The **curvature** is $c = {curvature}$."))
display(HTML(
    '<figure class="harp-table"><figcaption>A table</figcaption><div class="harp-scroll"><table>'
    '<thead><tr><th>Method</th><th class="num">Ours</th><th class="num paper">Paper</th></tr>'
    f'</thead><tbody><tr><td>HARP</td><td class="num">{curvature}</td>'
    '<td class="num paper">0.25</td></tr></tbody></table></div>'
    '<p class="harp-source"><a href="../results/NAME/table.csv">CSV</a></p></figure>'
    '<figure class="harp-figure"><img alt="A dot" src="data:image/png;base64,iVBORw0KGgoAAAANSUhE'
    'UgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="></figure>'
))
"""


def write_book(root: Path) -> Path:
    """Lay the book out as a checkout, with the real configuration and static files."""
    files = {
        "pyproject.toml": "",
        "_toc.yml": TOC,
        "book/index.md": INDEX,
        "book/running.md": "---\norphan: true\n---\n# Running\n\n## Parameters\n",
        "data/README.md": "The data card.\n",
        "notebooks/one.py": CHAPTER.replace("NAME", "one").replace("# OWN", OWN),
        "notebooks/two.py": CHAPTER.replace("NAME", "two").replace("# OWN\n", ""),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    for name in ("_config.yml", "book/references.bib"):
        shutil.copyfile(bundled(name), root / name)
    shutil.copytree(bundled("book", "_static"), root / "book" / "_static")
    return root


def reproduce(*chapters, root=None, **options):
    """The public function, on the book in `root` in place of the bundled one."""
    with patch.object(book, "bundled", lambda: root or bundled()):
        return book.reproduce(*chapters, **options)


def append_cell(root: Path, chapter: str, code: str) -> None:
    with (root / "notebooks" / f"{chapter}.py").open("a", encoding="utf-8") as source:
        source.write(f"\n# %%\n{code}\n")


def contents(folder: Path) -> dict[Path, bytes]:
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
