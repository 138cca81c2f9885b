"""Branches and loops that data decides."""

import pytest
import torch
from torch import ones, randn, tensor

import strop
from tests.converters.aten.checks import all_free, assert_refused, scripted

UP, DOWN = tensor([[1.0, 2], [3, -1], [0.5, 4]]), tensor([[-1.0, -2], [-3, 1], [0.5, -4], [0, 0]])


def once(body, *calls, parameters="x"):
    """Assert that one program is right for all the calls, in what it does to its inputs too."""
    f, calls = scripted(body, parameters), calls or [(UP,), (DOWN,)]
    fast = strop.compile(f, calls[0], dynamic=all_free(calls[0]), fallback=False)
    for inputs in calls:
        ours, theirs = ([x.clone() for x in inputs] for _ in range(2))
        torch.testing.assert_close((fast(*ours), ours), (f(*theirs), theirs))
    assert fast.report.compilations == 1
    return fast


def test_branches_give_tensors_numbers_and_lists():
    once("""
        if bool(x.sum() > 0):
            items, n, scale = [x + 1, x[1:]], 1, 0.5
        else:
            items, n, scale = [x, x * 2], x.size(0), 2.0
        return items[0] * scale, items[1] + n, n
    """)


def test_a_branch_writes_to_outer_tensors_and_lists():
    once("""
        y = x * 2
        row, items = y[0], [x, x]
        if bool(x.sum() > 0):
            y[:, 0] += 1
            if bool(row[0] > 0):
                x.neg_()
        else:
            items[1] = y + 5
        return row, y, items[1] * 1
    """)


def test_a_raise_on_data_fails_only_its_calls():
    fast = once(
        """
        if float(x.min()) < -2:
            raise ValueError("too low: {}".format(float(x.min())))
        return x + 1
        """,
        (UP,),
    )
    with pytest.raises(strop.InputError, match="ValueError: too low"):
        fast(DOWN)


def test_a_write_to_a_tensor_that_data_picks_is_refused():
    body = "y = x * 2\nz = y if bool(x.sum() > 0) else y + 1\nz.add_(1)\nreturn y"
    assert_refused(scripted(body), (UP,), "may or may not share")


def test_one_tensor_under_two_names_stays_one():
    once("""
        if bool(x.sum() > 0):
            a = x + 1
            b = a
        else:
            a = x - 1
            b = a
        a.mul_(2)
        return b
    """)


def test_a_while_loop_with_break_and_continue():
    once("""
        n, total = 0, 0.0
        while bool(x.abs().sum() > 0.01):
            x = x * 0.5
            n += 1
            if n % 3 == 0:
                continue
            total += float(x[0, 0])
            if n > 9 and total < 0:
                break
        return x, n, x + total
    """)


def test_an_early_return_from_a_loop():
    once("""
        for i in range(100):
            if float(x.sum()) > 1000:
                return x + i
            x = x * 2
        return x.sign()
    """)


def test_a_recurrence_over_a_free_axis_writes_its_steps():
    once("""
        out, h = torch.zeros_like(x), torch.zeros_like(x[0])
        for i in range(x.size(0)):
            h = torch.tanh(h + x[i])
            if i % 2 == 1:
                h *= 2
            out[i] = h
        return out, h
    """)


def test_accumulating_in_place_reaches_the_input():
    once("row = x[0]\nfor i in range(x.size(0)):\n    x += i\nreturn row * 1")


def test_nested_loops_and_a_growing_tensor():
    once("""
        y = x[:1]
        for i in range(x.size(0)):
            for j in range(i):
                y = torch.cat([y, x[j : j + 1] * i])
        return y
    """)


def test_carried_tensors_that_become_one_are_not_written_apart():
    body = """
        a, b = x + 1, x + 2
        while bool(a.sum() < 100):
            a.add_(10)
            a = a + b
            b = a
        return a
    """
    with pytest.warns(UserWarning):
        torch.testing.assert_close(strop.compile(scripted(body))(UP), scripted(body)(UP))


@pytest.mark.parametrize("start", ["torch.zeros(())", "torch.zeros(1, 1)"])
def test_an_accumulator_that_takes_its_shape_in_the_first_iteration(start):
    f = scripted(
        f"total = {start}\nfor i in range(x.size(0) + 20):\n    total = total + x\nreturn total"
    )
    fast = strop.compile(f, (UP,), dynamic=[{0: "n"}], fallback=False)
    for x in (UP, DOWN, ones(1, 2)):
        torch.testing.assert_close(fast(x), f(x))


def test_a_long_loop_is_not_unrolled():
    fast = once("for i in range(500):\n    x = x.softmax(0) + i\nreturn x", (randn(3),))
    assert len(fast.report.kernels) < 20


def test_a_loop_appends_to_lists():
    once("""
        h, steps, both = x[0], [x[0] * 0], []
        for i in range(x.size(0)):
            h = torch.tanh(h + x[i])
            steps.append(h)
            for j in range(x.size(1)):
                both += [h * j, h.double().float()]
        while bool(h.abs().sum() < 100):
            h = h * 3
            steps.append(h + 1)
        steps.append(-h)
        return torch.stack(steps, -1), torch.cat(steps), torch.stack(both), len(steps)
    """)


@pytest.mark.parametrize(
    "line",
    ["items.append(h.add_(1))", "items.append(x[: i + 1, 0])", "items.append(items[-1] + h)"],
)
def test_a_list_that_cannot_be_stacked_is_unrolled(line):
    body = f"""
        h = x[0] * 1
        items = [h]
        for i in range(x.size(0)):
            {line}
        return torch.cat(items), items[1]
    """
    f = scripted(body)
    fast = strop.compile(f, (UP,), dynamic=[{0: "n"}], fallback=False)
    for x in (UP, DOWN):
        torch.testing.assert_close(fast(x), f(x))


def test_a_size_from_data_may_turn_out_to_broadcast():
    f = scripted("x[x[:, 0] > 0] + x[x[:, 1] < 0]")
    fast, equal = strop.compile(f, fallback=False), tensor([[1.0, -1], [2, -2], [-1, 3]])
    for x, compilations in [
        (equal, 1),
        (UP, 2),
        (tensor([[1.0, -1], [-2, -2], [-1, -3]]), 2),
        (equal, 2),
    ]:
        torch.testing.assert_close(fast(x), f(x))
        assert fast.report.compilations == compilations
    with pytest.raises(strop.InputError, match="does not fit"):
        fast(tensor([[1.0, -1], [2, -2], [1, 3]]))


def test_a_size_is_still_checked_after_an_inner_loop():
    body = """
        r = x
        if bool(x.sum() > 0):
            while bool(x.abs().max() > 100):
                x = x * 0.5
            r = x.narrow(0, 0, int(x[0])) * 1
        return r
    """
    fast = once(body, (tensor([2.0, 6, -1]),), (tensor([9.0, -60, 1]),))
    with pytest.raises(strop.InputError, match="does not fit"):
        fast(tensor([12.0, 6, 7]))


@pytest.mark.parametrize("line", ["assert x.dim() == 3", "x = x + torch.ones(7)"])
def test_a_loop_that_cannot_run_fails_only_the_calls_that_enter_it(line):
    fast = once(f"while bool(x.sum() > 100):\n    {line}\n    x = x / 2\nreturn x", (UP,))
    with pytest.raises(strop.InputError):
        fast(UP * 100)


def test_integers_from_data_may_be_negative_or_huge_or_select_nothing():
    body = """
        n, y = int(x[0]), x * 1
        y[1:n:2] = 7.0
        return y, x[: n * 1099511627776], torch.constant_pad_nd(x, [0, n % 3 - 1])
    """
    once(body, (tensor([4.0, 4, 5, 6]),), (tensor([0.0, 1, 2]),), (tensor([-1.0, 1, 2, 3]),))


def test_floats_divide_as_torchscript_does():
    body = "float(x[0]) // float(x[1]), float(x[2]) % float(x[0]), torch.log(float(x[1]), 2.0)"
    once(body, (tensor([1, 0.1, -1e-20], dtype=torch.float64),))


def test_ranges_with_a_start_and_a_step():
    once("""
        y = x[0]
        for i in range(x.size(0) - 1, 0, -2):
            y = y + x[i] * i
        for i in range(int(x[0, 0]), int(x[1, 0]) * 2, 2):
            y = y * 2 + i
        return y
    """)
