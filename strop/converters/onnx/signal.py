"""Spectra. A signal's last axis holds its real part, or the real and the imaginary one."""

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites import fourier
from strop.mhlo_builder.core.shapes import require_rank
from strop.mhlo_builder.ops.indexing import frames

from .conventions import element_type, scalar

_MEL_KNEE = 700  # hertz; the mel scale is logarithmic above it


def _signal(x: Tensor, *, real: bool) -> Tensor:
    if x.ndim < 2 or hlo.fixed(x.shape[-1]) not in ((1,) if real else (1, 2)):
        parts = "1 for a one-sided spectrum" if real else "1 or 2"
        raise hlo.ShapeError(f"a signal's last axis must have the size {parts}, but got {x}")
    return hlo.widen(x)


@converter("onnx::DFT", since=17)
def dft_17(
    x: Tensor, dft_length: Tensor | None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    signal = _signal(x, real=bool(onesided and not inverse))
    if hlo.normalize_axis(axis, x.ndim) == x.ndim - 1:
        raise hlo.ShapeError("the last axis holds the parts of a number and cannot be transformed")
    signal, size = hlo.move_axes(signal, axis, -2), x.shape[axis]
    natural = 2 * (size - 1) if inverse and onesided else size
    length = natural if dft_length is None else scalar(dft_length)
    hlo.require_at_least(length, 1, "the transform's length")
    if inverse and onesided:
        y = fourier.inverse_real_transform(signal, length)
    elif inverse:
        y = fourier.inverse_transform(fourier.with_length(signal, length))
    else:
        y = _spectrum(fourier.with_length(signal, length), onesided)
    return hlo.move_axes(y, -2, axis).astype(x.dtype)


@converter("onnx::DFT", since=20)
def dft(x: Tensor, dft_length: Tensor | None, axis: Tensor | None, **options: int) -> Tensor:
    return dft_17(x, dft_length, axis=-2 if axis is None else hlo.fixed(scalar(axis)), **options)


def _spectrum(signal: Tensor, onesided: int) -> Tensor:
    return fourier.transform(signal, signal.shape[-2] // 2 + 1 if onesided else None)


@converter("onnx::STFT", since=17)
def stft(
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None,
    frame_length: Tensor | None,
    *,
    onesided: int = 1,
) -> Tensor:
    require_rank(x, 3, "the signal")
    step, length = scalar(frame_step), x.shape[1] if window is None else window.size
    length = length if frame_length is None else scalar(frame_length)
    hlo.require_at_least(length, 1, "a frame's length")
    framed = frames(_signal(x, real=bool(onesided)), 1, length, step)
    if window is not None:
        hlo.require_equal(window.size, length, "the window's and the frame's lengths")
        framed = framed * hlo.reshape(window.astype(framed.dtype), [length, 1])
    return _spectrum(framed, onesided).astype(x.dtype)


@converter("onnx::MelWeightMatrix", since=17)
def mel_weight_matrix(
    num_mel_bins: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lower_edge_hertz: Tensor,
    upper_edge_hertz: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    """Each column is a triangle over the frequencies, with corners equally far apart in mels."""
    bands, length = scalar(num_mel_bins), scalar(dft_length)
    rate, lower, upper = (
        hlo.reshape(x, []).astype(hlo.float64)
        for x in (sample_rate, lower_edge_hertz, upper_edge_hertz)
    )
    count = length // 2 + 1

    def bin_of(hertz: Tensor) -> Tensor:
        return hlo.floor(hertz * (length + 1) / rate)

    for edge in map(bin_of, (lower, upper)):
        hlo.check((edge >= 0) & (edge < count), "an edge of the mel bands is outside the spectrum")
    low, high = hlo.log1p(lower / _MEL_KNEE), hlo.log1p(upper / _MEL_KNEE)
    mels = hlo.iota([bands + 2], 0, hlo.float64) * (high - low) / (bands + 2)
    # Counting from the lower edge keeps it exact, where it may lie right at the start of a bin.
    corners = bin_of(lower + (lower + _MEL_KNEE) * hlo.expm1(mels))
    left, peak, right = (hlo.narrow(corners, 0, start, bands) for start in range(3))
    bins = hlo.iota([count, 1], 0, hlo.float64)
    slope = hlo.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    weights = hlo.where(bins == peak, 1, hlo.where((bins > left) & (bins < right), slope, 0))
    return weights.astype(element_type(output_datatype))
