"""A digest of the code that computes a run."""

import ast
from functools import cache
from pathlib import Path

from recnb.digest import digest

PACKAGE = Path(__file__).parent


def _syntax(path: Path) -> tuple[str, set[str]]:
    """A module's syntax tree without docstrings, and every dotted name that it imports."""
    tree, imports = ast.parse(path.read_bytes()), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            imports |= {f"{node.module}", *(f"{node.module}.{name.name}" for name in node.names)}
        elif isinstance(node, ast.Import):
            imports |= {name.name for name in node.names}
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree), imports


@cache
def code_digest(*modules: str, package: Path = PACKAGE) -> str:
    """Covers `modules` and all of recnb that they import; comments and layout do not count."""
    trees: dict[str, str] = {}
    waiting = set(modules)
    while waiting:
        module = waiting.pop()
        top, *rest = module.split(".")
        path = package.joinpath(*rest).with_suffix(".py")
        if top == "recnb" and module not in trees and path.is_file():
            trees[module], imports = _syntax(path)
            waiting |= imports
    return digest(trees)
