"""A scripted model without its source, which branches, raises and keeps state."""

from importlib.resources import files

import pytest
import torch

import strop

pytestmark = pytest.mark.slow


def sound(samples, rate):
    """Return a buzz with a moving pitch that comes and goes, a little like speech."""
    t = torch.arange(samples) / rate
    phase = torch.cumsum(120 + 30 * torch.sin(9 * t), 0) * 2 * torch.pi / rate
    buzz = sum(torch.sin(k * phase) * (0.3 if k in (5, 6, 10) else 0.1 / k) for k in range(1, 25))
    return buzz * (torch.sin(7 * t) > 0) + torch.randn(samples) * 0.003


def test_silero_vad_compiles_whole_and_keeps_its_state():
    path = files("silero_vad") / "data" / "silero_vad.jit"
    original, fast = torch.jit.load(path), strop.compile(path, fallback=False)
    for rate, size, batch in [(16000, 512, 1), (16000, 512, 1), (8000, 256, 2)]:
        chunks = sound(40 * size, rate).expand(batch, -1).split(size, 1)
        got, wanted = (torch.cat([model(x, rate) for x in chunks], 1) for model in (fast, original))
        torch.testing.assert_close(got, wanted.detach(), rtol=1e-4, atol=1e-5)
        assert wanted.max() - wanted.min() > 0.1
        assert (fast(chunks[0], rate) - got[:, :1]).abs().max() > 1e-4  # it remembers
        original.reset_states()
        fast.reset_states()
    assert fast.report.compilations <= 5
    with pytest.raises(strop.InputError, match="Provided number of samples is 600"):
        fast(torch.zeros(1, 600), 16000)
