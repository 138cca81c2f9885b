"""The examples, run as a user runs them."""

import io
import json
import runpy
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import onnx
import pytest

import strop
from tests.export.c.client import STRICT, run

EXAMPLES = Path(__file__).parent.parent / "examples"


def run_script(name):
    """It runs in this process, which has imported the frameworks already."""
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_the_index_names_every_example():
    index = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    names = {path.name for path in EXAMPLES.iterdir()} - {"README.md", "__pycache__"}
    assert [name for name in names if f"]({name}" not in index] == []


def test_converter(capsys, own_registry):
    run_script("converter.py")
    assert capsys.readouterr().out == "learned: [0.5, -1.25, 2.0]\n"


def test_compose(capsys):
    run_script("compose.py")
    printed = capsys.readouterr().out.splitlines()
    assert printed == ["kernels: 1", "strop: 204317.0", "onnxruntime: 204317.0"]


def test_cpp(tmp_path):
    strop.compile(EXAMPLES / "classifier.onnxtxt").export(tmp_path, name="classifier")
    sources = EXAMPLES / "classify.cpp", "classifier.o"
    run("c++", "-std=c++11", *STRICT, "-pthread", "-I.", *sources, "-o", "classify", cwd=tmp_path)
    assert run("./classify", cwd=tmp_path) == "0.500 0.500\n0.119 0.881\n"


@pytest.mark.slow
def test_sycl(tmp_path, monkeypatch):
    """Intel's compiler comes with Intel's driver for CPUs."""
    environment = EXAMPLES.parent / ".venv/sycl"
    if not environment.is_dir():
        pytest.skip("needs a SYCL compiler, which `make test-slow` installs")
    model = strop.compile(EXAMPLES / "classifier.onnxtxt", arch="spirv-sg16-64k")
    model.export(tmp_path, name="classifier")
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    inside = "micromamba", "run", "--prefix", environment
    sources = EXAMPLES / "classify_sycl.cpp", "classifier.o", "-lOpenCL"
    options = "-fsycl", *STRICT, "-I.", f"-Wl,-rpath,{environment}/lib"
    run(*inside, "icpx", *options, *sources, "-o", "classify", cwd=tmp_path)
    assert run(*inside, "./classify", cwd=tmp_path) == "1.000\n2.718\n7.389\n"


@pytest.fixture
def post(tmp_path):
    """Start the service on a free port, and give a function that sends it a request."""
    strop.compile(EXAMPLES / "classifier.onnxtxt").save(path := tmp_path / "classifier.strop")
    command = [sys.executable, EXAMPLES / "service.py", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            port = int(service.stdout.readline().rpartition(":")[2])

            def send(body):
                with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    connection.request("POST", "/", body)
                    response = connection.getresponse()
                    return response.status, json.load(response)

            yield send
        finally:
            service.terminate()


def test_service(post):
    for body in ("{", "[]", "{}", '{"features": [1, 2]}', '{"features": [["a", "b", "c"]]}'):
        status, answer = post(body)
        assert status == 400 and answer["error"], body
    for rows in (1, 3):
        body = json.dumps({"features": [[1, 1, 0]] * rows})
        assert post(body) == (200, {"probabilities": [[0.5, 0.5]] * rows})


def test_chat(tmp_path, monkeypatch, capsys):
    """The model answers each word with the next one of its vocabulary."""
    import tokenizers
    import transformers

    words = tokenizers.models.WordLevel({word: n for n, word in enumerate("abcd.")}, "a")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), eos_token="."
    )
    tokenizer.chat_template = "{{ messages[-1].content }}"
    tokenizer.save_pretrained(tmp_path)
    past = [f'"past_key_values.0.{part}"' for part in ("key", "value")]
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (int64[1,n] input_ids, int64[1,m] attention_mask, float[1,1,p,1] {past[0]},
           float[1,1,p,1] {past[1]}) => (logits, "present.0.value", "present.0.key")
        <int64 one = {{1}}, int64 count = {{5}}, float[2] marks = {{0, 1}}> {{
            next = Add(input_ids, one)
            logits = OneHot(next, count, marks)
            "present.0.key" = Identity({past[0]})
            "present.0.value" = Identity({past[1]})
        }}""")
    onnx.save(model, tmp_path / "model.onnx")
    decoder = {"num_hidden_layers": 1, "num_key_value_heads": 1, "head_size": 1}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": {"decoder": decoder}}))
    monkeypatch.setattr(sys, "argv", ["chat.py", str(tmp_path)])
    monkeypatch.setattr(sys, "stdin", io.StringIO("a\nc\n"))
    run_script("chat.py")
    assert capsys.readouterr().out == "> b c d\n> d\n> \n"


@pytest.mark.slow
def test_semantic_search():
    done = subprocess.run(
        [sys.executable, EXAMPLES / "semantic_search.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr

    _, ranking, comparison = (part.splitlines() for part in done.stdout.split("\n\n"))
    assert "speeds up inference" in ranking[1]
    differences = [float(line.split()[-1]) for line in comparison if "strop" in line]
    assert len(differences) == 2 and max(differences) < 1e-5


@pytest.mark.slow
def test_dask_embeddings():
    done = subprocess.run(
        [sys.executable, EXAMPLES / "dask_embeddings.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    _, sent, embedded, compared = done.stdout.splitlines()
    assert "to 2 workers" in sent and "10000 sentences" in embedded
    assert float(compared.split()[-1]) < 1e-6
