"""`strop compile` and `strop export`."""

from pathlib import Path

import numpy as np

import strop
from tests.cli.commands import data


def test_compile_frees_and_pins_axes(run):
    assert run("compile scaled.pt -o free.strop -i x=2x3 --dynamic x:0")[0] == 0
    np.testing.assert_array_equal(strop.load("free.strop")(np.ones((5, 3), np.float32)), 2)
    assert data(run, "inspect free.strop")["inputs"][0]["shape"] == [None, 3]
    assert "ms per call" in run("bench free.strop")[1]
    run("compile lookup.onnx -o pinned.strop -i ids=4 --dynamic ids:0=4 --dynamic 1:0=4")
    assert "float32[4, 2]" in run("inspect pinned.strop")[1]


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
