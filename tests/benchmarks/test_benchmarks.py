"""The benchmark's structure and verdicts. Nothing here depends on how long anything takes."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import torch

from benchmarks.cases import Case, multiply_adds
from benchmarks.engines import Job
from benchmarks.results import Comparison, Result
from benchmarks.worker import Worker


def test_the_command_compares_engines(tmp_path):
    engines = ["strop-torchscript", "strop-onnx", "onnxruntime"]
    options = ["--engines", ",".join(engines), "--cache", tmp_path]
    options += ["--batch", "3", "--sequence", "7", "--free", "--seconds", "0", "--json"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", "mlp", *options], cwd=Path(__file__).parents[2]
    )

    run = json.loads(printed)
    assert run["cpu"] and run["threads"] == 2 and run["multiply_adds_per_second"] > 0
    [mlp] = run["workloads"]
    assert mlp["sizes"] == {"batch": 3}
    assert mlp["multiply_adds"] == 3 * (16 * 64 + 64 * 32 + 32 * 32 + 32 * 5)
    assert [result["engine"] for result in mlp["results"]] == engines
    for result in mlp["results"]:
        assert result["status"] == "ok" and result["difference"] <= 1e-4
        assert None not in result.values()
        assert result["growth_bytes"] <= result["peak_bytes"]
    assert mlp["results"][-1]["ratio_to_onnxruntime"] == 1


def test_the_onnx_engines_processes_need_no_torch():
    code = "import sys, benchmarks.worker, strop.api; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("status", ["wrong", "failed"])
def test_a_bad_engine_is_reported(status, tmp_path):
    case = Case("mlp", {}, tmp_path)
    file = case.file("onnx") if status == "wrong" else tmp_path / "absent.onnx"
    expected = [1.001 * x for x in case.expected]
    with closing(Worker("onnxruntime", Job("mlp", file, case.inputs, 1, None), expected, 0)) as w:
        w.step()
        w.step()
    assert w.result.status == status


def comparison(*results):
    return Comparison("model", {"batch": 1}, weight_bytes=4, multiply_adds=50, results=results)


def test_ratios_are_to_the_fastest_peers_that_are_right():
    rated = comparison(
        Result("strop-onnx", seconds=1),
        Result("onnxruntime", seconds=4),
        Result("onnxruntime-optimized", seconds=3),
        Result("openvino", seconds=2),
        Result("inductor", "wrong", seconds=0.5),
    ).rated(peak=100)
    ours = rated.results[0]
    assert (ours.ratio_to_onnxruntime, ours.ratio_to_best_peer, ours.share_of_peak) == (3, 2, 0.5)
    assert "50%" in str(rated)


def test_only_strops_faults_fail_the_run():
    assert comparison(Result("strop-onnx", "wrong")).strop_failed
    assert comparison(Result("strop-torchscript", "failed")).strop_failed
    assert not comparison(Result("strop-onnx", "refused"), Result("openvino", "wrong")).strop_failed


def test_fused_operators_multiply_adds_are_counted():
    heads = torch.randn(1, 2, 8, 4)
    attention = torch.nn.functional.scaled_dot_product_attention
    assert multiply_adds(attention, (heads, heads, heads)) == 2 * (2 * 8 * 8 * 4)
    assert multiply_adds(torch.nn.LSTM(3, 5), (torch.randn(7, 1, 3),)) == 7 * 4 * 5 * (3 + 5)
