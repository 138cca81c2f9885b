"""PyTorch's operators that write in place. In their stead, an ONNX graph gets a scatter."""

from ..draft import Draft, least, require
from ..graph import Rounding, Step
from .indexing import distinct_indices, put_rows, resized
from .movement import VIEWS


def write(g: Draft) -> None:
    if g.is_onnx:
        put_rows(g)
        return
    x = g.one(*VIEWS)(g) if g.chance(0.6) else g.pick()
    require(not any(x.name in step.results and "unfold" in str(step) for step in g.steps))
    # What overlaps the target may be read before or after it is written.
    y = f"{g.partner(x.shape, x.dtype)}.clone()"
    exact = [f"{x}.copy_({y})", f"{x}.fill_(1)", f"{x}.zero_()", f"{x}.neg_()", f"{x}.relu_()"]
    exact.append(f"{x}.masked_fill_({y} > 0, 1)")
    if x.ndim and g.chance(0.3):
        axis = g.axis(x)
        count = g.rng.randint(0, least(x.shape[axis]))
        at = distinct_indices(g, [count], 0, x.shape[axis])
        rows = g.alike(resized(x, axis, count), x.dtype)
        exact = [f"{x}.index_copy_({axis}, {at}, {rows}.clone())"]
    code = g.one(*exact, f"{x}.{g.one('add', 'mul', 'sub')}_({y})")
    rounding = Rounding.EXACT if code in exact else Rounding.RELATIVE
    g.append(Step((g.name(),), code, rounding, overwrites=x.name))
    if g.chance():  # so that a later step is likely to read it through another view
        g.values.append(g.one(*g.values))


SHARES = {write: 6}
