"""`strop devices`, and the other commands on one of those."""

import ctypes

import numpy as np

from strop.runtime.gpu.driver import driver_of
from tests.cli.commands import data


def test_every_kind_has_a_device_or_a_reason(run):
    rows = data(run, "devices")["devices"]
    assert {row["kind"] for row in rows} == {"cpu", "cuda", "rocm", "opencl"}
    assert all(bool(row["target"]) != bool(row["problem"]) for row in rows)
    assert len(run("devices")[1].splitlines()) == len(rows)


def test_a_listed_device_runs_a_model(run, opencl_device):
    (row,) = (row for row in data(run, "devices")["devices"] if row["target"] == "opencl:0")
    assert (row["name"], row["archs"]) == (opencl_device.name, opencl_device.archs)
    assert run(f"compile lookup.onnx -o model.strop --arch {row['archs'][-1]}")[0] == 0
    for model in ("model.strop", "lookup.onnx --target opencl:0"):
        assert run(f"run {model} in.npz -o out.npz")[0] == 0
        assert np.load("out.npz")["y"].tolist() == [[3, 4]] * 3
    assert run("bench model.strop --inputs in.npz")[0] == 0


def test_a_device_that_strop_cannot_use_says_what_it_lacks(run, opencl_device, monkeypatch):
    driver = driver_of("opencl")
    call = driver.call

    def lacking_usm(role, *arguments):
        status = call(role, *arguments)
        if role == "survey":
            ctypes.c_int64.from_address(arguments[1]).value = 3
        return status

    monkeypatch.setattr(driver, "call", lacking_usm)
    assert f"{opencl_device.name}: it lacks cl_intel_unified_shared_memory" in run("devices")[1]
