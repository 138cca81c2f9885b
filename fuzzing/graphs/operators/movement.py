"""Operators that move data by their attributes and shapes alone."""

from ..draft import Draft, Value, fixed, least, most, require


def transpose(g: Draft) -> Value:
    x = g.pick(ranks=range(2, 7))
    order = g.rng.sample(range(x.ndim), x.ndim)
    return g.add(f"{x}.permute({order})", f"Transpose({x}, perm={order})")


def merge_axes(g: Draft) -> Value:
    x = g.pick(ranks=range(2, 7))
    first, last = sorted(g.rng.sample(range(x.ndim), 2))
    shape = f"Concat(Shape({x}, end={first}), [-1], Shape({x}, start={last + 1}), axis=0)"
    onnx = g.one(f"Reshape({x}, {shape})", f"Flatten({x}, axis={last})")
    return g.add(f"{x}.flatten({first}, {last})", onnx)


def split_axis(g: Draft) -> Value:
    x = g.pick()
    axis = g.axis(x) % x.ndim
    factor = g.one(*(n for n in range(1, 65) if least(x.shape[axis]) % n == 0))
    parts = g.one([-1, factor], [factor, -1])
    shape = f"Concat(Shape({x}, end={axis}), {parts}, Shape({x}, start={axis + 1}), axis=0)"
    return g.add(f"{x}.unflatten({axis}, {parts})", f"Reshape({x}, {shape})")


def reshape(g: Draft) -> Value:
    """To the same sizes in another order, so that no axis stays whole."""
    x = g.pick(ranks=range(2, 7))
    order = g.rng.sample(range(x.ndim), x.ndim)
    sizes = ", ".join(f"{x}.size({axis})" for axis in order)
    onnx = f"Reshape({x}, Gather(Shape({x}), {order}), allowzero=1)"
    return g.add(f"{x}.reshape([{sizes}])", onnx)


def cut(g: Draft) -> Value:
    x = g.pick()
    axis = g.axis(x) % x.ndim
    size = most(x.shape[axis])
    start, end = sorted(g.rng.randint(0, size + 1) for _ in range(2))
    start = g.one(0, start, start, min(start - size, 0))
    end, step = g.one(2**31, 2**31, end + 1, -1), g.one(1, 1, 1, 2, 3)
    onnx = f"Slice({x}, [{start}], [{end}], [{axis}], [{step}])"
    return g.add(f"{x}[{':, ' * axis}{start}:{end}:{step}]", onnx)


def by_sizes(g: Draft) -> None:
    """Cut or pad an axis by an amount that follows from the sizes."""
    x = g.pick()
    axis, other, n = g.axis(x) % x.ndim, g.axis(x), g.one(2, 3, 4, 8)
    size, spelled = f"{x}.size({other})", f"Gather(Shape({x}), [{other}])"
    amount, onnx = g.one(
        (f"{size} // {n}", f"Div({spelled}, [{n}])"),
        (f"-{size} % {n}", f"Mod(Neg({spelled}), [{n}])"),
        (f"({size} + 1) // {n} * {n}", f"Mul(Div(Add({spelled}, [1]), [{n}]), [{n}])"),
        (f"{size} - {n}", f"Sub({spelled}, [{n}])"),
    )
    before = ":, " * axis
    if " - " not in amount and g.chance(0.3):
        torch = f"F.pad({x}, [{'0, 0, ' * (x.ndim - 1 - axis)}0, {amount}])"
        g.add(torch, f"Pad({x}, Concat([0], {onnx}, axis=0), None, [{axis}])")
    elif g.chance():
        g.add(f"{x}[{before}{amount}:]", f"Slice({x}, {onnx}, [{2**62}], [{axis}])")
    else:
        g.add(f"{x}[{before}:{amount}]", f"Slice({x}, [0], {onnx}, [{axis}])")


def select(g: Draft) -> Value:
    x = g.pick()
    axis = g.axis(x)
    require(size := least(x.shape[axis]))
    at = g.rng.randrange(-size, size)
    return g.add(f"{x}.select({axis}, {at})", f"Gather({x}, {at}, axis={axis})")


def flip(g: Draft) -> None:
    x = g.pick()
    axes = g.axes(x)
    starts, ends, steps = ([n] * len(axes) for n in (g.one(-1, -2), -(2**62), g.one(-1, -1, -2)))
    torch = g.one(f"{x}.flip({axes})", f"{x}.roll({[g.rng.randint(-5, 9) for _ in axes]}, {axes})")
    g.add(torch, f"Slice({x}, {starts}, {ends}, {axes}, {steps})")


def expand(g: Draft) -> None:
    x = g.pick(ranks=range(6))
    axis, size = g.rng.randint(0, x.ndim), g.size(min(33, g.limit // (most(*x.shape) + 1)))
    kept, ones = ([size if n == axis else other for n in range(x.ndim + 1)] for other in (-1, 1))
    g.add(f"{x}.unsqueeze({axis}).expand({kept})", f"Expand(Unsqueeze({x}, [{axis}]), {ones})")


def tile(g: Draft) -> None:
    x = g.pick()
    counts, axis = [g.one(1, 1, 2, 3) for _ in x.shape], g.axis(x)
    torch = g.one(f"{x}.repeat({counts})", f"{x}.repeat_interleave({counts[0]}, {axis})")
    g.add(torch, f"Tile({x}, {counts})")


def concatenate(g: Draft) -> None:
    x = g.pick()
    axis, parts = g.axis(x), [x]
    for _ in range(g.one(1, 1, 2, 3)):
        shape = list(x.shape)
        shape[axis] = g.one(shape[axis], shape[axis], g.size(33))
        parts.insert(g.rng.randint(0, len(parts)), g.alike(shape, x.dtype))
    listed = ", ".join(map(str, parts))
    torch = f"torch.{g.one('cat', 'cat', 'stack')}([{listed}], {axis})"
    g.add(torch, f"Concat({listed}, axis={axis})")


def split(g: Draft) -> None:
    x = g.pick()
    axis = g.axis(x)
    if g.chance():
        g.add(f"{x}.chunk(2, {axis})", f"Split({x}, axis={axis}, num_outputs=2)", results=2)
        return
    size = fixed(x.shape[axis])
    first, second = sorted(g.rng.randint(0, size) for _ in range(2))
    sizes = [first, second - first, size - second]
    g.add(f"{x}.split({sizes}, {axis})", f"Split({x}, {sizes}, axis={axis})", results=3)


def pad(g: Draft) -> None:
    x = g.pick()
    mode = g.one("constant", "constant", "constant", "reflect", "edge", "wrap")
    count = g.rng.randint(1, x.ndim) if mode == "constant" else max(x.ndim - g.one(1, 2), 1)
    axes = [-1 - n for n in range(count)]
    choices = (0, 0, 1, 1, 2, 5, -1) if mode == "constant" else (0, 1, 2)
    low, high = ([g.one(*choices) for _ in axes] for _ in range(2))
    if mode != "constant" or -1 in low + high:
        require(all(least(x.shape[axis]) > 2 for axis in axes))
    amounts = [n for pair in zip(low, high, strict=True) for n in pair]
    fill = g.scalar(g.one(0, 0, 1.5), x) if mode == "constant" else None
    name = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    torch = f"F.pad({x}, {amounts}, '{name}', {fill and f'float({fill})'})"
    g.add(torch, f"Pad({x}, {low + high}, {fill}, {axes}, mode='{mode}')")


def triangle(g: Draft) -> None:
    x, offset, is_upper = g.pick(ranks=range(2, 7)), g.rng.randint(-2, 3), g.one(0, 1)
    torch = f"{x}.{'triu' if is_upper else 'tril'}({offset})"
    g.add(torch, f"Trilu({x}, {offset}, upper={is_upper})")


def strided(g: Draft) -> Value:
    x = g.pick(ranks=range(2, 7))
    first, second = g.rng.sample(range(x.ndim), 2)
    diagonal = f"{x}.diagonal({g.one(0, 1, -2)}, {first}, {second})"
    return g.add(g.one(diagonal, f"{x}.unfold({first}, {g.one(1, 2, 3)}, {g.one(1, 2, 3)})"))


def shuffle_pixels(g: Draft) -> None:
    x = g.pick(ranks=[4])
    require(most(*x.shape))
    if g.chance():
        g.add(f"F.pixel_unshuffle({x}, 2)", f"SpaceToDepth({x}, blocksize=2)")
    else:
        onnx = f"DepthToSpace({x}, blocksize=2, mode='{g.one('DCR', 'CRD')}')"
        g.add(f"F.pixel_shuffle({x}, 2)", onnx)


VIEWS = [transpose, split_axis, cut, cut, select, strided]
SHARES = {
    transpose: 7,
    merge_axes: 3,
    split_axis: 3,
    reshape: 2,
    cut: 6,
    by_sizes: 3,
    select: 2,
    flip: 2,
    expand: 2,
    tile: 1,
    concatenate: 5,
    split: 2,
    pad: 4,
    triangle: 1,
    strided: 1,
    shuffle_pixels: 1,
}
