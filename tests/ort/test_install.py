"""`strop.ort.install` changes the whole process, so each test has one of its own."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.onnx_models import parse, randn

X, W = randn(2, 64), randn(64, 8)


@pytest.fixture
def python(tmp_path):
    text = "(float[2,64] x) => (float[2,8] y) { p = MatMul(x, w) q = Identity(p) y = Relu(q) }"
    onnx.save(parse(text, w=W), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)

    def python(code):
        command = [sys.executable, "-c", f"import sys, numpy, strop.ort\nif True:{code}"]
        done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    return python


def test_it_needs_no_onnxruntime(python):
    python("""
        import importlib.util, warnings
        sys.modules["onnxruntime"] = None
        strop.ort.install()
        strop.ort.install()
        import onnxruntime.capi._pybind_state as state
        from onnxruntime import InferenceSession
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession as same
        assert same is InferenceSession is strop.ort.InferenceSession
        others = [x for x in state.get_available_providers() if x != "OpenCLExecutionProvider"]
        assert others[-1] == "CPUExecutionProvider"
        assert not hasattr(state, "quantize_matmul_4bits")
        assert importlib.util.find_spec("onnxruntime")
        assert not importlib.util.find_spec("onnxruntime.quantization")""")


def test_the_tools_stay(python, tmp_path):
    python("""
        import onnx
        strop.ort.install()
        import onnxruntime.quantization as tools
        from onnxruntime.transformers.optimizer import optimize_by_onnxruntime
        assert "pybind11_state" not in open("/proc/self/maps").read()
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        class Samples(tools.CalibrationDataReader):
            left = [{"x": numpy.load("x.npy")}]
            def get_next(self):
                return self.left.pop() if self.left else None

        tools.quantize_static("m.onnx", "static.onnx", Samples())
        (blocks := MatMulNBitsQuantizer(onnx.load("m.onnx"), block_size=32)).process()
        blocks.model.save_model_to_file("blocks.onnx")
        optimize_by_onnxruntime("m.onnx", optimized_model_path="optimized.onnx")

        import onnxruntime
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = "given.onnx"
        session = onnxruntime.InferenceSession("m.onnx", options)
        assert type(session) is strop.ort.InferenceSession
        numpy.save("y.npy", session.run(None, {"x": numpy.load("x.npy")})[0])""")
    wanted = np.maximum(X @ W, 0)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), wanted, atol=1e-5)
    for name, operator, most in [
        ("static", "QuantizeLinear", 0.5),
        ("blocks", "MatMulNBits", 2),
        ("optimized", "MatMul", 1e-5),
        ("given", "MatMul", 1e-5),
    ]:
        path = tmp_path / f"{name}.onnx"
        operators = {node.op_type for node in onnx.load(path).graph.node}
        assert operator in operators and (most > 1e-5 or "Identity" not in operators)
        (y,) = onnxruntime.InferenceSession(path).run(None, {"x": X})
        np.testing.assert_allclose(y, wanted, atol=most)


def test_it_warns_if_it_comes_late(python):
    printed = python("""
        import onnxruntime as real
        strop.ort.install()
        import onnxruntime
        from onnxruntime.capi._pybind_state import Fail, quantize_matmul_4bits
        assert onnxruntime is strop.ort and Fail is strop.StropError
        assert quantize_matmul_4bits is real.capi._pybind_state.quantize_matmul_4bits""")
    assert "imported already" in printed
