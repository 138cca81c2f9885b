"""The benchmark models at full size, and the same architectures shrunk to run quickly."""

import pytest
import torch
import transformers
from torch.utils._pytree import tree_map

import strop
from benchmarks import workloads
from benchmarks.workloads import WORKLOADS
from strop import dynamo
from tests.building import gpu_options
from tests.vendor_tools import assert_accepted

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = list(WORKLOADS)
LAYERS = {
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "hidden_size": 36,
    "intermediate_size": 50,
}
SMALL = {
    "sentence-transformers/all-MiniLM-L6-v2": transformers.BertConfig(**LAYERS),
    "distilbert/distilgpt2": transformers.GPT2Config(n_layer=1, n_head=2, n_embd=20),
    "google/vit-base-patch16-224": transformers.ViTConfig(**LAYERS),
    "microsoft/resnet-50": transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 40], depths=[1, 2]
    ),
    "openai/whisper-tiny": transformers.WhisperConfig(
        d_model=24, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=40, decoder_ffn_dim=8
    ),
}


@pytest.fixture
def small(monkeypatch):
    def random_model(auto_class, repo):
        return getattr(transformers, auto_class).from_config(SMALL[repo])

    monkeypatch.setattr(workloads, "_pretrained", random_model)


def compiled(workload, frontend, folder, free=False, **options):
    if frontend == "onnx":
        fast = strop.compile(workloads.onnx_path(workload, folder, free), **options)
    else:
        dynamic = workload.dynamic_axes if free else None
        source = workload.module() if frontend == "module" else workloads.traced(workload)
        fast = strop.compile(source, workload.inputs(), dynamic=dynamic, fallback=False, **options)
    assert fast.report.compilations == 1
    return fast


def check(workload, frontend, folder, calls=({},), **gpu):
    """Compile once, and compare each call with PyTorch."""
    fast = compiled(workload, frontend, folder, len(calls) > 1, **gpu)
    fast = strop.testing.emulate(fast) if gpu else fast
    module = workload.module()
    for sizes in calls:
        inputs = workload.inputs(**sizes)
        assert_agree(fast(*inputs), module(*inputs))
    # transformers' Python code asks whether there is only one token.
    assert fast.report.compilations <= (
        3 if frontend == "module" and "mini" in workload.name else 1
    )


def check_backend(workload):
    torch.compiler.reset()
    module, inputs = workload.module(), workload.inputs()
    fast = torch.compile(module, backend="strop", fullgraph=True, options={"fallback": False})
    with torch._dynamo.config.patch(allow_rnn=True):
        assert_agree(fast(*inputs), module(*inputs))
    assert dynamo.reports()[-1].compilations == 1


def assert_agree(*results):
    actual, expected = (y if isinstance(y, tuple) else (y,) for y in results)
    for got, wanted in zip(actual, expected, strict=True):
        tolerance = 1e-4 * wanted.abs().max().item()
        torch.testing.assert_close(torch.as_tensor(got), wanted, rtol=0, atol=tolerance)


def tokens(batches, lengths):
    return [{"batch": b, "sequence": n} for b in batches for n in lengths]


frontends = pytest.mark.parametrize("frontend", ["torchscript", "onnx"])
every_frontend = pytest.mark.parametrize("frontend", ["torchscript", "module", "onnx"])


@frontends
@pytest.mark.parametrize("name", [name for name in NAMES if name != "bert"])
def test_small(small, name, frontend, tmp_path):
    check(WORKLOADS[name], frontend, tmp_path)


@pytest.mark.parametrize("name", ["distilgpt2", "lstm"])
def test_small_through_torch_compile(small, name):
    check_backend(WORKLOADS[name])


@every_frontend
def test_small_minilm_with_free_sizes(small, frontend, tmp_path):
    check(
        WORKLOADS["minilm"], frontend, tmp_path, tokens([1, 2, 17], [1, 7, 16]) + tokens([1], [512])
    )


@every_frontend
def test_lstm_with_free_sizes(frontend, tmp_path):
    check(WORKLOADS["lstm"], frontend, tmp_path, tokens([1, 3], [1, 64]))


@pytest.mark.slow
@every_frontend
@pytest.mark.parametrize("name", NAMES)
def test_pretrained(name, frontend, tmp_path):
    check(WORKLOADS[name], frontend, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_pretrained_through_torch_compile(name):
    check_backend(WORKLOADS[name])


@pytest.mark.slow
def test_a_bare_transformers_model():
    repo = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(repo)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repo)
    fast = strop.compile(model, fallback=False)
    for texts in (["A razor"], ["Leather", "keeps an edge keen"], ["a", "b c", "d e f g h i j k"]):
        tokens = tokenizer(texts, padding=True, return_tensors="pt")
        got, wanted = fast(**tokens), model(**tokens)
        assert type(got) is type(wanted) and got.keys() == wanted.keys()
        assert_agree(got.to_tuple(), wanted.to_tuple())
    assert fast.report.compilations == 2


@pytest.mark.slow
@every_frontend
def test_pretrained_minilm_with_free_sizes(frontend, tmp_path):
    calls = tokens(range(1, 18), range(1, 17)) + tokens([1], [100, 511, 512])
    check(WORKLOADS["minilm"], frontend, tmp_path, calls)


@frontends
def test_small_minilm_emulated(small, frontend, gpu, tmp_path):
    check(WORKLOADS["minilm"], frontend, tmp_path, tokens([1, 3], [1, 37]), **gpu)


@frontends
@pytest.mark.parametrize("free", [False, True])
def test_a_bert_layer_takes_at_most_ten_launches(small, monkeypatch, frontend, free, gpu, tmp_path):
    launches = []
    for layers in (1, 2):
        config = transformers.BertConfig(num_hidden_layers=layers, vocab_size=30000)
        monkeypatch.setitem(SMALL, "google-bert/bert-base-uncased", config)
        fast = compiled(WORKLOADS["bert"], frontend, tmp_path / str(layers), free, **gpu)
        launches.append(len(fast.report.kernels))
    assert launches[1] - launches[0] <= 10
    assert_accepted(fast, tmp_path)


@pytest.mark.slow
@frontends
def test_pretrained_emulated(frontend, gpu, tmp_path):
    check(
        WORKLOADS["minilm"], frontend, tmp_path, tokens([1, 3], [1, 37]) + tokens([1], [128]), **gpu
    )
    check(WORKLOADS["mobilenet_v2"], frontend, tmp_path, **gpu)


@pytest.mark.slow
@frontends
@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("minilm", tokens([1, 3], [1, 37]) + tokens([2], [512])),
        ("resnet50", [{"batch": 1}, {"batch": 3}]),
    ],
)
def test_pretrained_on_an_opencl_driver(name, calls, frontend, opencl_device, tmp_path):
    workload = WORKLOADS[name]
    fast = compiled(workload, frontend, tmp_path, free=True, target="opencl")
    on_cpu, module = compiled(workload, frontend, tmp_path, free=True), workload.module()
    for sizes in calls:
        inputs = workload.inputs(**sizes)
        assert_agree(result := fast(*inputs), module(*inputs))
        assert_agree(result, tree_map(torch.as_tensor, on_cpu(*inputs)))
    assert fast.report.compilations == 1


@pytest.mark.slow
@frontends
@pytest.mark.parametrize("name", NAMES)
def test_pretrained_device_code(name, frontend, tmp_path):
    for arch in ("sm_80", "sm_90a", "gfx90a", "gfx942"):
        assert_accepted(
            compiled(WORKLOADS[name], frontend, tmp_path, **gpu_options(arch)), tmp_path
        )
