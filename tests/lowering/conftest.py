import pytest

from tests.building import gpu_options


@pytest.fixture(params=["cpu", "sm_90", "gfx942"])
def anywhere(request):
    """None for the CPU, and then the options for each kind of GPU."""
    return None if request.param == "cpu" else gpu_options(request.param)
