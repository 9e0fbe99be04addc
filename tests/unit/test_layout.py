"""Which part of the package may import what."""

import ast

import pytest
from places import ROOT

PACKAGE = ROOT / "pgn_fairseq"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
# Each folder may import only those before it, and the single files at the top of the package.
LAYERS = ("text", "settings", "viewer", "model", "decoding", "data", "scoring", "plugin", "apps")
SINGLE_FILES = sorted({path.stem for path in PACKAGE.glob("*.py")} - {"__init__", "__main__"})


def imports(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in MODULES else node.module


def modules_of(part):
    modules = [module for module in MODULES if f"{module}.".startswith(f"pgn_fairseq.{part}.")]
    assert modules
    return modules


def libraries_reached(part):
    waiting, seen = modules_of(part), set()
    while waiting:
        seen.add(module := waiting.pop())
        if module in MODULES and module != "pgn_fairseq":  # The root imports the rest only on demand.
            waiting += {*imports(module), module.rpartition(".")[0]} - seen
    return {module.partition(".")[0] for module in seen}


def test_the_package_has_these_nine_folders():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("part", [*SINGLE_FILES, *LAYERS])
def test_a_part_imports_only_those_below_it(part):
    below = LAYERS[: LAYERS.index(part) + 1] if part in LAYERS else ()
    names = {name for module in modules_of(part) for name in imports(module)}
    imported = {name.split(".")[1] for name in names if name.startswith("pgn_fairseq.")}
    assert imported & set(LAYERS) <= set(below)


@pytest.mark.parametrize("kind", ["unit", "system"])
def test_the_tests_follow_the_layout(kind):
    folders = {
        path.relative_to(ROOT / "tests" / kind).parts[0] for path in ROOT.glob(f"tests/{kind}/*/**/*.py")
    }
    assert folders and folders <= set(LAYERS)


FAIRSEQ = {"fairseq", "fairseq_cli"}
HEAVY = {"torch", "numba", *FAIRSEQ}
# What a part must not import, however indirectly.
FORBIDDEN = {
    **dict.fromkeys((*SINGLE_FILES, "text", "settings", "viewer", "data", "scoring"), HEAVY),
    **dict.fromkeys(("model", "decoding", "apps"), FAIRSEQ),
    "model.additions": HEAVY - {"torch"},
    # An exported model runs on these.
    **dict.fromkeys(("decoding.token_search", "decoding.backends.exported"), HEAVY | {"onnx"}),
}


@pytest.mark.parametrize("part", FORBIDDEN)
def test_a_part_needs_only_the_libraries_that_it_may(part):
    assert not libraries_reached(part) & FORBIDDEN[part]


def test_the_check_sees_indirect_imports():
    assert libraries_reached("plugin") >= HEAVY - {"fairseq_cli"}
