from strop import mhlo_builder as hlo
from tests.building import lines, printed, randn


def test_a_region_is_printed_under_its_operation_with_free_sizes_by_name():
    def power(x):
        (result,), _ = hlo.loop(lambda i, h: (True, [h * x], []), [x], 5)
        return result

    assert lines(printed("graph", power, randn(4), free=[0])) == lines("""
        main(%x0: float32[n0_0]):
          %0 = constant value=True : bool[]
          %5 = loop %0, %x0, %x0 counter=d0 count=5 is_counted=True
            body(%1: bool[], %2: float32[n0_0], %3: float32[n0_0]):
              %4 = multiply %2, %3 : float32[n0_0]
              return %1, %4
          %6 = result %5 position=1 : float32[n0_0]
          return %6
    """)


def test_what_is_assumed_of_sizes_is_printed():
    text = printed("graph", lambda x: hlo.narrow(x, 0, 0, 3), randn(4), free=[0])
    assert "  assume n0_0 - 3 >= 0" in lines(text)
