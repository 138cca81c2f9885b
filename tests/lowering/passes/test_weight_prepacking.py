import gc

from strop import mhlo_builder as hlo
from tests.building import Compiled, assert_close, randn


def test_a_packed_weight_that_outlives_its_source_is_not_taken_for_another():
    """A cache keeps packed weights so, and the next array tends to get the freed one's address."""
    x, kept = randn(8, 40), []
    for seed in range(12):
        weight = randn(40, 40, seed=seed)
        compiled = Compiled(lambda x, weight=weight: x @ hlo.constant(weight), x)
        assert_close(compiled(x), x @ weight)
        kept.append(compiled.executable._constants[0])
        del weight, compiled
        gc.collect()
    assert len({packed.tobytes() for packed in kept}) == 12
