"""Trees: arrays and plain values, nested in lists and dicts."""

from collections.abc import Callable
from typing import Any, TypeAlias

Tree: TypeAlias = Any


def tree_map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """The tree with `function` applied to each leaf, and to the matching leaves of the others."""
    if isinstance(tree, dict):
        return {key: tree_map(function, tree[key], *(o[key] for o in others)) for key in tree}
    if isinstance(tree, list | tuple):
        return [tree_map(function, *branches) for branches in zip(tree, *others, strict=True)]
    return function(tree, *others)
