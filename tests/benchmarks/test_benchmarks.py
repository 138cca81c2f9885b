"""The benchmark's structure and verdicts. Nothing here depends on how long anything takes."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
import transformers

from benchmarks import generation
from benchmarks.cases import Case, multiply_adds
from benchmarks.engines import ENGINES, Job
from benchmarks.results import Comparison, Result, Setting, from_json, to_json
from benchmarks.summary import draw, markdown
from benchmarks.worker import Worker


def test_the_command_compares_engines(tmp_path):
    engines = ["strop-torchscript", "strop-onnx", "strop-saved", "onnxruntime"]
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
        assert max(result["growth_bytes"], result["running_bytes"]) <= result["peak_bytes"]
    assert mlp["results"][-1]["ratio_to_onnxruntime"] == 1


@pytest.mark.parametrize(
    ("engine", "heavy"),
    [
        ("strop-onnx", {"torch", "onnxruntime"}),
        ("strop-saved", {"torch", "onnx", "torch_mlir", "strop.lowering", "rich", "typer"}),
        ("onnxruntime", {"torch", "onnx", "torch_mlir", "llvmlite", "rich", "typer"}),
    ],
)
def test_a_worker_imports_only_what_its_engine_needs(engine, heavy):
    modules = ", ".join(["sys", "benchmarks.worker", *ENGINES[engine].libraries])
    code = f"import {modules}; sys.exit(sorted({heavy} & sys.modules.keys()) or 0)"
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


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_bfloat16_rounds_and_has_its_own_tolerance(tmp_path):
    case = Case("mlp", {}, tmp_path)
    job = Job("mlp", case.file("onnx"), case.inputs, 1, None, precision="bfloat16")
    with closing(Worker("strop-onnx", job, case.expected, 0)) as worker:
        worker.step()
    assert worker.result.status == "ok" and worker.result.difference > 1e-4


SETTING = Setting("A CPU", None, 2, False, None, False, 1e9)


def test_it_says_when_bfloat16_has_no_instructions():
    rounding = replace(SETTING, precision="bfloat16")
    assert "no bf16" in str(rounding)
    assert "no bf16" not in f"{SETTING} {replace(rounding, has_bfloat16=True)}"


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


@pytest.fixture
def reread():
    rated = comparison(
        Result("strop-torchscript", "refused"),
        Result("strop-onnx", seconds=0.002, compile_seconds=1.5, running_bytes=9e6),
        Result("onnxruntime", seconds=0.004, running_bytes=7e6),
        Result("onnxruntime-optimized", seconds=0.003, running_bytes=8e6),
    ).rated(peak=50_000)
    return from_json(to_json(SETTING, [rated]))


def test_the_docs_table(reread):
    row = markdown(reread[1]).splitlines()[-1]
    assert row == "| `model` | refused | 2 | 3 | -, 1.50 | 50% | 1.5 | 9, 8 |"


def test_the_chart(reread, tmp_path):
    pytest.importorskip("matplotlib")
    draw(*reread, tmp_path / "chart.svg")
    text = (tmp_path / "chart.svg").read_text()
    assert ElementTree.fromstring(text).tag.endswith("svg") and "1.50" in text


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_generation(tmp_path, capsys):
    sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 256}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, num_attention_heads=4)
    model = transformers.LlamaForCausalLM(config)
    model.save_pretrained(tmp_path)
    with pytest.raises(SystemExit) as stop:
        generation.main(str(tmp_path), dynamic=True, tokens=4, rounds=1, as_json=True)
    run = json.loads(capsys.readouterr().out)
    assert not stop.value.code and [row["same_tokens"] for row in run["results"]] == [True] * 4
    assert run["bytes_per_token"] == 4 * (model.num_parameters() - 256 * 64)


def test_only_strops_faults_fail_the_run():
    assert comparison(Result("strop-onnx", "wrong")).strop_failed
    assert comparison(Result("strop-torchscript", "failed")).strop_failed
    assert not comparison(Result("strop-onnx", "refused"), Result("openvino", "wrong")).strop_failed


def test_fused_operators_multiply_adds_are_counted():
    heads = torch.randn(1, 2, 8, 4)
    attention = torch.nn.functional.scaled_dot_product_attention
    assert multiply_adds(attention, (heads, heads, heads)) == 2 * (2 * 8 * 8 * 4)
    assert multiply_adds(torch.nn.LSTM(3, 5), (torch.randn(7, 1, 3),)) == 7 * 4 * 5 * (3 + 5)
