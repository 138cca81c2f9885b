"""The `strop` command."""

import math
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

import strop
from strop.cli import main
from strop.cli.measuring import difference, median_seconds


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in a folder of its own. Return its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("strop.cli.comparison.median_seconds", lambda f: median_seconds(f, 0))

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, "".join(capsys.readouterr())

    return run


def save_onnx(path, graph):
    header = '<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>'
    onnx.save(onnx.parser.parse_model(header + graph), path)


class Scaled(torch.nn.Module):
    def forward(self, x, scale: float = 2.0):
        return torch.relu(x) * scale


@pytest.fixture(autouse=True)
def models(tmp_path):
    save_onnx(
        tmp_path / "lookup.onnx",
        """lookup (int64[batch] ids, float[batch, 2] x) => (float[batch, 2] y)
        <float[1, 2] table = {1, 2}> {
            rows = Gather(table, ids)
            sum = Add(rows, x)
            y = Add(sum, x)
        }""",
    )
    save_onnx(
        tmp_path / "custom.onnx",
        """custom (float[2] x) => (float[2] y) {
            picky = com.example.Picky(x)
            y = com.example.Absent(picky)
        }""",
    )
    torch.jit.script(Scaled()).save(tmp_path / "scaled.pt")


def agrees(printed):
    return float(re.search(r"differ by (\S+)", printed)[1]) < 1e-6


def test_inspect_shows_the_signature_and_the_operators(run):
    code, printed = run("inspect lookup.onnx")
    assert code == 0 and "Nothing is missing" in printed
    assert re.search(r"x +float32\[\?, 2\]", printed) and re.search(r"2 +onnx::Add", printed)


def test_inspect_shows_absent_converters_and_those_that_refuse(run, own_registry):
    @strop.converter("com.example::Picky")
    def picky(x):
        raise strop.UnsupportedError("it takes only matrices")

    code, printed = run("inspect custom.onnx")
    assert code == 1
    assert "it takes only matrices (once, at Picky 'picky')" in printed
    assert "no converter is registered (once, at Absent 'y')" in printed


def test_inspect_knows_function_bodies_and_sequences(run):
    save_onnx(
        "local.onnx",
        """local (seq(float[]) s) => (y) {
            x = ConcatFromSequence<axis = 0>(s)
            y = com.example.F(x)
        }
        <domain: "com.example", opset_import: ["" : 17]> F (a) => (b) { b = Neg(a) }""",
    )
    code, printed = run("inspect local.onnx")
    assert code == 0 and "sequence of float32[...]" in printed and "onnx::Neg" in printed
    assert "Nothing is missing" in run("inspect local.onnx -i s=2x3")[1]


def test_inspect_converts_torchscript_only_when_given_inputs(run):
    code, printed = run("inspect scaled.pt")
    assert code == 0 and "aten::relu" in printed and "Give --input" in printed
    assert "Nothing is missing" in run("inspect scaled.pt -i x=2x3")[1]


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


def test_an_exported_program_brings_its_inputs(run):
    shapes = [{0: torch.export.Dim("batch", min=3)}]
    program = torch.export.export(torch.nn.Linear(2, 3), (torch.ones(4, 2),), dynamic_shapes=shapes)
    torch.export.save(program, "linear.pt2")
    code, printed = run("inspect linear.pt2")
    assert code == 0 and "float32[?, 2]" in printed and "Nothing is missing" in printed
    assert agrees(run("bench linear.pt2")[1])
    assert "constraints" in run("bench linear.pt2 -i input=2x2")[1]


def test_bench_goes_on_where_the_sources_runtime_cannot(run, own_registry):
    strop.converter("com.example::Picky", "com.example::Absent")(lambda x: x + x)
    code, printed = run("bench custom.onnx")
    assert code == 0 and "onnxruntime cannot run this model" in printed


def test_ops_filters_the_registry(run):
    code, printed = run("ops RELU")
    assert code == 0 and "aten::relu" in printed and "onnx::Relu" in printed
    assert "onnx::Add" not in printed


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("inspect absent.onnx", "there is no file 'absent.onnx'"),
        ("bench custom.onnx", "2 operators cannot be compiled"),
        ("bench scaled.pt", "does not declare the shape of 'x'"),
        ("bench lookup.onnx -i ids", "takes NAME=SHAPE:TYPE"),
        ("bench lookup.onnx -i ids=1:long", "the type 'long' is not one of"),
        ("bench lookup.onnx -i z=1", "['ids', 'x'], but not 'z'"),
        ("bench lookup.onnx -i x=1x3", "must have shape [?, 2]"),
        ("bench lookup.onnx --inputs lookup.onnx", "cannot read 'lookup.onnx' as an .npz"),
        ("ops nonesuch", "no operator's key contains 'nonesuch'"),
    ],
)
def test_errors_are_messages(run, command, message):
    code, printed = run(command)
    assert code == 1 and "error: " in printed and message in printed


def run_without(packages, *arguments):
    hide = f"import sys; sys.modules.update(dict.fromkeys({packages}))"
    code = f"{hide}; from strop.cli import main; main()"
    return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)


def test_onnx_needs_neither_torch_nor_onnxruntime(tmp_path):
    hidden = ["torch", "onnxruntime"]
    assert "onnxruntime is not installed" in run_without(hidden, "bench", tmp_path / "lookup.onnx")
    assert "aten::relu" in run_without(hidden, "ops")


def test_help_loads_no_compiler():
    assert "inspect" in run_without(["numpy", "onnx", "torch", "torch_mlir", "llvmlite"], "--help")


@pytest.mark.parametrize(
    ("actual", "expected", "wanted"),
    [
        ([1, -3], [1, -4], 0.25),
        ([1, math.nan, math.inf], [1, math.nan, math.inf], 0),
        ([1, math.nan], [1, 2], math.inf),
        ([1], [1, 1], math.inf),
        ([], [], 0),
    ],
)
def test_difference(actual, expected, wanted):
    assert difference(torch.tensor(actual), [np.array(expected)]) == wanted
