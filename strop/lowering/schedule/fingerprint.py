"""Tell which kernels do the same to their buffers, so that their code is emitted once."""

from collections.abc import Hashable

from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.elementwise import uniform_value

from .stitching import FusedKernel


def fingerprint(kernel: FusedKernel) -> Hashable:
    """Return all that the kernel's code depends on."""
    buffers = {x: number for number, x in enumerate(kernel.buffers)}
    numbers: dict[Tensor, int] = {}

    def number(x: Tensor) -> int:
        return numbers.setdefault(x, len(numbers))

    def stored(x: Tensor) -> Hashable:
        return number(x), buffers.get(x), x.shape, x.dtype, kernel.layout.order(x)

    def computed(x: Tensor) -> Hashable:
        # By its text, because -0.0 equals 0.0 and NaN equals nothing.
        detail = repr(uniform_value(x)) if x.op == Op.CONSTANT else tuple(x.attributes.items())
        return number(x), x.op, tuple(map(number, x.operands)), x.shape, x.dtype, detail

    return kernel.row_axes, tuple(
        (
            tuple(map(stored, nest.inputs)),
            tuple(map(computed, nest.body)),
            stored(nest.output),
            nest.origin,
            kernel.layout.loops[nest],
        )
        for nest in kernel.nests
    )
