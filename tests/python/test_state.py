"""Sessions that feed outputs back as inputs."""

import numpy as np
import pytest

import requant
from requant import Model, StatefulSession, sym


def running_sum(state="state", output="stateN"):
    total = sym.broadcast_add(sym.var("x"), sym.var(state, shape=(None, 3)))
    return Model.from_symbols({"y": sym.negative(total), output: total})


@pytest.mark.parametrize(
    ("state", "output"),
    [
        ("past_key_values.0.key", "present.0.key"),
        ("past_key_values.11.decoder.value", "present.11.decoder.value"),
        ("past_key_values.0.key", "present_key_values.0.key"),
        ("past_key_self_0", "present_key_self_0"),
        ("past_3", "present_3"),
        ("past", "present"),
        ("state", "stateN"),
        ("h0", "hn"),
        ("c_0", "c_n"),
        ("h", "hn"),
        ("hidden_in", "hidden_out"),
        ("cached_key_0", "new_cached_key_0"),
        ("cache_last_time", "cache_last_time_next"),
    ],
)
def test_names_that_make_a_pair(state, output):
    assert requant.state_pairs(running_sum(state, output)) == {state: output}


@pytest.mark.parametrize(
    ("state", "output"),
    [
        ("input", "output"),
        ("image_in", "image_out"),
        ("past_key_values.0.key", "present.1.key"),
        ("past_key_values.0.key", "present.0.value"),
        ("h0", "cn"),
    ],
)
def test_names_that_make_none(state, output):
    model = running_sum(state, output)
    assert requant.state_pairs(model) == {}
    with pytest.raises(requant.Error, match="show no state"):
        StatefulSession(model)
    session = StatefulSession(model, {state: output})
    session.run(np.ones((1, 3)))
    assert session.run(np.ones((1, 3)))["y"].tolist() == [[-2, -2, -2]]


def test_the_state_starts_at_zero_and_lasts_until_a_reset():
    session = StatefulSession(running_sum())
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert session.state == {}
    for count in (1, 2, 3):
        outputs = session.run(x)
        assert list(outputs) == ["y"]
        np.testing.assert_array_equal(outputs["y"], -count * x)
    session.state["state"][:] = 99
    np.testing.assert_array_equal(session.state["state"], 3 * x)
    np.testing.assert_array_equal(session.run({"x": x, "state": 10 * x})["y"], -11 * x)
    session.reset()
    np.testing.assert_array_equal(session.run(x[:1])["y"], -x[:1])


def test_a_copy_goes_on_by_itself_and_an_error_keeps_the_state():
    session = StatefulSession(running_sum())
    session.run(np.ones((1, 3)))
    twin = session.copy()
    with pytest.raises(requant.Error):
        session.run(np.ones((1, 4)))
    assert twin.run(np.full((1, 3), 5))["y"][0, 0] == -6
    assert session.run(np.ones((1, 3)))["y"][0, 0] == -2


def test_a_cache_starts_empty():
    past = sym.var("past", shape=(None, 2, None, 3))
    present = sym.concat(past, sym.var("x"), dim=2)
    session = StatefulSession(Model.from_symbols({"y": sym.sum(present), "present": present}))
    x = np.ones((4, 2, 1, 3))
    assert [session.run(x)["y"].item() for _ in range(3)] == [24, 48, 72]
    assert session.state["past"].shape == (4, 2, 3, 3)


@pytest.mark.parametrize(
    ("state", "declared", "axis"),
    [
        ("cache", (1, None, 3), 1),
        ("cache", (None, 3, None), -1),
        ("cache", (1, None, 3, 3), 1),
        ("mems", (None, None, 3), 0),
        ("past", (None, 3), 0),
    ],
)
def test_a_cache_of_any_form_starts_empty(state, declared, axis):
    joined = sym.concat(sym.var(state, shape=declared), sym.var("x"), dim=axis)
    model = Model.from_symbols({"y": sym.negative(joined), "joined": joined})
    session = StatefulSession(model, {state: "joined"})
    x = np.ones([extent or 2 for extent in declared])
    for count in (1, 2):
        np.testing.assert_array_equal(session.run(x)["y"], -np.concatenate([x] * count, axis))


@pytest.mark.parametrize(
    ("pair", "words"),
    [({"stat": "stateN"}, "no input 'stat'"), ({"state": "z"}, "no output 'z'")],
)
def test_a_wrong_name_is_refused(pair, words):
    with pytest.raises(requant.Error, match=words):
        StatefulSession(running_sum(), pair)


def test_a_state_without_a_shape_must_be_given_first():
    model = Model.from_symbols({"hn": sym.var("x") + sym.var("h0")})
    with pytest.raises(requant.Error, match="no shape for the state 'h0'"):
        StatefulSession(model).run(np.ones(3))
