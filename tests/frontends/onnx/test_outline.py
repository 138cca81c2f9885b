import numpy as np
from onnx import numpy_helper

import strop
from strop.frontends import open_source
from tests.onnx_models import check_calls, parse, randn

X = randn(3, 1000)


def with_inner_weights():
    model = parse("""(float[3, 1000] x) => (y) {
        c = Constant<value = float {0}>()
        y = Scan<num_scan_inputs = 1, body = g (float[1000] row) => (float[1000] z) {
            inner = Constant<value = float {0}>()
            dead = Constant<value = float {0}>()
            z = Sum(row, c, inner, w)
        }>(x)
    }""")
    body = model.graph.node[1].attribute[1].g
    for node, row in zip([model.graph.node[0], *body.node], X, strict=False):
        node.attribute[0].t.CopyFrom(numpy_helper.from_array(row))
    body.initializer.append(numpy_helper.from_array(np.exp(X[0]), "w"))
    return model


def test_it_holds_no_weight():
    assert open_source(with_inner_weights()).outline.ByteSize() < X[0].nbytes


def test_nodes_get_their_weights_back():
    fast = strop.compile(with_inner_weights())
    check_calls(fast, strop.compose(lambda x: fast(x), (X,)).to_onnx(), (X,))
