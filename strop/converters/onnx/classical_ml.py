"""Classical machine learning: preparing features, and linear models. A row is a sample."""

import math
from collections.abc import Sequence

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import ModelError, UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.normalization import p_norm
from strop.mhlo_builder.ops.movement import ravel, unstack

from .conventions import NO_STRINGS, as_real, one_of


def _per_feature(name: str, values: Sequence[float], x: Tensor) -> Tensor:
    """Return an attribute that has an entry for each feature, or one for all of them."""
    if len(values) != 1:
        hlo.require_at_least(x.ndim, 1, "the rank of the input")
        hlo.require_equal(len(values), x.shape[-1], f"the numbers of {name} and of features")
    return hlo.constant(values[0] if len(values) == 1 else values, x.dtype)


@converter("ai.onnx.ml::ArrayFeatureExtractor")
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    rows = x if x.ndim > 1 else hlo.reshape(x, [1, x.size])
    wanted = hlo.checked_index(ravel(indices), rows.shape[-1], wrap=False)
    return hlo.take(rows, wanted, -1)


@converter("ai.onnx.ml::Binarizer")
def binarizer(x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return (as_real(x) > threshold).astype(x.dtype)


@converter("ai.onnx.ml::Scaler")
def scaler(x: Tensor, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)) -> Tensor:
    x = x if hlo.is_float(x.dtype) else x.astype(hlo.float32)
    y = (x - _per_feature("offsets", offset, x)) * _per_feature("scales", scale, x)
    return y.astype(hlo.float32)


@converter("ai.onnx.ml::Normalizer")
def normalizer(x: Tensor, *, norm: str = "MAX") -> Tensor:
    one_of("norm", norm, "MAX", "L1", "L2")
    x = x if hlo.is_float(x.dtype) else x.astype(hlo.float32)
    p = {"L1": 1, "L2": 2}.get(norm)
    divisor = hlo.amax(x, -1, True) if p is None else p_norm(x, p, -1, True)
    return hlo.where(divisor == 0, x, x / divisor).astype(hlo.float32)


@converter("ai.onnx.ml::Imputer")
def imputer(
    x: Tensor,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    is_float = hlo.is_float(x.dtype)
    values = imputed_value_floats if is_float else imputed_value_int64s
    replaced = replaced_value_float if is_float else replaced_value_int64
    wide = x if is_float else x.astype(hlo.int64)
    missing = hlo.is_nan(x) if math.isnan(replaced) else wide == replaced
    return hlo.where(missing, _per_feature("imputed values", values, x), x)


def _scores(
    x: Tensor, count: int, coefficients: Sequence[float], intercepts: Sequence[float]
) -> Tensor:
    if x.ndim not in (1, 2) or count < 1:
        raise hlo.ShapeError(f"a linear model cannot make {count} scores of {x}")
    rows = (x if x.ndim == 2 else hlo.expand_dims(x, 0)).astype(hlo.float32)
    weight = hlo.reshape(hlo.constant(coefficients, hlo.float32), [count, -1])
    y = hlo.dot_general(rows, weight, ([1], [1]))
    return y + _per_feature("intercepts", intercepts or [0], y)


def _transformed(scores: Tensor, transform: str) -> Tensor:
    one_of("post_transform", transform, "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
    if transform in ("SOFTMAX_ZERO", "PROBIT"):
        raise UnsupportedError(f"the post_transform {transform} is not supported")
    if transform == "SOFTMAX":
        return hlo.softmax(scores, 1)
    return hlo.sigmoid(scores) if transform == "LOGISTIC" else scores


@converter("ai.onnx.ml::LinearRegressor")
def linear_regressor(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Tensor:
    return _transformed(_scores(x, targets, coefficients, intercepts), post_transform)


@converter("ai.onnx.ml::LinearClassifier")
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    intercepts: Sequence[float] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> tuple[Tensor, Tensor]:
    """`multi_class` tells how the model was trained, which changes nothing here."""
    if classlabels_strings:
        raise UnsupportedError(NO_STRINGS)
    classes = len(classlabels_ints)
    if classes < 2 or len(intercepts) not in (0, classes):
        # With one score for two classes, onnxruntime and ONNX's reference give different answers.
        raise UnsupportedError("a classifier needs several classes, and coefficients for each")
    scores = _scores(x, classes, coefficients, intercepts)
    labels = hlo.take(hlo.constant(classlabels_ints, hlo.int64), hlo.argmax(scores, 1), 0)
    return labels, _transformed(scores, post_transform)


@converter("onnx::TfIdfVectorizer", since=9)
def tf_idf_vectorizer(
    x: Tensor,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    """`ngram_counts` holds where the n-grams of each length start in the pool."""
    one_of("mode", mode, "TF", "IDF", "TFIDF")
    if x.ndim > 2 or not 1 <= min_gram_length <= max_gram_length or max_skip_count < 0:
        raise ModelError(f"cannot count n-grams of these lengths and skips in {x}")
    rows = x.astype(hlo.int64) if x.ndim == 2 else hlo.reshape(x.astype(hlo.int64), [1, x.size])
    parts = []
    for length, items in enumerate(np.split(np.asarray(pool_int64s), ngram_counts)[1:], 1):
        grams = hlo.reshape(hlo.constant(items, hlo.int64), [len(items) // length, length])
        counts = hlo.full([grams.shape[0], rows.shape[0]], 0, hlo.float32)
        if min_gram_length <= length <= max_gram_length:
            counts = _occurrences(rows, grams, max_skip_count if length > 1 else 0)
        parts.append(counts)
    found = hlo.concatenate(parts, 0)
    hlo.require_equal(len(ngram_indexes), found.shape[0], "the numbers of indexes and of n-grams")
    hlo.require_at_least(min(ngram_indexes, default=-1), 0, "an n-gram's index")
    found = hlo.minimum(found, 1) if mode == "IDF" else found
    if mode != "TF" and weights:
        hlo.require_equal(len(weights), found.shape[0], "the numbers of weights and of n-grams")
        found = found * hlo.expand_dims(hlo.constant(weights), 1)
    empty = hlo.full([max(ngram_indexes) + 1, rows.shape[0]], 0, hlo.float32)
    y = hlo.swap_axes(hlo.scatter(empty, [hlo.constant(ngram_indexes)], [0], found, "add"), 0, 1)
    return y if x.ndim == 2 else hlo.squeeze(y, 0)


def _occurrences(rows: Tensor, grams: Tensor, most_skipped: int) -> Tensor:
    """Count, as (n-grams, rows), where a row has an n-gram's items at equal gaps."""
    length, width = hlo.fixed(grams.shape[1]), rows.shape[1]
    grid = [hlo.min_size(most_skipped, width) + 1, width]
    gaps, starts = hlo.iota(grid, 0) + 1, hlo.iota(grid, 1)
    matches = starts + (length - 1) * gaps < width
    for number, items in enumerate(unstack(grams, 1)):
        matches &= hlo.take(rows, starts + number * gaps, 1) == hlo.expand_dims(items, [1, 2, 3])
    return hlo.sum(matches.astype(hlo.float32), [2, 3])
