"""Which part of the package may import what."""

import ast
from graphlib import TopologicalSorter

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


PARTS = {module.split(".")[1] for module in MODULES if "." in module}
FAIRSEQ = {"fairseq", "fairseq_cli"}
HEAVY = {"torch", "numba", *FAIRSEQ}
# Each part of the package, and what it must not import, however indirectly.
FORBIDDEN = {
    **dict.fromkeys(
        ("spec", "text", "tables", "corpus", "preparing", "defaults", "search", "scoring", "viewer"), HEAVY
    ),
    **dict.fromkeys(("errors", "limits", "hardware", "progress", "files", "workers"), HEAVY),
    "network": HEAVY - {"torch"},
    **dict.fromkeys(("kernels", "onnx_tools", "backends", "export", "pretrained", "pipeline"), FAIRSEQ),
    **dict.fromkeys(("tuning", "serving", "workflow", "cli", "__main__"), FAIRSEQ),
    "plugin": set(),
}


@pytest.mark.parametrize("part", sorted(PARTS))
def test_a_part_imports_only_what_it_may(part):
    assert not libraries_reached(part) & FORBIDDEN[part]


def test_no_folders_import_each_other():
    imported = {part: set() for part in PARTS}
    for module in MODULES.keys() - {"pgn_fairseq"}:
        part = module.split(".")[1]
        imported[part] |= {name.split(".")[1] for name in imports(module) if name.startswith("pgn_fairseq.")}
        imported[part].discard(part)
    order = list(TopologicalSorter(imported).static_order())  # A cycle raises an error that names it.
    assert order.index("text") < order.index("search") < order.index("pipeline") < order.index("plugin")


def test_the_check_sees_indirect_imports():
    assert libraries_reached("plugin") >= HEAVY - {"fairseq_cli"}


@pytest.mark.parametrize("module", ["pipeline.token_search", "backends.exported"])
def test_an_exported_model_needs_no_torch(module):
    assert not libraries_reached(module) & {*HEAVY, "onnx"}
