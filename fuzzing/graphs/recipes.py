"""What Hypothesis draws. A recipe decides its graph, and is small enough for a command line."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import hypothesis
from hypothesis import strategies as st

from strop.lowering.target import TILINGS

from .data import Filling
from .draft import DTYPES, SIZES
from .gradients import GRADIENT
from .operators import THEMES

TARGETS = [*TILINGS, "sm_90a", "gfx942"]
ON_DRIVERS: dict[str, dict[str, str]] = {  # the options for each target that is not emulated
    **{kind: {"target": kind} for kind in ("cuda", "rocm", "opencl")},
    "sg16": {"arch": "spirv-sg16-64k-fp64"},
    "sg32": {"arch": "spirv-sg32-32k-fp64"},
    "sg16-soft": {"arch": "spirv-sg16-64k"},
}
FORMS = ["trace", "script", "export", "onnx", GRADIENT]
_LENGTHS = [2, 2, 2, 3, 3, 3, 4, 4, 5, 7]  # in operators, of which many take a few steps


class Recipe(NamedTuple):
    form: str
    target: str  # a CPU's tiling, a GPU to emulate, or one of ON_DRIVERS
    dtype: str  # of the first input
    shape: Sequence[int]
    is_free: bool
    filling: str
    operators: Sequence[str]
    seed: int  # for their operands, attributes and data


def recipes(
    forms: Sequence[str] = FORMS, targets: Sequence[str] = TARGETS, stretch: int = 1
) -> st.SearchStrategy[Recipe]:
    shares = {"trace": 14, "script": 9, "export": 1, "onnx": 20, GRADIENT: 5} | dict.fromkeys(
        TILINGS, 2
    )
    lengths = [n * stretch for n in _LENGTHS]

    def among(names: Sequence[str]) -> st.SearchStrategy[str]:
        return st.sampled_from([name for name in names for _ in range(shares.get(name, 1))])

    def several(items: st.SearchStrategy, counts: Sequence[int]) -> st.SearchStrategy:
        return st.sampled_from(counts).flatmap(lambda n: st.tuples(*[items] * n))

    return st.builds(
        Recipe,
        among(forms),
        among(targets),
        st.sampled_from(DTYPES),
        several(st.sampled_from(SIZES), [1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 0]),
        st.sampled_from([False, True]),
        st.sampled_from([Filling.NORMAL.value, *map(str, Filling)]),
        st.sampled_from(THEMES).flatmap(lambda names: several(st.sampled_from(names), lengths)),
        st.integers(0, 2**32),
    )


def drawn(strategy: st.SearchStrategy[Recipe], seed: int) -> Iterator[Recipe]:
    """Yield recipes without end. A long run of Hypothesis mostly varies its earlier examples."""
    batch: list[Recipe] = []

    @hypothesis.settings(max_examples=10, database=None, deadline=None, derandomize=False)
    @hypothesis.given(strategy)
    def collect(recipe: Recipe) -> None:
        batch.append(recipe)

    for number in count():
        hypothesis.seed(seed * 2**32 + number)(collect)()
        yield from batch[2:]  # it starts with the simplest
        batch.clear()
