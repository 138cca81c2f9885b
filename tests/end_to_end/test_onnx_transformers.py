"""Transformers as their publishers and ONNX Runtime's tools ship them, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.optimizer import optimize_model
from tokenizers import Tokenizer

import strop
from benchmarks.cases import Case
from tests.onnx_models import runtime_answer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
BATCHES = [
    ["A compiler turns one language into another."],
    ["Rain.", "The ferry leaves at noon, unless the wind turns and the harbour closes.", "Who?"],
]


def download(name):
    return hf_hub_download(REPOSITORY, f"onnx/{name}.onnx")


def answers(path):
    """Yield our embeddings of the tokens and ONNX Runtime's, for batches of several sizes."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    fast = strop.compile(path)
    declared = onnx.load(path).graph.input[0].type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    for sentences in BATCHES:
        encodings = tokenizer.encode_batch(sentences)
        inputs = [
            np.array([getattr(e, field) for e in encodings], dtype)
            for field in ("ids", "attention_mask", "type_ids")
        ]
        yield fast(*inputs), runtime_answer(path, *inputs)[0]
    assert fast.report.compilations == 1


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


def test_minilm():
    for actual, desired in answers(download("model")):
        np.testing.assert_allclose(actual, desired, rtol=0, atol=1e-4, strict=True)


def test_quantized_minilm():
    """One code that rounds the other way spreads, so the bound is quantization's own error."""
    pairs = zip(answers(download("model_quantized")), answers(download("model")), strict=True)
    for (actual, desired), (_, exact) in pairs:
        assert rms(actual - desired) < rms(desired - exact)
        assert rms(actual - exact) < 1.2 * rms(desired - exact)


def test_minilm_after_the_transformer_optimizer():
    case = Case("minilm", {}, Path("build/benchmarks"))
    path = case.file("optimized onnx")
    assert "com.microsoft" in {node.domain for node in onnx.load(path).graph.node}
    outputs = strop.compile(path)(*case.inputs)
    for actual, desired in zip(outputs, runtime_answer(path, *case.inputs), strict=True):
        np.testing.assert_allclose(actual, desired, rtol=0, atol=1e-4, strict=True)


def test_minilm_with_fused_attention(tmp_path):
    """The optimizer finds attention and embeddings only in an older export such as this."""
    optimized = optimize_model(download("model"), "bert", opt_level=0)
    assert {"Attention", "EmbedLayerNormalization"} <= {node.op_type for node in optimized.nodes()}
    optimized.save_model_to_file(str(tmp_path / "model.onnx"))
    for actual, desired in answers(tmp_path / "model.onnx"):
        np.testing.assert_allclose(actual, desired, rtol=0, atol=1e-4, strict=True)
