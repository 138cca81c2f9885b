import numpy as np
import pytest

import strop
from strop.runtime.native import streaming
from strop.runtime.native.executable import load_constants
from tests.onnx_models import parse, randn

LAYERS = 6


def stream_of(index):
    """Return a program that checks a stored index, and where it has each of its weights read to."""
    products = " ".join(f"h{n + 1} = MatMul(h{n}, w{n})" for n in range(LAYERS))
    weights = {f"w{n}": randn(160, 160) + n for n in range(LAYERS)}
    text = f"""(float[100,160] x) => (float[100,160] h{LAYERS}) {{
        rows = Gather(table, index) h0 = Add(x, rows) {products} }}"""
    source = parse(text, table=randn(100, 160), index=np.arange(100), **weights)
    (variant,) = strop.compile(source)._variants.compiled
    stored, places = (
        {n: index if n.endswith("index") else x for n, x in variant.module.weights.items()},
        {},
    )

    def read(name, buffer):
        places[name] = buffer.ctypes.data
        buffer[:] = stored[name].reshape(-1).view(np.uint8)

    stream = streaming.WeightStream({name: x.nbytes for name, x in stored.items()}, read)
    loaded = stream.loaded(variant.code.template, {name: name for name in stored}, 1)
    return variant.program, loaded, places


def test_large_weights_take_turns_in_one_buffer():
    program, loaded, places = stream_of(np.arange(100))
    assert program.preparation.checks
    assert [x.tobytes() for x in loaded.constants] == [
        x.tobytes() for x in load_constants(program, 1)
    ]
    assert len({place for name, place in places.items() if ":w" in name}) == 1


def test_the_weights_are_still_checked():
    with pytest.raises(strop.InputError, match="index 100 is out of range"):
        stream_of(np.arange(1, 101))
