import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest

import strop
from strop.runtime import archive
from strop.runtime.native.executable import Executable
from strop.runtime.value_guards import ValueGuard

WEIGHT = np.arange(4096, dtype=np.float32).reshape(64, 64) / 4096


@pytest.fixture(scope="module")
def entry():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        main (float[N, 64] x) => (float[N, 64] y) { y = MatMul (x, w) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    (variant,) = strop.compile(model)._variants.compiled
    return archive.Entry(
        variant.program, {3: ValueGuard(np.array([5, -1]), (0,))}, True, {"a": [None]}
    )


def written(*entries):
    archive.write(archive.Archive("test", [entries]), file := io.BytesIO())
    return file.getvalue()


def loaded(data):
    ((entry,),) = archive.read(data).segments
    return entry


def test_round_trip(entry):
    read = loaded(written(entry))
    assert (read.is_random, read.interface, read.value_guards[3].free) == (
        True,
        {"a": [None]},
        (0,),
    )
    assert read.value_guards[3].example.tolist() == [5, -1]
    for field in ("code", "triple", "features", "inputs", "outputs", "checks", "kernels", "slots"):
        assert getattr(read.program, field) == getattr(entry.program, field)
    assert entry.program.preparation and not read.program.preparation
    executable, x = Executable(read.program, 1), np.ones((3, 64), np.float32)
    np.testing.assert_allclose(
        executable.run(executable.plan((x.shape,)), [x])[0], x @ WEIGHT, 1e-5
    )


def test_equal_weights_are_stored_once(entry):
    assert len(written(entry, entry, entry)) < len(written(entry)) + WEIGHT.nbytes / 4


def test_weights_are_views_of_a_mapped_file(entry, tmp_path):
    (path := tmp_path / "saved").write_bytes(written(entry))
    mapped = np.memmap(path, mode="r")
    assert all(np.shares_memory(x, mapped) for x in loaded(mapped).program.constants)
    assert zipfile.ZipFile(path).testzip() is None


def test_the_bytes_repeat(entry):
    assert written(entry) == written(entry)


def test_truncated(entry):
    data = written(entry)
    for length in (0, 3, len(data) // 2, len(data) - 1):
        with pytest.raises(strop.ModelError, match="truncated"):
            archive.read(data[:length])


def test_an_altered_byte_raises_or_changes_nothing(entry):
    data, refused = written(entry), 0
    for position in [*range(0, len(data), 41), *range(len(data) - 400, len(data))]:
        altered = bytearray(data)
        altered[position] ^= 0x81
        try:
            assert written(loaded(altered)) == data
        except strop.ModelError:
            refused += 1
    assert refused > len(data) // 50


def test_a_newer_version():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as container:
        container.writestr("strop.json", json.dumps({"version": archive.VERSION + 1}))
    with pytest.raises(strop.ModelError, match=rf"format version {archive.VERSION + 1}.*upgrade"):
        archive.read(file.getvalue())


def test_features_that_the_machine_lacks(entry):
    program = replace(entry.program, features=frozenset({"future"}))
    with pytest.raises(strop.DeviceError, match="future"):
        Executable(loaded(written(replace(entry, program=program))).program, 1)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (lambda p: {"slots": -1}, "slots"),
        (lambda p: {"outputs": [replace(p.outputs[0], rank=-1)]}, "rank"),
        (lambda p: {"outputs": [replace(p.outputs[0], sized_by_data=[])]}, "sized_by_data"),
        (lambda p: {"kernels": [replace(p.kernels[0], places=[None])]}, "places"),
    ],
)
def test_a_manifest_with_a_field_of_another_type(entry, change, field):
    program = replace(entry.program, **change(entry.program))
    with pytest.raises(strop.ModelError, match=rf"\['{field}'\].* is missing or wrong"):
        archive.read(written(replace(entry, program=program)))
