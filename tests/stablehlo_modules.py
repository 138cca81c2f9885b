"""StableHLO modules for tests: written by hand, or by JAX."""

from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import strop
from strop.mhlo_builder.core.dtypes import MLIR_NAMES
from strop.testing import assert_converts

FROM_JAX = Path(__file__).parent / "from_jax"


def calls(name):
    """Return the inputs and JAX's results of each call of one of its modules."""
    with np.load(FROM_JAX / f"{name}.npz") as arrays:

        def listed(stem):
            return [
                arrays[key]
                for key in takewhile(arrays.__contains__, (f"{stem}_{n}" for n in count()))
            ]

        found = ((listed(f"input_{n}"), listed(f"result_{n}")) for n in count())
        return list(takewhile(lambda call: call[0], found))


def assert_gives(model, inputs, expected):
    actual = model.run(None, dict(zip(model.input_names, inputs, strict=True)))
    for position, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        name, tolerance = f"result {position}", 2e-5 * (wanted.dtype.kind == "f")
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=name)


def type_of(x):
    return f"tensor<{''.join(f'{size}x' for size in x.shape)}{MLIR_NAMES[x.dtype]}>"


def function(body, inputs, results):
    """Return `@main`. Its body reads %a, %b, ... and sets %r, whose types are $a, $b and $r."""
    types = {name: type_of(x) for name, x in zip("abcdef", inputs, strict=False)}
    arguments = ", ".join(f"%{name}: {stated}" for name, stated in types.items())
    given = ", ".join(f"%r#{n}" for n in range(len(results)))
    text = f"func.func @main({arguments}) -> ($r) {{\n{body}\nreturn {given} : $r\n}}"
    for name, stated in (types | {"r": ", ".join(map(type_of, results))}).items():
        text = text.replace(f"${name}", stated)
    return text


def compiled(content, *examples, **options):
    with TemporaryDirectory() as folder:
        path = Path(folder, "module.mlir")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return strop.compile(path, examples or None, **options)


def check(body, *inputs, expected, more=""):
    """Assert what a body gives, and return that. `more` is the rest of the file."""
    results = expected if isinstance(expected, list) else [expected]
    with TemporaryDirectory() as folder:
        path = Path(folder, "module.mlir")
        path.write_text(function(body, inputs, results) + more)
        return assert_converts(path, inputs, expected=expected)(*inputs)
