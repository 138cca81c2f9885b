import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import strop
from tests.onnx_models import check, one_node, randn


def joined(x):
    return x[..., 0] + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def parts(z):
    return np.stack([z.real, z.imag], -1)


def assert_near(got, wanted):
    """Hold a transform to a few roundings of its largest element."""
    assert got.shape == wanted.shape
    assert abs(got - wanted).max() < 8 * np.finfo(got.dtype).eps * abs(wanted).max()


@pytest.mark.parametrize(
    ("length", "count"),
    [(1, 1), (7, 2), (400, 1), pytest.param(1031, 2, marks=pytest.mark.slow, id="prime")],
)
def test_dft(length, count):
    x = randn(2, length, count)
    fast = strop.compile(one_node("DFT", x)[0])
    assert_near(fast(x), parts(np.fft.fft(joined(x.astype(np.float64)))))


@pytest.mark.slow
def test_dft_of_any_length_needs_two_programs():
    fast = strop.compile(one_node("DFT", randn(1, 8, 1), onesided=1, free=True)[0])
    for length in (9, 64, 3000, 40001):
        x = randn(1, length, 1, dtype=np.float32)
        assert_near(fast(x), parts(np.fft.rfft(joined(x.astype(np.float64)))))
    assert fast.report.compilations == 2


def test_dft_cuts_or_pads_its_axis():
    x = randn(2, 6, 3, 2, dtype=np.float64)
    check("DFT", x, 4, opset=17, inverse=1, expected=parts(np.fft.ifft(joined(x), 4, 1)))
    check("DFT", x, 5, 0, expected=parts(np.fft.fft(joined(x), 5, 0)))


@pytest.mark.parametrize("length", [None, 11])
def test_inverse_of_a_one_sided_spectrum(length):
    x = randn(2, 5, 2)
    expected = np.float32(np.fft.irfft(joined(x), length)[..., None])
    check("DFT", x, length, inverse=1, onesided=1, expected=expected)


def test_a_complex_signal_has_no_one_sided_spectrum():
    with pytest.raises(strop.ModelError, match="one-sided"):
        strop.compile(one_node("DFT", randn(1, 4, 2), onesided=1)[0])


def test_stft():
    check("STFT", randn(2, 41, 1), 3, randn(8), free=True)
    x = randn(1, 9, 2)
    frames = np.stack([joined(x)[:, start : start + 4] for start in (0, 2, 4)], 1)
    check("STFT", x, 2, None, 4, onesided=0, expected=np.float32(parts(np.fft.fft(frames))))


@pytest.mark.parametrize(("bands", "length", "lower"), [(8, 16, 0), (40, 400, 20)])
def test_mel_weight_matrix(bands, length, lower):
    edges = np.array(lower, np.float32), np.array(7600, np.float32)
    model, _ = one_node("MelWeightMatrix", bands, length, 16000, *edges)
    expected = ReferenceEvaluator(model).run(None, dict(zip(["x3", "x4"], edges, strict=True)))
    fast = check("MelWeightMatrix", bands, length, 16000, *edges, expected=expected)
    with pytest.raises(strop.InputError, match="outside the spectrum"):
        fast(edges[0], edges[1] * 2)
