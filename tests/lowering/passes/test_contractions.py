from tests.building import lines, printed, randn


def test_a_product_reads_its_second_operand_in_panels():
    text = printed("lower-products", lambda x, y: x @ y, randn(4, 8), randn(8, 32))
    assert lines(text) == lines("""
        main(%x0: float32[4, 8], %x1: float32[8, 32]):
          %0 = reshape %x1 : float32[8, 2, 16]
          %1 = transpose %0 order=[1, 0, 2] : float32[2, 8, 16]
          %2 = copy %1 row_major=True : float32[2, 8, 16]
          %3 = contract %x0, %2 : float32[4, 32]
          return %3
    """)


def test_a_product_with_one_column_becomes_a_reduction():
    text = printed("lower-products", lambda x, y: x @ y, randn(4, 8), randn(8, 1))
    assert "= reduce" in text and "= contract" not in text
