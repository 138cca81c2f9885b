"""An independent check of our StableHLO: we run what JAX exports, and XLA runs what we emit."""

import re
from importlib import import_module

import numpy as np
import pytest

import strop
from benchmarks import workloads
from strop.mhlo_builder.core import extensions
from tests.stablehlo_modules import assert_gives, compiled

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def jax_functions():
    return import_module("tests.jax_functions")


@pytest.mark.parametrize("form", ["lowered", "exported", "portable"])
def test_what_jax_writes(jax_functions, form, subtests):
    import jax

    for name, (function, *inputs) in jax_functions.FUNCTIONS.items():
        with subtests.test(name):
            if form == "lowered":
                content = jax.jit(function).lower(*inputs).as_text()
            else:
                exported = jax_functions.exported(function, *inputs)
                is_text = form == "exported"
                content = exported.mlir_module() if is_text else exported.mlir_module_serialized
            if (name, form) == ("sharded", "portable"):
                with pytest.raises(strop.UnsupportedError, match="as text"):
                    compiled(content)
            else:
                assert_gives(compiled(content), inputs, jax_functions.results(function, *inputs))


def test_symbolic_shapes(jax_functions, subtests):
    for name, (function, shapes, calls) in jax_functions.SYMBOLIC.items():
        with subtests.test(name):
            model = compiled(
                jax_functions.exported(function, *calls[0], shapes=shapes).mlir_module()
            )
            for inputs in calls:
                assert_gives(model, inputs, jax_functions.results(function, *inputs))
            assert model.report.compilations == 1


def test_gradients(jax_functions):
    import jax

    def recurrent(x):
        return jax.lax.scan(lambda h, row: (jax.nn.gelu(h * row, False), h), x[0], x)[1].cumsum(0)

    for function, shape in ((jax_functions.CNN, (2, 13, 12, 3)), (recurrent, (5, 3))):
        x = jax_functions.floats(*shape)
        y, backward = jax.vjp(function, x)
        g = jax_functions.floats(*y.shape)
        model = compiled(jax.jit(function).lower(x).as_text())
        np.testing.assert_allclose(strop.vjp(model)(x, g), *backward(g), rtol=1e-4, atol=1e-5)


def run_in_xla(text, arguments):
    import jax
    from jax.extend import backend

    client = backend.get_backend("cpu")
    options = backend.get_compile_options(num_replicas=1, num_partitions=1)
    executable = client.compile_and_load(text, client.devices()[:1], options)
    with jax.enable_x64():
        return [*map(np.asarray, executable.execute([*map(jax.device_put, arguments)]))]


@pytest.mark.parametrize("name", ["minilm", "mobilenet_v2"])
def test_xla_runs_what_we_emit(name, tmp_path):
    workload = workloads.WORKLOADS[name]
    model = strop.compile(workloads.onnx_path(workload, tmp_path))
    inputs, text = [x.numpy() for x in workload.inputs()], model.ir("stablehlo")
    weights = list(model._latest()[0].module.weights.values())
    expected = model.run(None, dict(zip(model.input_names, inputs, strict=True)))

    # A check gives no value, and these inputs have just passed them all. XLA knows erf.
    assert set(re.findall(r"custom_call @([\w.]+)", text)) <= {extensions.CHECK, extensions.ERF}
    unchecked = re.sub(rf".*custom_call @{extensions.CHECK}\(.*\n", "", text)
    again = compiled(text)
    for actual in (
        run_in_xla(unchecked, [*inputs, *weights]),
        again.run(None, dict(zip(again.input_names, [*inputs, *weights], strict=True))),
    ):
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4 * abs(wanted).max())
