import gc

from strop import mhlo_builder as hlo
from tests.building import Compiled, assert_close, lines, printed, randn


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


def test_work_on_weights_alone_moves_to_the_preparation():
    text = printed("prepack-weights", lambda x: x * hlo.exp(hlo.constant(randn(100))), randn(100))
    preparation, main = text.split("\n\n")
    assert preparation.startswith("preparation():") and "%1 = exponential %0" in preparation
    assert lines(main) == lines("""
        main(%x0: float32[100]):
          %0 = prepared position=0 : float32[100]
          %1 = multiply %x0, %0 : float32[100]
          return %1
    """)
