"""The public names of `io` and `audit` are promises, so each is listed here on purpose."""

import importlib
import inspect
import pkgutil
import shlex
import sys
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import harp_tools
from harp_tools.io import extras

#: Each name, and a function's positional arguments. All its options are keyword-only.
PUBLIC = {
    "audit": "Audit Comparison audit(codes,labels,names) audit_folder(data,out) compare(data,out)",
    "io.checkpoints": "export_sparsify(dictionary,folder) load_dictionary(folder) "
    "load_trained(folder) save_trained(folder,trained)",
    "io.concepts": "extract_concepts(reports,out)",
    "io.corpora": "Cohort Step prepare(corpus,source,out)",
    "io.data": "Data Labels load_data(source)",
    "io.encode": "Encoded encode(data)",
    "io.ontologies": "load_ontology(source)",
    "io.subgraph": "Built build_ontology(source,out)",
}


def described(value):
    name = value.__name__
    assert value.__doc__ and not value.__doc__.startswith(f"{name}("), f"{name} has no docstring"
    if inspect.isclass(value):
        return name
    return f"{name}({','.join(inspect.getfullargspec(value).args)})"


def test_the_public_names_are_those_listed():
    found = {}
    for info in pkgutil.walk_packages(harp_tools.__path__, "harp_tools."):
        if info.name.startswith(("harp_tools.io.", "harp_tools.audit")):
            module = importlib.import_module(info.name)
            if names := [described(getattr(module, name)) for name in module.__all__]:
                found[info.name.removeprefix("harp_tools.")] = " ".join(names)
    assert found == PUBLIC


def test_an_extra_is_installed_by_its_own_packages_into_this_environment(monkeypatch):
    lines = ["numpy>=2", "dask[distributed]>=1; extra == 'cluster'", "timm; extra == 'timm'"]
    monkeypatch.setattr(extras, "requires", lambda name: lines)
    words = shlex.split(extras.install_command("cluster"))
    assert words == [sys.executable, "-m", "pip", "install", "dask[distributed]>=1"]


def test_a_clone_that_was_never_installed_names_itself(monkeypatch):
    def absent(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(extras, "requires", absent)
    folder, _, extra = shlex.split(extras.install_command("timm"))[-1].rpartition("[")
    assert (Path(folder) / "pyproject.toml").is_file() and extra == "timm]"
