from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strop.runtime import forms
from strop.support import limits, pytree
from strop.support.pytree import flatten, unflatten

X, Y = np.zeros(1), np.ones(2)
Pair = namedtuple("Pair", ["first", "second"])
plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2)
nested = st.recursive(
    plain | st.sampled_from([X, Y]),
    lambda items: (
        st.lists(items, max_size=3)
        | st.lists(items, max_size=3).map(tuple)
        | st.dictionaries(st.text(max_size=2) | st.integers(), items, max_size=3)
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None)
@given(nested)
def test_a_value_comes_back_from_its_spec_and_from_the_saved_form_of_that(value):
    spec = flatten(value, leaves := [])
    assert repr(unflatten(spec, leaves)) == repr(pytree.filler(spec)(leaves)) == repr(value)
    assert forms.decode(forms.encode(spec)) == spec == forms.spec_of(pytree.template(spec))
    forms.match(spec, value, "x", matched := {}, loosely=False)
    assert [id(matched[n]) for n in range(len(matched))] == [*map(id, leaves)]


@pytest.mark.parametrize(
    ("one", "other"),
    [(0.0, -0.0), (1, True), (1, 1.0), ([X], (X,)), ((X, Y), Pair(X, Y)), ({"a": X}, {"b": X})],
)
def test_specs_tell_apart_what_a_model_can(one, other):
    assert flatten(one, []) != flatten(other, [])


def test_specs_do_not_depend_on_the_leaves():
    assert len({flatten({"a": [x, float("nan")]}, []) for x in (X, Y)}) == 1


def test_leaves_are_named_by_their_paths():
    spec = flatten([None, {"key": X, "value": (Y,)}], [])
    assert pytree.names({"past": spec}) == {0: "past.1.key", 1: "past.1.value.0"}
    assert pytree.spelled(spec, lambda leaf: f"x{leaf.position}") == (
        "[None, {'key': x0, 'value': (x1)}]"
    )


def test_a_container_that_holds_itself_or_is_too_deep_is_a_leaf():
    (cyclic := [X]).append(cyclic)
    flatten(cyclic, leaves := [])
    assert [*map(id, leaves)] == [id(X), id(cyclic)]
    deep = innermost = [X]
    for _ in range(limits.NESTING):
        deep = [deep]
    flatten(deep, leaves := [])
    assert [*map(id, leaves)] == [id(innermost)]
