"""The `strop` command."""

import json
import math
import os
import pty
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch

import strop
from strop.cli import main
from strop.cli.measurements import difference, median_seconds


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in a folder of its own. Return its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("strop.cli.bench.median_seconds", lambda f: median_seconds(f, 0))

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
    np.savez(tmp_path / "in.npz", ids=[0, -1, 0], x=np.ones((3, 2), np.float32))
    np.savez(tmp_path / "half.npz", ids=[0])
    np.savez(tmp_path / "pickled.npz", ids=np.array([{}]))
    (tmp_path / "empty.strop").touch()
    (tmp_path / "damaged.strop").write_bytes(b"PK\3\4")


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
    assert "needs the inputs ['input']" in run("run linear.pt2")[1]
    np.savez("x.npz", np.ones((5, 2), np.float32))
    assert outputs(run, "linear.pt2", "x.npz")["output"].shape == (5, 3)


def test_bench_goes_on_where_the_sources_runtime_cannot(run, own_registry):
    strop.converter("com.example::Picky", "com.example::Absent")(lambda x: x + x)
    code, printed = run("bench custom.onnx")
    assert code == 0 and "onnxruntime cannot run this model" in printed


def data(run, command):
    code, printed = run(f"{command} --json")
    assert code == 0, printed
    return json.loads(printed)


def outputs(run, model, inputs="in.npz"):
    """Return what a model gives, which its saved file must give too."""
    assert run(f"run {model} {inputs} -o source.npz")[0] == 0
    assert data(run, f"compile {model} --inputs {inputs} -o m.strop")["files"][0]["bytes"]
    assert run(f"run m.strop {inputs} -o saved")[0] == 0
    with np.load("source.npz") as source, np.load("saved") as saved:
        np.testing.assert_equal(dict(saved), dict(source))
        return dict(source)


def test_run_keeps_the_outputs_names(run):
    names = ["file", "/encoder/Add:0", "allow_pickle", "../é"]
    listed = ", ".join(f'float[2] "{name}"' for name in names)
    nodes = "\n".join(f'"{name}" = Neg(x)' for name in names)
    save_onnx("named.onnx", f"named (float[2] x) => ({listed}) {{ {nodes} }}")
    np.savez("x.npz", np.array([1, 2], ">f4"))
    np.testing.assert_equal(outputs(run, "named.onnx", "x.npz"), dict.fromkeys(names, (-1, -2)))


class Nested(torch.nn.Module):
    def forward(self, x, steps: int):
        return x + steps, {"both": [x, -x]}


def test_run_takes_numbers_and_flattens_results(run):
    torch.jit.script(Nested().eval()).save("nested.pt")
    np.savez("x.npz", x=np.float32([1]), steps=3)
    wanted = {"output_0": [4], "output_1.both.0": [1], "output_1.both.1": [-1]}
    np.testing.assert_equal(outputs(run, "nested.pt", "x.npz"), wanted)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_types_that_npz_lacks_are_widened(run, dtype):
    save_onnx("narrow.onnx", "narrow (bfloat16[2] x) => (bfloat16[2] y) { y = Neg(x) }")
    np.savez("x.npz", x=np.array([1.5, 2], dtype))
    y = outputs(run, "narrow.onnx", "x.npz")["y"]
    np.testing.assert_array_equal(y, np.float32([-1.5, -2]), strict=True)


@pytest.mark.parametrize(
    ("name", "values"), [("int4", np.int8([7, 9])), ("float8e4m3fn", np.float32([1, 999]))]
)
def test_a_value_that_a_narrow_input_cannot_hold_is_refused(run, name, values):
    save_onnx("narrow.onnx", f"narrow ({name}[2] x) => (y) {{ y = Cast<to = 1>(x) }}")
    np.savez("x.npz", x=values)
    code, printed = run("run narrow.onnx x.npz")
    assert code == 1 and f"cannot hold {values[1]}" in printed


def test_compile_frees_and_pins_axes(run):
    assert run("compile scaled.pt -o free.strop -i x=2x3 --dynamic x:0")[0] == 0
    np.testing.assert_array_equal(strop.load("free.strop")(np.ones((5, 3), np.float32)), 2)
    assert data(run, "inspect free.strop")["inputs"][0]["shape"] == [None, 3]
    assert "ms per call" in run("bench free.strop")[1]
    run("compile lookup.onnx -o pinned.strop -i ids=4 --dynamic ids:0=4 --dynamic 1:0=4")
    assert "float32[4, 2]" in run("inspect pinned.strop")[1]


def test_a_file_for_another_machine_is_inspected_but_not_run(run):
    assert run("compile lookup.onnx -o arm.strop --arch neoverse-n1")[0] == 0
    variants = data(run, "inspect arm.strop")["variants"]
    assert [variant["triple"].split("-")[0] for variant in variants] == ["aarch64"]
    code, printed = run("run arm.strop in.npz")
    assert code == 1 and "aarch64" in printed


def test_compile_takes_several_archs(run):
    run("compile lookup.onnx -o m.strop --arch x86-64-v3 --arch x86-64-v4 --cache-dir cache")
    variants = data(run, "inspect m.strop")["variants"]
    assert ["avx512f" in variant["features"] for variant in variants] == [True, False]
    assert any(Path("cache").iterdir())


def test_compile_emits_a_stage(run):
    code, printed = run("compile lookup.onnx --emit stablehlo")
    assert code == 0 and "stablehlo.add" in printed
    assert run("compile lookup.onnx --emit stablehlo -o m.mlir")[0] == 0
    assert Path("m.mlir").read_text() == printed
    assert run("compile lookup.onnx")[0] == 2


def test_export(run):
    written = data(run, "export lookup.onnx -o out --name table")["files"]
    names = {"out/table.h", "out/table.o", "out/table.weights", "out/example.c"}
    assert {file["path"] for file in written} == names == set(map(str, Path("out").iterdir()))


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


def test_inspect_and_ops_print_json(run):
    described = data(run, "inspect lookup.onnx")
    assert described["outputs"] == [{"name": "y", "dtype": "float32", "shape": [None, 2]}]
    assert described["operators"]["onnx::Add"] == 2 and described["missing"] == []
    code, printed = run("inspect custom.onnx --json")
    assert code == 1 and len(json.loads(printed)["missing"]) == 2
    assert "onnx::Relu" in [entry["operator"] for entry in data(run, "ops relu")]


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
        ("compile lookup.onnx -o lookup.onnx", "would overwrite the input"),
        ("compile lookup.onnx -o absent/m.strop", "there is no folder 'absent'"),
        ("compile lookup.onnx -o .", "it is a folder"),
        ("compile lookup.onnx -o m.strop --dynamic x", "takes NAME:AXES"),
        ("compile lookup.onnx -o m.strop --arch pdp11", "pdp11"),
        ("compile scaled.pt -o m.strop", "needs example inputs"),
        ("compile damaged.strop -o m.strop", "compiled already"),
        ("export lookup.onnx -o in.npz", "it is not a folder"),
        ("run lookup.onnx in.npz -o ./in.npz", "would overwrite the input"),
        ("run lookup.onnx half.npz -o out.npz", "needs the inputs ['x']"),
        ("run lookup.onnx pickled.npz -o out.npz", "allow_pickle=False"),
        ("run lookup.onnx absent.npz", "No such file"),
        ("run lookup.onnx in.npz -o /dev/full", "No space left"),
        ("run empty.strop in.npz", "'empty.strop': it is an empty file"),
        ("run damaged.strop in.npz", "cannot load 'damaged.strop'"),
        ("run damaged.strop in.npz --arch x86-64-v3", "--arch is for compiling"),
        ("bench lookup.onnx --trace lookup.onnx", "would overwrite the input"),
        ("ops nonesuch", "no operator's key contains 'nonesuch'"),
    ],
)
def test_errors_are_messages(run, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, printed = run(command)
    assert code == 1 and "error: " in printed and message in printed
    assert "PYTHONDEVMODE" not in printed
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interruption_leaves_the_old_output(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("out.npz").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    assert run("run lookup.onnx in.npz -o out.npz")[0] == 130
    assert Path("out.npz").read_text() == "old"


def test_version(run):
    code, printed = run("--version")
    assert code == 0 and re.fullmatch(r"strop \d\S+\n", printed)


def command_without(packages, *arguments):
    hide = f"import sys; sys.modules.update(dict.fromkeys({packages}))"
    return [sys.executable, "-c", f"{hide}; from strop.cli import main; main()", *arguments]


def test_a_closed_pipe_is_no_news():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command_without([], "--version"), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_the_minimal_install_gets_one_line():
    done = subprocess.run(command_without(["typer"], "ops"), capture_output=True, text=True)
    assert done.returncode == 1 and "'typer'" in done.stderr and done.stderr.count("\n") == 1


def test_a_saved_file_runs_without_the_compiler_and_shows_progress_on_a_terminal(run):
    run("compile lookup.onnx -o m.strop")
    command = command_without(["onnx", "torch", "torch_mlir"], "run", "m.strop", "in.npz", "--json")
    screen, terminal = pty.openpty()
    printed = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"Reading m.strop" in shown.read(4096)
    assert json.loads(printed) == {"outputs": [{"name": "y", "dtype": "float32", "shape": [3, 2]}]}


def run_without(packages, *arguments):
    return subprocess.check_output(command_without(packages, *arguments), text=True)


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
