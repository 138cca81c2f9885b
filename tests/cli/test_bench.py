"""`strop bench`."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import strop
from tests.cli.commands import agrees, data, save_onnx


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("lookup.onnx", "int64[1]"),
        ("lookup.onnx -i ids=5 -i 1=5x2 --threads 1", "float32[5, 2]"),
        ("lookup.onnx --inputs named.npz -i x=3x2", "int64[3]"),
        ("scaled.pt --input x=2x3:float64", "float64[2, 3]"),
        ("scaled.pt --inputs positional.npz", "float32[4]"),
    ],
)
def test_bench(run, arguments, shown):
    np.savez("named.npz", ids=[0, -1, 0])
    np.savez("positional.npz", np.ones(4, np.float32))
    code, printed = run(f"bench {arguments}")
    assert code == 0 and shown in printed and "source nodes" in printed and agrees(printed)


def test_bench_goes_on_where_the_sources_runtime_cannot(run, own_registry):
    strop.converter("com.example::Picky", "com.example::Absent")(lambda x: x + x)
    code, printed = run("bench custom.onnx")
    assert code == 0 and "onnxruntime cannot run this model" in printed


def test_the_timeline_has_every_launch_of_a_loop(run):
    save_onnx(
        "loop.onnx",
        """loop (int64 n, float[64, 64] x) => (float[64, 64] y) {
            y = Loop(n, , x) <body = step (int64 i, bool go, float[64, 64] a) => (on, b) {
                on = Identity(go)
                b = MatMul(a, x)
            }>
        }""",
    )
    np.savez("n.npz", n=7, x=np.eye(64, dtype=np.float32))
    result = data(run, "bench loop.onnx --inputs n.npz --trace trace.json")
    assert result["reference"]["difference"] == 0 and result["kernels"]
    spans = [e for e in json.loads(Path("trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    products = [span for span in spans if span["cat"] == "contraction"]
    assert len(products) == 7 and "MatMul" in products[0]["args"]["nodes"][0]
    assert all(0 <= a["ts"] <= a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(spans))
