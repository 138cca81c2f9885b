"""Each test runs on onnxruntime too, unless it is about a difference."""

import queue
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import strop
import strop.ort
from tests.onnx_models import parse, randn

CPU = "CPUExecutionProvider"
X = randn(2, 3)
MODEL = parse(
    """(float[N,?] x, float[3] w) => (float[N,C] y, int64[] shape, float[N,3] minus) {
        y = Mul(x, w)
        shape = Shape(x)
        minus = Neg(y)
    }""",
    w=np.float32([1, 2, 3]),
)
MODEL.producer_name, MODEL.doc_string, MODEL.domain = "tests", "Scales.", "org.example"
onnx.helper.set_model_props(MODEL, {"stride": "32"})
BYTES, Y = MODEL.SerializeToString(), X * [1, 2, 3]


@pytest.fixture(params=[onnxruntime, strop.ort], ids=["onnxruntime", "strop"], scope="module")
def ort(request):
    return request.param


@pytest.fixture(scope="module")
def session(ort):
    return ort.InferenceSession(BYTES)


def errors(ort):
    name = f"{ort.__name__}.capi.onnxruntime_pybind11_state"
    return __import__(name, fromlist=["Fail"])


def described(arguments):
    return [(each.name, each.type, each.shape) for each in arguments]


def test_run(session):
    y, shape, minus = session.run(None, {"x": X})
    np.testing.assert_allclose([y, minus], [Y, -Y], rtol=1e-6)
    assert shape.tolist() == [2, 3]
    chosen = session.run(["minus", "shape"], {"x": [[1, 1, 1]]})
    assert [each.tolist() for each in chosen] == [[[-1, -2, -3]], [1, 3]]
    np.testing.assert_array_equal(session.run(["y"], {"x": X, "w": np.ones(3, "f")})[0], X)


def test_what_the_model_says(session):
    session.get_inputs()[0].shape[0] = 1
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["N", None])]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [3])]
    assert described(session.get_outputs()) == [
        ("y", "tensor(float)", ["N", 3]),
        ("shape", "tensor(int64)", [2]),
        ("minus", "tensor(float)", ["N", 3]),
    ]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.domain) == ("tests", "test", "org.example")
    assert (meta.description, meta.version) == ("Scales.", 2**63 - 1)
    assert meta.custom_metadata_map == {"stride": "32"}


def test_sequences_and_optionals(ort):
    text = "(seq(float[N]) s, optional(int8[2]) o) => (seq(float[N]) t) { t = Identity(s) }"
    session = ort.InferenceSession(parse(text).SerializeToString())
    assert described(session.get_inputs()) == [
        ("s", "seq(tensor(float))", []),
        ("o", "optional(tensor(int8))", [2]),
    ]
    np.testing.assert_array_equal(session.run(None, {"s": list(X)})[0], X)


def test_errors(ort, session, tmp_path):
    with pytest.raises(ValueError, match="'x'"):
        session.run(None, {})
    for names, x in [(["z"], X), (None, X.astype(float)), (None, X[0])]:
        with pytest.raises(errors(ort).InvalidArgument):
            session.run(names, {"x": x})
    with pytest.raises(errors(ort).NoSuchFile):
        ort.InferenceSession(tmp_path / "missing.onnx")
    with pytest.raises(errors(ort).InvalidProtobuf):
        ort.InferenceSession(BYTES[:20])
    with pytest.raises(TypeError):
        ort.InferenceSession(MODEL)
    stop = ort.RunOptions()
    stop.terminate = True
    with pytest.raises(errors(ort).Fail, match="terminate"):
        session.run(None, {"x": X}, stop)


def test_options(ort, tmp_path):
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(2)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 3, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("N", 2)
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(AttributeError):
        options.threads = 1
    onnx.save(MODEL, tmp_path / "m.onnx")
    session = ort.InferenceSession(tmp_path / "m.onnx", sess_options=options)
    assert session.get_session_options().intra_op_num_threads == 3
    assert ort is onnxruntime or session._model._machine.threads == 3
    assert session.get_inputs()[0].shape == [2, None]
    np.testing.assert_allclose(session.run(["y"], {"x": X})[0], Y, rtol=1e-6)
    with pytest.raises(errors(ort).InvalidArgument):
        session.run(None, {"x": X[:1]})


def test_options_that_would_change_the_result_are_refused():
    options = strop.ort.SessionOptions()
    with pytest.raises(strop.UnsupportedError, match="cannot replace weights"):
        options.add_initializer("w", strop.ort.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(strop.UnsupportedError, match=r"strop\.converter"):
        options.register_custom_ops_library("operators.so")
    with pytest.raises(strop.UnsupportedError, match="no global seed"):
        strop.ort.set_seed(0)
    options.add_session_config_entry("session.gqa_value_layout", "BNSH")
    for key in ("gqa_value_layout", "model_external_initializers_file_folder_path"):
        with pytest.raises(strop.UnsupportedError, match=key):
            options.add_session_config_entry(f"session.{key}", "BNHS")


def test_a_missing_provider_falls_back_to_the_cpu(ort, monkeypatch):
    monkeypatch.setattr(strop.ort.providers, "present_arch", lambda kind: None)
    assert CPU in ort.get_available_providers() and ort.get_device() == "CPU"
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(BYTES, None, [("CUDAExecutionProvider", {"device_id": 0})])
    assert session.get_providers() == [CPU]
    session.set_providers([CPU], [{}])
    assert session.get_provider_options() == {CPU: {}}
    np.testing.assert_allclose(session.run(["y"], {"x": X})[0], Y, rtol=1e-6)
    with pytest.raises(ValueError):
        session.set_providers([CPU], [{}, {}])


def test_a_gpu_provider_is_a_target(monkeypatch):
    monkeypatch.setattr(strop.ort.providers, "present_arch", lambda kind: kind)
    session = strop.ort.InferenceSession(BYTES, providers=["CUDAExecutionProvider"])
    assert session.get_providers() == ["CUDAExecutionProvider", CPU]
    assert session._model._machine.target.gpu
    session.set_providers([CPU])
    assert not session._model._machine.target.gpu


def test_values(ort, session):
    value = ort.OrtValue.ortvalue_from_numpy(X.copy())
    assert (value.shape(), value.data_type(), value.device_name()) == (
        [2, 3],
        "tensor(float)",
        "cpu",
    )
    value.update_inplace(-X)
    (minus,) = session.run_with_ort_values(["minus"], {"x": value})
    np.testing.assert_allclose(minus.numpy(), Y, rtol=1e-6)


def test_binding(ort, session):
    x, minus, binding = np.zeros_like(X), np.zeros_like(X), session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("minus", "cpu", 0, np.float32, minus.shape, minus.ctypes.data)
    binding.bind_output("y")
    x[:] = X
    session.run_with_iobinding(binding)
    np.testing.assert_allclose([minus, *binding.copy_outputs_to_cpu()], [-Y, -Y, Y], rtol=1e-6)
    binding.bind_cpu_input("x", X[:1])
    with pytest.raises(Exception, match=r"(?i)shape|does not fit"):
        session.run_with_iobinding(binding)


def test_a_run_that_fails_writes_no_bound_output():
    session, x = strop.ort.InferenceSession(BYTES), strop.ort.OrtValue(X.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", x)
    for place in (X[:1].copy(), np.broadcast_to(X, X.shape)):
        binding.bind_ortvalue_output("minus", strop.ort.OrtValue(place))
        with pytest.raises(strop.InputError):
            session.run_with_iobinding(binding)
        np.testing.assert_array_equal(x.numpy(), X)


def test_run_async():
    session, answers = strop.ort.InferenceSession(BYTES), queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "mine")
    (y,), data, problem = answers.get(timeout=60)
    np.testing.assert_allclose(y, Y, rtol=1e-6)
    assert (data, problem) == ("mine", "")
    session.run_async(["z"], {"x": X}, lambda *answer: answers.put(answer), None)
    assert "'z'" in answers.get(timeout=60)[2]


def test_in_onnxruntimes_place():
    code = f"""if True:
        import importlib.util, sys, strop.ort
        sys.modules["onnxruntime"] = strop.ort
        from onnxruntime import InferenceSession
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession as same
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert same is InferenceSession and InvalidArgument is strop.InputError
        assert importlib.util.find_spec("onnxruntime") and "torch" not in sys.modules
        assert InferenceSession({BYTES!r}).run(["y"], dict(x=[[1, 1, 1]]))[0].sum() == 6"""
    subprocess.run([sys.executable, "-c", code], check=True)
