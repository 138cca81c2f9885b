from conformance.outcomes import Outcome, Status
from fuzzing.mutations import campaign, seeds, trial
from fuzzing.mutations.samples import ONNX, Sample
from tests.onnx_models import parse, randn


def test_a_short_run():
    outcomes = dict(campaign.outcomes(*seeds.written(), seed=0, count=300, jobs=1))
    assert {name: x.detail for name, x in outcomes.items() if x.status is Status.ERROR} == {}
    assert {x.detail for x in outcomes.values()} >= {"", "ModelError", "UnsupportedError"}


def test_an_endless_loop_is_no_fault():
    model = parse("""(float[2] x) => (y) {
        y = Loop<body = g (i, on, a) => (on, b) { b = Sin(a) }>("", "", x)
    }""")
    sample = Sample("endless", {ONNX: model.SerializeToString()}, [randn(2)])
    assert trial.attempt(sample) == Outcome(Status.PASS, trial.ENDLESS)
