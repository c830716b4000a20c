"""Each layer imports only those before it. `docs/contributing.md` shows the same order."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "purse_ros"
LAYERS = re.findall(r"(?m)^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs" / "contributing.md").read_text())
GENERATED = ("msg", "srv")


def imports():
    """Pairs of a module's path and the dotted name of something that it imports, also inside functions."""
    for path in PACKAGE.rglob("*.py"):
        module = path.relative_to(PACKAGE).with_suffix("")
        for node in ast.walk(ast.parse(path.read_text())) if module.parts[0] not in GENERATED else ():
            if isinstance(node, ast.Import):
                yield from ((module, each.name.split(".")) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, module
                yield from ((module, [*node.module.split("."), each.name]) for each in node.names)


def test_every_module_has_a_layer():
    present = {path.relative_to(PACKAGE).with_suffix("").parts[0] for path in PACKAGE.rglob("*.py")}
    assert present - {"__init__", *GENERATED} == set(LAYERS)


def test_no_layer_imports_a_later_one():
    backwards = [
        (str(module), ".".join(name))
        for module, name in imports()
        if name[0] == "purse_ros"
        and name[1] not in GENERATED
        and LAYERS.index(name[1]) > LAYERS.index(module.parts[0])
    ]
    assert backwards == []


def test_only_the_nodes_and_their_benchmark_import_ros():
    importers = {
        "ros" if module.parts[0] == "ros" else str(module)
        for module, name in imports()
        if re.fullmatch(r"rcl.*|tf2_ros|.*_(msgs|srvs|interfaces)", name[0])
        or (name[0] == "purse_ros" and name[1] in GENERATED)
    }
    assert importers == {"ros", "benchmark/graph", "benchmark/prober", "benchmark/echo"}


def test_the_imports_that_the_docs_show_work():
    text = "\n".join(path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")))
    lines = re.findall(r"(?m)^from purse_ros.* import [\w, ]+", text)
    lines += [
        f"from {module} import {name}" for module, name in re.findall(r"`(purse_ros\.[\w.]+)\.(\w+)", text)
    ]
    assert len(lines) > 10
    for line in lines:
        exec(line)
