"""Every estimator that skl2onnx converts with its defaults, and that onnxruntime then runs."""

import inspect

import numpy as np
import onnxruntime
import pytest

import strop.ort
from tests.converters.onnx.ml.checks import assert_same

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

random = np.random.default_rng(0)
X = random.standard_normal((90, 5), np.float32)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + random.standard_normal(90) / 3
WORDS = np.array(["the", "razor", "is", "a", "Hon", "hide,", "über", "edge", "42", "hone"], object)
TEXTS = np.array([" ".join(random.choice(WORDS, n % 7 + 2)) for n in range(90)], object)


def pytest_generate_tests(metafunc):
    try:
        from skl2onnx._supported_operators import sklearn_operator_name_map as supported
    except ImportError:
        supported = {}
    classes = [kind for kind in supported if kind.__module__.startswith("sklearn")]
    cases = [pytest.param(kind, id=kind.__name__) for kind in sorted(classes, key=str)]
    if "kind" in metafunc.fixturenames:
        metafunc.parametrize("kind", cases)


def made(kind):
    """Return it with its defaults, and with something simple for each argument that has none."""
    from sklearn import linear_model, preprocessing, tree

    name = kind.__name__
    inner = linear_model.Ridge() if "Regress" in name else linear_model.LogisticRegression()
    other = tree.DecisionTreeRegressor() if "Regress" in name else tree.DecisionTreeClassifier()
    scaler = preprocessing.StandardScaler()
    needed = {
        "estimator": inner,
        "estimators": [("a", inner), ("b", other)],
        "param_grid": {"C": [0.5, 1]},
        "steps": [("a", scaler), ("b", inner)],
        "transformer_list": [("a", scaler)],
        "transformers": [("a", scaler, [0, 2])],
    }
    parameters = inspect.signature(kind).parameters
    given = {n: needed[n] for n, p in parameters.items() if p.default is p.empty and n in needed}
    return kind(**given | ({"random_state": 0} if "random_state" in parameters else {}))


def problems(kind):
    """Yield samples and targets of each sort that it may learn from."""
    from sklearn.base import is_regressor

    three = np.digitize(SIGNAL, [-0.5, 0.5])
    if "Vectorizer" in kind.__name__:
        yield TEXTS, None
        yield [{"a": float(a), "bc"[n % 2]: float(b)} for n, (a, b, *_) in enumerate(X)], None
    if "Encoder" in kind.__name__ or "Label" in kind.__name__:
        yield WORDS[abs(X[:, :2] * 3).astype(int) % 10], three
        yield WORDS[three], None
    targets = [np.exp(SIGNAL / 3), np.c_[SIGNAL, -SIGNAL]] if is_regressor(made(kind)) else []
    for y in targets or [three, three > 0, WORDS[three], np.c_[three > 0, three > 1].astype(int)]:
        yield X, y
        yield abs(X * 2).round(), y


def converted(kind, x, y):
    from skl2onnx import common, to_onnx

    estimator = made(kind).fit(x) if y is None else made(kind).fit(x, y)
    if isinstance(x, list):
        types = common.data_types
        given = types.DictionaryType(types.StringTensorType([1]), types.FloatTensorType([1]))
        return to_onnx(estimator, initial_types=[("X", given)]), x[0]
    return to_onnx(estimator, x[:1]), x[::-3] * 1 if x.dtype == object else x[::-3] + (x[:30] > 1)


def test_estimator(kind):
    from threadpoolctl import threadpool_limits

    options, learnt = onnxruntime.SessionOptions(), []
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    for x, y in problems(kind):
        if any(y is each for each in learnt) or (learnt and not hasattr(kind, "predict")):
            continue
        try:
            with threadpool_limits(1):
                model, x = converted(kind, x, y)
            model = model.SerializeToString()
            expected = onnxruntime.InferenceSession(model, options).run(None, {"X": x})
        except Exception:
            continue
        assert_same(strop.ort.InferenceSession(model).run(None, {"X": x}), expected, rtol=1e-3)
        learnt.append(y)
    if not learnt:
        pytest.skip("skl2onnx does not convert it with its defaults, or onnxruntime fails")


@pytest.mark.parametrize(
    "options", [{"stop_words": ["the"]}, {"analyzer": "char", "ngram_range": (1, 3)}]
)
def test_a_text_classifier(options):
    """By default it asks for a locale that the machine may lack, and then onnxruntime fails."""
    from skl2onnx import to_onnx
    from sklearn import feature_extraction, linear_model, pipeline

    counter = feature_extraction.text.TfidfVectorizer(**options)
    whole = pipeline.make_pipeline(counter, linear_model.LogisticRegression()).fit(
        TEXTS, SIGNAL > 0
    )
    model = to_onnx(whole, TEXTS[:1], options={type(counter): {"locale": "C.UTF-8"}})
    sessions = (m.InferenceSession(model.SerializeToString()) for m in (strop.ort, onnxruntime))
    assert_same(*(session.run(None, {"X": TEXTS}) for session in sessions))
