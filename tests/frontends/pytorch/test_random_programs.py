from tests.frontends.pytorch.random_programs import check


def test_random_programs_agree_with_pytorch():
    whole = [check(seed) for seed in range(30)]
    assert sum(whole) >= 10
