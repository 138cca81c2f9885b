"""What a long-lived process does to its models. Each scenario has a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

_PRELUDE = """
import gc, os, resource, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np, onnx.parser
import strop

def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> test ' + text)

def affine(k, **options):
    text = "(float[N, M] x) => (float[N, N] y) { t = Transpose(x) p = MatMul(x, t)"
    text += " k = Constant<value_float = %d.0>() y = Add(p, k) }" % k
    return strop.compile(parse(text), **options)

def check(model, k, rows, columns=40):
    y = model(np.ones((rows, columns), np.float32))
    assert y.shape == (rows, rows) and (y == columns + k).all()

def megabytes(field="VmRSS"):
    gc.collect()
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line) / 1024

def raises(kind, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        return error
    raise AssertionError("it did not raise")
"""


def run(code, timeout=240):
    command = [sys.executable, "-c", _PRELUDE + code]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=timeout
    )
    assert (done.returncode, done.stderr) == (0, "")
    print(done.stdout)


def test_threads_call_and_compile_and_fork_and_the_process_exits_under_them():
    run("""
import warnings; warnings.simplefilter("ignore", DeprecationWarning)  # of a fork with threads
model, calls = affine(0, threads=2), [0] * 8

def call(n):
    while True:
        check(model, 0, 1 + (calls[n] * 37 + n) % 200)
        calls[n] += 1
        time.sleep(0.002)

for n in range(8):
    threading.Thread(target=call, args=(n,), daemon=True).start()
with ThreadPoolExecutor(2) as compilers:
    compiled = compilers.map(affine, range(1, 5))
    for _ in range(3):
        time.sleep(0.05)
        if (child := os.fork()) == 0:
            signal.alarm(120)
            check(model, 0, 300)
            check(affine(9), 9, 5)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    for k, other in enumerate(compiled, 1):
        check(other, k, 100)
assert all(calls)
""")


_LOOP = '''
model = strop.compile(parse("""(float[N] x, float[2, 1] limit) => (float[K] y) {
    yes = Constant <value = bool {1}> ()
    y = Loop ("", yes, x) <body = b (int64 i, bool c, float[A] a) => (bool d, float[B] z) {
        at = NonZero (a)
        t = Cast <to = 1> (at)
        axes = Constant <value_ints = [0]> ()
        z = ReduceMax <keepdims = 0> (t, axes)
        n = Cast <to = 1> (i)
        most = ReduceMax <keepdims = 0> (limit)
        d = Less (n, most) }> }"""), %s)
x, few = np.ones(3, np.float32), np.zeros((2, 1), np.float32)
endless = few + np.inf
'''


@pytest.mark.parametrize(
    ("options", "call"),
    [("", "model"), ("", "model.profile"), ("target='cuda'", "model")],
    ids=["cpu", "profile", "gpu"],
)
def test_ctrl_c_stops_an_endless_loop(options, call):
    emulate = "model = strop.testing.emulate(model)" if options else ""
    run(f"""{_LOOP % options}
{emulate}
assert model(x, few).tolist() == [0, 1, 2]
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
raises(KeyboardInterrupt, {call}, x, endless)
assert model(x, few).tolist() == [0, 1, 2]
""")


def test_an_allocation_that_fails_raises_and_the_next_call_works():
    run("""
def of(results, body):
    head = "(float[N, 1] x) => (%s) { t = Transpose(x) p = Add(x, t) " % results
    return strop.compile(parse(head + body + " }"))

output = of("float[N, N] y", "y = Neg(p)")
arena = of("float[] y", "q = MatMul(p, p) y = ReduceMax<keepdims = 0>(q)")
slot = of("float[] y", '''n = ReduceSum(x) k = Cast<to = 7>(n) s = Constant<value_ints = [1]>()
    r = Reshape(k, s) m = Mul(r, r) y = Expand(n, m)''')
small, large = np.ones((3, 1), np.float32), np.ones((40000, 1), np.float32)
expected = [model(small) for model in (output, arena, slot)]
resource.setrlimit(resource.RLIMIT_AS, (int(megabytes("VmSize") + 1000) << 20, -1))
for model, y in zip((output, arena, slot), expected):
    assert isinstance(raises(strop.StropError, model, large), MemoryError)
    assert (model(small) == y).all()
""")


def test_an_idle_model_has_no_thread_that_runs():
    run("""
model = affine(0, threads=2)
check(model, 0, 500)

def states():
    others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
    return {open(f"/proc/self/task/{n}/stat").read().rpartition(")")[2].split()[0] for n in others}

signal.alarm(60)
while states() != {"S"}:
    time.sleep(0.05)
""")


@pytest.mark.slow
def test_memory_is_flat_over_calls_with_varying_shapes():
    run(f"""{_LOOP % ""}
product = affine(0)

def call(count, random):
    for rows, columns, length in random.integers(1, [60, 300, 5000], (count, 3)).tolist():
        check(product, 0, rows, columns)
        assert model(np.ones(length, np.float32), few).size == length

call(5000, np.random.default_rng(0))
before = megabytes()
for seed in range(1, 21):
    call(5000, np.random.default_rng(seed))
print("grew by", grown := megabytes() - before)
assert grown < 3
""")


@pytest.mark.slow
def test_dropped_models_give_their_memory_back():
    code = """
def cycle(k):
    text = "(float[4, 8] x) => (float[4, 8] y) <float[8, 8] w = {%s}>"
    text += "{ p = MatMul(x, w) r = Relu(p) q = MatMul(r, w) y = Softmax(q) }"
    model = strop.compile(parse(text % ", ".join([f"{k}.0"] * 64)))
    assert (model(np.ones((4, 8), np.float32)) == 1 / 8).all()

for k in range(10):
    cycle(k)
before = megabytes()
for k in range(1000):
    cycle(k)
print("grew by", grown := megabytes() - before)
assert grown < 30
"""
    run(code, timeout=1200)


@pytest.mark.slow
def test_weights_of_more_than_two_gigabytes(tmp_path):
    run(
        f"""
rows, columns = 2**15 + 8, 2**14 + 5  # one tensor, so that offsets into it pass 2**31
weight = np.memmap("{tmp_path}/weights", np.float32, "w+", shape=(rows, columns))
weight[0], weight[-1], weight[:, -1] = 1, np.arange(columns), 2
weight.flush()
model = parse(f"(float[N, {{rows}}] x) => (float[N, {{columns}}] y) {{{{ y = MatMul(x, w) }}}}")
tensor = model.graph.initializer.add(name="w", data_type=1, dims=weight.shape, data_location=1)
tensor.external_data.add(key="location", value="weights")
onnx.save(model, "{tmp_path}/model.onnx")
x = np.random.default_rng(0).integers(0, 3, (5, rows)).astype(np.float32)
fast = strop.compile("{tmp_path}/model.onnx")
assert (fast(x) == (expected := x @ weight)).all()
fast.save("{tmp_path}/model.strop")
del fast
assert (strop.load("{tmp_path}/model.strop")(x) == expected).all()
""",
        timeout=1200,
    )
