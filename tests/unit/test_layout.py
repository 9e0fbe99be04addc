"""Which part of the package may import what."""

import ast

import pytest
from places import ROOT

PACKAGE = ROOT / "pgn_fairseq"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in MODULES else node.module


def libraries_reached(part):
    waiting, seen = [module for module in MODULES if f"{module}.".startswith(f"pgn_fairseq.{part}.")], set()
    assert waiting
    while waiting:
        seen.add(module := waiting.pop())
        if module in MODULES and module != "pgn_fairseq":  # The root imports the rest only on demand.
            waiting += set(imports(module)) - seen
    return {module.partition(".")[0] for module in seen}


@pytest.mark.parametrize("part", ["text", "corpus", "scoring", "viewer"])
def test_text_handling_needs_no_torch(part):
    assert "torch" not in libraries_reached(part)


def test_only_the_plugin_imports_fairseq():
    parts = {module.split(".")[1] for module in MODULES if "." in module}
    assert {part for part in parts if libraries_reached(part) & {"fairseq", "fairseq_cli"}} == {"plugin"}


def test_the_plain_equations_need_no_kernels():
    assert "numba" in libraries_reached("kernels") - libraries_reached("network")
