from tests.building import lines, printed, randn


def test_each_result_gets_a_buffer_of_its_own():
    assert lines(printed("insert-copies", lambda x: (x, -x, -x), randn(4))) == lines("""
        main(%x0: float32[4]):
          %0 = copy %x0 : float32[4]  # x0
          %1 = negate %x0 : float32[4]
          %2 = copy %1 : float32[4]
          return %0, %1, %2
    """)
