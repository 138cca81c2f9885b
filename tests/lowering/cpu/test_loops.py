import ctypes
import mmap

import numpy as np
import pytest

from strop import InputError
from strop import mhlo_builder as hlo
from tests.building import Compiled, assert_close, printed, randn, run


def test_every_length(tiling):
    compiled = Compiled(lambda x: hlo.tanh(x) + hlo.flip(x, 0), randn(9), free=(0,))
    for length in [*range(70), 16383, 16385, 50_001]:
        x = randn(length)
        assert_close(compiled(x), np.tanh(x) + x[::-1])


@pytest.mark.parametrize("shape", [(1, 1), (37, 3), (3, 37), (301, 259)])
def test_broadcast_and_transposed_operands(tiling, shape):
    x, y, row = randn(*shape), randn(*shape[::-1], seed=1), randn(shape[1])
    result = run(lambda x, y, row: x * hlo.swap_axes(y, 0, 1) + row, x, y, row)
    assert_close(result, x * y.T + row)


def fenced(x, at_end):
    """Return a copy that has an unreadable page right after it, or right before it."""
    pages = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    memory = np.frombuffer(pages, np.uint8)
    for page in (0, 2):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = 2 * mmap.PAGESIZE - x.nbytes if at_end else mmap.PAGESIZE
    copy = memory[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


@pytest.mark.parametrize("free", [(), (0, 1)])
def test_no_kernel_reads_outside_its_input(tiling, free):
    def function(x):
        padded, far = hlo.pad(x, [(2, 1), (3, 9)]), hlo.take(x, hlo.constant([-50, 50]), 1)
        return padded, far, hlo.softmax(x, 1), x @ hlo.swap_axes(x, 0, 1), hlo.sum(x, 0)

    x = randn(7, 13)
    compiled = Compiled(function, x, free=free)
    for at_end in (False, True):
        for actual, expected in zip(compiled(fenced(x, at_end)), compiled(x), strict=True):
            np.testing.assert_array_equal(actual, expected)


def test_an_index_that_changes_within_a_vector_is_not_taken_for_shared(tiling):
    def function(x):
        rows = hlo.reshape(hlo.broadcast_in_dim(x, [19, 32], [0]), [16, 38])
        return hlo.reshape(hlo.slice_axis(rows, 1, 0, 32), [512])

    x = np.arange(19, dtype=np.float32)
    assert_close(run(function, x), np.repeat(x, 32).reshape(16, 38)[:, :32].ravel())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8, np.bool_])
def test_tiles_are_transposed_at_every_size(dtype):
    compiled = Compiled(lambda x: hlo.swap_axes(x, 1, 2), np.zeros((2, 40, 40), dtype), free=(1, 2))
    for shape in [(0, 5), (5, 0), (1, 1), (15, 17), (16, 16), (33, 1), (2, 300), (130, 257)]:
        x = np.round(randn(2, *shape) * 3).astype(dtype)
        np.testing.assert_array_equal(compiled(x), x.swapaxes(1, 2))


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0), (2, 0, 1), (0, 2, 1)])
@pytest.mark.parametrize("shape", [(8, 9, 10), (16, 3, 32), (12, 17, 8)])
def test_tiles_read_nothing_outside_their_inputs(order, shape):
    def function(x, y):
        return hlo.transpose(x, order) * 2 + hlo.transpose(y, order).astype(hlo.float32)

    x, y = np.round(randn(*shape) * 9), randn(*shape, seed=1) > 0
    compiled = Compiled(function, x, y)
    if x.nbytes <= mmap.PAGESIZE:
        x, y = fenced(x, at_end=True), fenced(y, at_end=True)
    np.testing.assert_array_equal(compiled(x, y), (x * 2 + y).transpose(order))


def test_the_schedule_says_which_nests_are_transposed():
    for columns, is_tiled in [(64, True), (3, False)]:
        text = printed("schedule", lambda x: hlo.swap_axes(x, 0, 1), randn(64, columns))
        assert ("transposed in registers" in text) == is_tiled


@pytest.mark.parametrize("first", [0, 5, 31, 32, 70, 76, 150])
def test_a_check_reports_its_first_failure(tiling, first):
    def function(x):
        hlo.check(x < 1000, "{} is too large", x)
        return x

    compiled = Compiled(function, x := np.arange(154).reshape(2, 77), free=(1,))
    np.testing.assert_array_equal(compiled(x), x)
    with pytest.raises(InputError, match=f"^{1000 + first} is too large"):
        compiled(np.where(x >= first, x + 1000, x))


@pytest.mark.parametrize("columns", [5, 9, 17, 33])
def test_a_narrowed_last_element_overwrites_no_neighbour(tiling, columns):
    def function(x):
        y = x + hlo.iota([3, 1])  # so that each row has a tail of its own
        return y < 0, y.astype(hlo.int32), y.astype(hlo.int8), y.astype(hlo.int32).astype(hlo.int16)

    x = np.arange(3 * columns).reshape(3, columns) * -(2**33 + 77777)
    compiled, y = Compiled(function, x), x + np.arange(3)[:, None]
    wanted = [y < 0, *(y.astype(dtype) for dtype in (np.int32, np.int8, np.int16))]
    rooms = [np.full(each.nbytes + 8, 0xAB, np.uint8) for each in wanted]
    outputs = [
        room[:-8].view(each.dtype).reshape(x.shape)
        for room, each in zip(rooms, wanted, strict=True)
    ]
    compiled.executable.run(compiled.plan(x), [x], outputs=outputs)
    np.testing.assert_equal(outputs, wanted)
    assert all((room[-8:] == 0xAB).all() for room in rooms)
