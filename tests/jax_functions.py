"""Functions for JAX to export, each with its arguments.

`python -m tests.jax_functions` writes some of them to tests/from_jax/, for tests without JAX.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from tests.stablehlo_modules import FROM_JAX

RNG = np.random.default_rng(0)
SPECIAL = np.float32([0.5, -0.0, np.nan, 2.5, 0.0, -np.inf, -1.5, np.inf, 2.5, -0.49999997, 1e30])
WHOLE = np.int32([7, -7, 0, 1, -1, 2**31 - 1, -(2**31), 33, 5, -2, 31])


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def fractions(*shape):
    return RNG.uniform(0.05, 0.95, shape).astype(np.float32)


def integers(low, high, *shape):
    return RNG.integers(low, high, shape, np.int32)


def each(*functions):
    return lambda *arguments: [function(*arguments) for function in functions]


def transformer(width=16, heads=2, layers=2, words=20):
    shapes = {"qkv": (width, 3 * width), "out": (width, width), "up": (width, 2 * width)}
    blocks = [{name: floats(*shape) / 4 for name, shape in shapes.items()} for _ in range(layers)]
    table = jnp.asarray(floats(words, width))

    def model(tokens):
        x = table[tokens]
        for block in blocks:
            mixed = (jax.nn.standardize(x) @ block["qkv"]).reshape(*tokens.shape, 3 * heads, -1)
            attended = jax.nn.dot_product_attention(*jnp.split(mixed, 3, 2), is_causal=True)
            x += attended.reshape(x.shape) @ block["out"]
            x += jax.nn.gelu(x @ block["up"], approximate=False) @ block["up"].T
        logits = x @ table.T
        return jax.nn.log_softmax(logits), logits.argmax(-1)

    return model


def cnn():
    first, second, head = floats(3, 3, 3, 8) / 4, floats(3, 3, 1, 8), floats(8, 5)
    layout = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}

    def model(x):
        x = jax.nn.relu(lax.conv_general_dilated(x, first, (2, 2), "SAME", **layout))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")
        x = lax.conv_general_dilated(x, second, (1, 1), "SAME", feature_group_count=8, **layout)
        return jax.nn.softmax(jax.nn.silu(x).mean((1, 2)) @ head)

    return model


def convolutions(x, w):
    convolve = lax.conv_general_dilated
    return (
        convolve(x, w, (2, 1), [(1, -1), (2, 0)], (1, 2), (2, 1)),
        convolve(x, w, (1, 1), [(2, 1), (0, 3)], (2, 3)),
        convolve(x, w[:, :2], (1, 1), "SAME", feature_group_count=2),
        convolve(x, w, (1, 2), "VALID", batch_group_count=2),
        convolve(x[:, :, 0], w[:4, :, 0], (1,), "SAME", None, None, ("HCN", "IOH", "CHN")),
    )


def windows(x):
    return (
        lax.reduce_window(x, 0.0, lax.add, (2, 3), (1, 2), [(1, 0), (2, 2)], (2, 1), (1, 2)),
        lax.reduce_window(x, jnp.inf, lax.min, (1, 2), (2, 1), "VALID"),
        lax.reduce_window(x, -jnp.inf, jnp.logaddexp, (2, 2), (1, 1), "SAME"),
        *(f(x, 1, reverse=r) for f in (lax.cumsum, lax.cumprod, lax.cummax) for r in (False, True)),
        lax.cumlogsumexp(x, 0),
    )


def gathers(x, i):
    numbers = lax.GatherDimensionNumbers((0, 2), (1,), (2, 1))
    return (
        x[i],
        x[:, i, i],
        jnp.take(x, i, 2),
        jnp.take(x, i, 1, mode="clip"),
        jnp.take_along_axis(x, jnp.broadcast_to(i[:2, :2], (4, 2, 2))[:, :, :1], 1),
        lax.gather(x, i, numbers, (3, 1, 2), mode="clip"),
        jax.vmap(lambda row, at: lax.dynamic_slice(row, at, (2, 3)))(x[:3], i),
        lax.dynamic_slice(x, (i[0, 0], 1, i[1, 1]), (2, 2, 6)),
    )


def scatters(x, i, u):
    numbers = lax.ScatterDimensionNumbers((0, 2), (1,), (2, 1))
    return (
        x.at[i].add(1.5),
        x.at[:, i[:, 0]].max(u[0, 0, 0]),
        x.at[i[:, 0], :, i[:, 1]].mul(2.0, mode="clip"),
        x.at[1:3, ::2].set(7.0),
        x.at[i[:, 0]].subtract(u[0, 0, 0]),
        lax.scatter_add(x, i % 4, u, numbers),
        jax.vmap(lambda row, at, new: lax.dynamic_update_slice(row, new, at))(x[:3], i, u),
        lax.dynamic_update_slice(x, u, (i[0, 0], i[0, 1], i[1, 1])),
        jax.ops.segment_sum(u, i[:, 0], 4),
    )


def sorts(x, k):
    rows = jnp.stack([x, x[::-1]])
    return (
        jnp.sort(x),
        jnp.argsort(rows, 1, descending=True),
        jnp.argsort(rows, 0),
        jnp.lexsort((x, k % 3)),
        *lax.sort_key_val(k, x),
        *lax.top_k(rows, 6),
        jnp.searchsorted(jnp.sort(k), k),
        jnp.median(k),
    )


def control(x, n):
    def step(state, row):
        state = jnp.tanh(state + row)
        return state, state * 2

    return (
        *lax.scan(step, x[0], x),
        lax.scan(step, x[0], x, reverse=True)[1],
        lax.fori_loop(0, n, lambda i, y: y * 0.5 + i, x),
        lax.while_loop(lambda y: y.sum() < 100, lambda y: abs(y) * 2, x),
        lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x),
        *(lax.switch(i, [jnp.sin, jnp.exp, jnp.negative], x) for i in (n - 3, n - 2, n)),
    )


def bits(a, b):
    small = a.astype(jnp.int8)
    return (
        *(f(a, b) for f in (lax.div, lax.rem, jnp.floor_divide, jnp.mod, lax.shift_left)),
        *(f(a, b) for f in (lax.shift_right_logical, lax.shift_right_arithmetic)),
        *(f(x) for f in (lax.clz, lax.population_count, jnp.sign, abs) for x in (a, small)),
        lax.div(a.astype(jnp.uint32), b.astype(jnp.uint32)),
        lax.shift_right_arithmetic(a.astype(jnp.uint32), b.astype(jnp.uint32)),
        lax.bitcast_convert_type(a, jnp.uint8),
        lax.bitcast_convert_type(small[:8].reshape(2, 4), jnp.int32),
        jnp.power(a, b % 5),
    )


def rounding(x):
    return (
        *each(jnp.round, lax.round, jnp.floor, jnp.sign, jnp.isfinite, jnp.signbit, jnp.cbrt)(x),
        *(x.astype(dtype) for dtype in (bool, jnp.int8, jnp.uint8, jnp.int32, jnp.float16)),
        *each(jnp.maximum, jnp.fmod, jnp.nextafter, jnp.greater_equal, jnp.not_equal)(x, x[::-1]),
        lax.reduce_precision(x * 1.2345, 5, 3),
        lax.clamp(-1.0, x, 1.0),
    )


def reductions(x, k):
    return (
        *(f(x, axis) for f in (jnp.argmax, jnp.argmin, jnp.max, jnp.nanargmax) for axis in (0, 1)),
        *each(jnp.any, jnp.all, jnp.argmax, jnp.count_nonzero)(x > 1),
        *(lax.reduce(k, 5, f, [0]) for f in (lax.max, lax.bitwise_or, lax.bitwise_and)),
        lax.reduce(k, 0, lax.bitwise_xor, [0]),
        *lax.reduce((k, k), (0, 1), lambda a, b: (a[0] + b[0], a[1] * b[1]), [0]),
    )


def random(seed):
    first, second = jax.random.split(jax.random.key(seed))
    return jax.random.normal(first, (5,)), jax.random.randint(second, (2, 3), 0, 10)


def narrow_constants(x):
    types = jnp.bfloat16, jnp.float16, jnp.float8_e4m3fn, jnp.int4, jnp.uint8, jnp.int16, bool
    values = np.arange(120).reshape(3, 40) % 7
    return [
        x + jnp.asarray(part.astype(dtype)).astype(x.dtype)
        for dtype in types
        for part in (values, values[:, :1], np.ones((3, 40)))
    ]


TRANSFORMER, CNN = transformer(), cnn()
TRIGONOMETRY = jnp.arcsin, jnp.arccos, jnp.arctan, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.arctanh
ERRORS = special.erf, special.erfc, special.erfinv, special.ndtr, special.ndtri
GAMMAS = special.gammaln, special.digamma, special.i0e, special.i1e, lambda x: special.zeta(2.0, x)
POSITIONS = np.int32([[1, 2], [-9, 4], [3, 11]])

FUNCTIONS = {
    "transformer": (TRANSFORMER, integers(0, 20, 2, 7)),
    "cnn": (CNN, floats(2, 13, 12, 3)),
    "cnn_gradient": (jax.grad(lambda x: CNN(x)[:, 0].sum()), floats(2, 13, 12, 3)),
    "convolutions": (convolutions, floats(4, 4, 7, 6), floats(6, 4, 3, 2)),
    "windows": (windows, floats(4, 9)),
    "gathers": (gathers, floats(4, 5, 6), POSITIONS),
    "scatters": (scatters, floats(4, 5, 6), POSITIONS, floats(3, 3, 2)),
    "sorts": (sorts, SPECIAL, WHOLE),
    "control": (control, floats(5, 3), np.int32(3)),
    "bits": (bits, WHOLE, WHOLE[::-1].copy()),
    "rounding": (rounding, SPECIAL),
    "reductions": (reductions, np.stack([SPECIAL, SPECIAL[::-1], np.ones(11, "f")]), WHOLE),
    "random": (random, np.uint32(4)),
    "narrow_constants": (narrow_constants, floats(3, 40)),
    "trigonometry": (each(*TRIGONOMETRY, jnp.tan, lambda x: jnp.arccosh(x + 1)), fractions(9)),
    "special": (each(*ERRORS, *GAMMAS, lambda x: special.polygamma(2, x)), fractions(9)),
    "activations": (
        each(jax.nn.softplus, jax.nn.elu, jax.nn.mish, jax.nn.gelu, jnp.square, jnp.exp2),
        floats(9),
    ),
    "spelled_out": (
        each(special.erfc, special.ndtr, jax.nn.silu, jax.nn.softplus, jax.nn.celu, jnp.cbrt),
        np.float32([0, 1e-10, 1e-4, -0.5, 1, -2, 9, -100, 1e20]),
    ),
    "products": (
        lambda a, b: (
            jnp.einsum("ijk,kjl->lji", a, b),
            jnp.einsum("ijk,kjl->il", a, b, precision="highest"),
            jnp.outer(a[0, 0], b[0, 0]),
            (a[0] > 0) @ (b[:, 0] > 0),
            jnp.dot(*((x[0] * 40).astype(jnp.int8) for x in (a, a.mT)), preferred_element_type=int),
            jnp.dot(*(x[0].astype(jnp.bfloat16) for x in (a, a.mT)), preferred_element_type=float),
        ),
        floats(2, 3, 4),
        floats(4, 3, 5),
    ),
    "movement": (
        lambda x: (
            lax.pad(x, 2.0, [(1, -1, 2), (-1, 2, 0)]),
            jnp.pad(x, 2, "reflect"),
            jnp.roll(x, 2, 1)[::-1, 1::2],
            jnp.tile(x, (2, 1)).T,
            jnp.repeat(x, 2, 0),
            jnp.tril(x),
            lax.optimization_barrier(x),
            jax.image.resize(x, (6, 7), "linear"),
            jnp.unique(jnp.round(x), size=4),
            *jnp.nonzero(x > 0, size=5),
        ),
        floats(3, 4),
    ),
    "pooling_gradient": (
        jax.grad(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 3), (1, 2), "SAME").sum()),
        floats(4, 5).round(),
    ),
    "sharded": (
        lambda x: lax.with_sharding_constraint(
            x * 2, jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], "a"), jax.P("a"))
        ),
        floats(4),
    ),
}


def any_size(x, i):
    return (
        lax.conv_general_dilated(
            x, np.arange(18, dtype="f").reshape(2, 3, 3), (2,), "SAME"
        ).ravel(),
        lax.reduce_window(x, 0.0, lax.add, (1, 1, 2), (1, 1, 3), "SAME"),
        x[:, i],
        jnp.ones((x.shape[2] - 1) // 2),
    )


def in_proportion(x, y):
    return (
        jnp.concatenate([x, y]).reshape(-1, 2).cumsum(0),
        jnp.pad(x, ((1, x.shape[0]), (0, 0)))[1::2],
        x / x.shape[0] + jnp.arange(x.shape[0])[:, None],
        jnp.sort(y, 0)[-1],
        *lax.top_k(y.T, x.shape[0]),
        y.argmax(0),
        lax.scan(lambda total, row: (total + row,) * 2, x[0], y)[1],
        y.at[: x.shape[0]].add(x)[jnp.array([0, 1])],
        lax.dynamic_slice_in_dim(y, x.argmax(), x.shape[0]),
    )


# With the symbolic shape of each argument, and the arguments of several calls.
SYMBOLIC = {
    "transformer": (TRANSFORMER, ["b, n"], [[integers(0, 20, *s)] for s in ((2, 7), (1, 3))]),
    "cnn": (CNN, ["b, 4*h, 4*w, 3"], [[floats(*s, 3)] for s in ((2, 8, 12), (1, 4, 16))]),
    "any_size": (
        any_size,
        ["1, 3, n", "k"],
        [[floats(1, 3, n), integers(0, 3, n)] for n in (5, 1, 8)],
    ),
    "in_proportion": (
        in_proportion,
        ["n, 4", "2*n, 4"],
        [[floats(n, 4), floats(2 * n, 4)] for n in (3, 1, 6)],
    ),
}


def exported(function, *arguments, shapes=None):
    given = jax.export.symbolic_args_specs(arguments, tuple(shapes)) if shapes else arguments
    return jax.export.export(jax.jit(function))(*given)


def results(function, *arguments):
    return [np.asarray(y) for y in jax.tree.leaves(jax.jit(function)(*arguments))]


def write_files():
    """Write each module, with the inputs and the results of its calls."""

    def write(name, content, function, calls):
        (FROM_JAX / f"{name}.mlir").write_bytes(content)
        arrays = {
            f"{kind}_{number}_{position}": x
            for number, call in enumerate(calls)
            for kind, given in (("input", call), ("result", results(function, *call)))
            for position, x in enumerate(given)
        }
        np.savez_compressed(FROM_JAX / f"{name}.npz", **arrays)

    jax.config.update("jax_traceback_in_locations_limit", 0)
    FROM_JAX.mkdir(exist_ok=True)
    larger = ("transformer", "cnn", "cnn_gradient", "random", "activations")
    for name, (function, *arguments) in FUNCTIONS.items():
        if name in ("trigonometry", "spelled_out"):  # as a portable artifact, with composites
            content = exported(function, *arguments).mlir_module_serialized
        else:
            content = jax.jit(function).lower(*arguments).as_text().encode()
        if name not in larger:
            write(name, content, function, [arguments])
    for name in ("any_size", "in_proportion"):
        function, shapes, calls = SYMBOLIC[name]
        content = exported(function, *calls[0], shapes=shapes).mlir_module_serialized
        write(name, content, function, calls)


if __name__ == "__main__":
    write_files()
