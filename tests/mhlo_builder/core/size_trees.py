"""Random expressions, to evaluate both as sizes and on plain integers."""

import operator
from itertools import product

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from strop.mhlo_builder.core.sizes import max_size, min_size, symbol

n, m = symbol("n", example=5), symbol("m", example=3)
SYMBOLS = {"n": n, "m": m, "i": symbol("i", limit=n), "j": symbol("j", limit=8)}
_OPERATIONS = {  # on sizes, and on integers
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "min": (min_size, min),
    "max": (max_size, max),
    "//": (lambda a, b: a // max_size(b, 1), lambda a, b: a // max(b, 1)),
    "%": (lambda a, b: a % max_size(b, 1), lambda a, b: a % max(b, 1)),
    "// negative": (lambda a, b: a // min_size(-b, -1), lambda a, b: a // min(-b, -1)),
    "% negative": (lambda a, b: a % min_size(-b, -1), lambda a, b: a % min(-b, -1)),
}


def trees(names="nmij"):
    """Many are sums of multiples, as indices are, divided by what may cancel."""
    name, small = st.sampled_from(names), st.sampled_from([2, 3, 4, 8, 16, 6, 1])
    leaf = name | st.integers(-6, 12) | st.tuples(st.just("*"), name, small | name)
    return st.recursive(
        leaf,
        lambda tree: (
            st.tuples(st.sampled_from(list(_OPERATIONS)), tree, tree)
            | st.tuples(st.sampled_from(["//", "%"]), st.tuples(st.just("+"), tree, tree), small)
        ),
        max_leaves=7,
    )


def evaluate(tree, leaves):
    """With integers for all the leaves, no size takes part."""
    if not isinstance(tree, tuple):
        return leaves.get(tree, tree)
    on_integers = all(isinstance(leaf, int) for leaf in leaves.values())
    return _OPERATIONS[tree[0]][on_integers](*(evaluate(part, leaves) for part in tree[1:]))


def points(tree, lengths=(0, 1, 2, 5, 16)):
    """Yield values of the symbols. `i` is below `n`, so it has none where `n` is 0."""
    for a, b in product(lengths, (0, 1, 3, 8)):
        for i in {0, a // 2, max(a - 1, 0)} if a or "'i'" not in repr(tree) else ():
            yield {"n": a, "m": b, "i": i, "j": (3 * a + b + i) % 8}


def examples(count):
    return settings(
        max_examples=count,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
