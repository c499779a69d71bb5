import math
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from oracle import problem
from sklearn.metrics import log_loss

import clearprop as cp
from clearprop.core.activations import ACTIVATIONS, HIDDEN

DISTANCES = ("squared_error", "absolute_error", "huber")
LIKELIHOODS = [("softmax", "cross_entropy"), ("sigmoid", "cross_entropy"), ("exp", "poisson")]
ENDINGS = [(output, loss) for output in ACTIVATIONS for loss in DISTANCES] + LIKELIHOODS
KINDS = [(hidden, "sigmoid", "squared_error") for hidden in HIDDEN] + [
    ("tanh", *e) for e in ENDINGS
]


def network(hidden="tanh", output="sigmoid", loss="squared_error", sizes=(3, 5, 4, 2)):
    kinds = {"activation": hidden, "output": output, "loss": loss, "huber_delta": 0.3}
    return cp.Network(*sizes, **kinds, dtype="float64", seed=1)


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_a_step_along_the_trace_is_the_update_of_the_tuned_path(kind):
    net = network(*kind)
    X, Y = problem(net, 9)
    for reduction in ("mean", "sum"):
        trace = net.trace(X, Y, reduction=reduction)
        stepped = net.stepped(trace, 0.05)
        history = net.train(X, Y, optimizer=cp.SGD(0.05), epochs=1, reduction=reduction)
        assert history.loss[0] == pytest.approx(trace.loss, rel=1e-12)
        assert abs(trace.layers[0].dw).max() > 1e-4
        np.testing.assert_allclose(stepped.parameters.buffer, net.parameters.buffer, 0, 1e-12)


def test_the_gradient_at_the_input_is_the_slope_of_the_loss():
    net, x, target = network(), np.array([0.3, -1, 2]), [1, 0]
    slopes = [
        (((net(x + h) - target) ** 2).sum() - ((net(x - h) - target) ** 2).sum()) / 4e-6
        for h in 1e-6 * np.eye(3)
    ]
    np.testing.assert_allclose(net.trace(x, target).dx, slopes, 1e-6)


def test_one_row_has_vectors_and_a_batch_has_matrices():
    net = cp.Network(3, 5, 2, seed=0)
    one, batch = net.trace([1, 2, 3], 1), net.trace([[1, 2, 3]] * 4, [[0, 1]] * 4)
    assert [one.layers[0].z.shape, one.dx.shape, one.layers[0].dw.shape] == [(5,), (3,), (5, 3)]
    assert [batch.layers[0].delta.shape, batch.dx.shape] == [(4, 5), (4, 3)]
    assert one.layers[0].dw.dtype == np.float32
    np.testing.assert_allclose(one.layers[0].dw, batch.layers[0].dw, 1e-5)
    np.testing.assert_allclose(one.layers[1].a, net([1, 2, 3]), 1e-5)
    sparse = net.trace(scipy.sparse.csr_array([[1, 2, 3]]), [1])
    np.testing.assert_array_equal(sparse.layers[0].dw, one.layers[0].dw)
    line = cp.Network(1, 1)
    assert [line.trace(x, x).x.shape for x in (0.5, [0.5], [0.5, 1])] == [(1,), (1,), (2, 1)]


def test_a_trace_is_immutable_and_leaves_the_network_and_the_rows_alone():
    net = network()
    (X, Y), before = problem(net, 4), net.parameters.buffer.copy()
    trace = net.trace(X, Y)
    arrays = [trace.x, trace.dx, trace.target, *vars(trace.layers[0]).values()]
    assert not any(array.flags.writeable for array in arrays + trace.network.weights)
    assert X.flags.writeable
    stepped, text = net.stepped(trace, 1), trace.arithmetic(0, 0)
    np.testing.assert_array_equal(net.parameters.buffer, before)
    net.weights[0][:] = 0
    assert trace.arithmetic(0, 0) == text
    with pytest.raises(ValueError, match="other weights"):
        stepped.stepped(trace, 1)


def calculate(text):
    """An equation's side, as a reader with a calculator would take it."""
    text = text.replace("−", "-").replace("×", "*").replace(", else", " else")
    functions = {"exp": math.exp, "log": math.log, "tanh": math.tanh}
    return eval(re.sub(r"\|(.+?)\|", r"abs(\1)", text), functions)


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_the_written_arithmetic_adds_up_to_the_trace(kind):
    net = network(*kind, sizes=(20, 3, 2))
    trace = net.trace(*problem(net, 3))
    for at, layer in enumerate(trace.layers):
        text = trace.arithmetic(at, 1, row=2)
        equations = [line.strip().split(" = ") for line in re.findall(r"(?m)^  \w+ = .*", text)]
        results = {name: float(result) for name, *_, result in equations}
        traced = [layer.z[2, 1], layer.a[2, 1], layer.delta[2, 1]]
        assert [results[name] for name in "zaδ"] == pytest.approx(traced, rel=1e-3)
        for name, *sides in equations:
            if len(sides) == 3 and "mish" not in sides[1]:
                assert calculate(sides[1]) == pytest.approx(results[name], rel=0.01, abs=1e-3)
        terms = re.findall(r"(?m)(\S+)  × +(\S+)  = +(\S+)$", text)
        for left, right, product in np.array(terms, float):
            assert left * right == pytest.approx(product, rel=2e-3)


def test_a_long_sum_and_a_weight_are_written_out_whole():
    net = network(sizes=(20, 2))
    trace = net.trace(*problem(net, 30))
    for text, total in [
        (trace.arithmetic(0, 1, "x7"), trace.layers[0].dw[1, 7]),
        (trace.arithmetic(0, 1).partition("\n  z =")[0], trace.layers[0].z[0, 1]),
    ]:
        *parts, written = (float(line.split()[-1]) for line in text.splitlines()[-14:])
        assert sum(parts) == pytest.approx(total, rel=0.01)
        assert written == pytest.approx(total, rel=1e-3)


def test_a_saturated_neuron_shows_the_digits_that_its_slope_needs():
    net = cp.Network.from_weights([[[12.0]]], [[0.0]], dtype="float64")
    assert "(1 − 0.999993856)" in net.trace(1, 0).arithmetic(0, 0)


def test_the_table_and_the_frame_hold_the_numbers():
    net = network()
    X, Y = problem(net, 2)
    trace = net.trace(pd.DataFrame(X, columns=["年龄", "b", "c"]), Y)
    assert f"{trace.layers[1].delta[1, 3]:.4g}" in str(trace)
    assert "dw 年龄" in str(trace)
    frame = trace.to_frame()
    assert (
        frame.filter(quantity="dw", layer=0, neuron=4, name="c")["value"].item()
        == trace.layers[0].dw[4, 2]
    )
    assert (
        frame.filter(quantity="z", layer=1, row=1, neuron=2)["value"].item()
        == trace.layers[1].z[1, 2]
    )
    assert frame.filter(quantity="db", layer=2)["value"].to_list() == trace.layers[2].db.tolist()
    assert len(frame) == 2 * (2 * 3 + 3 * 11 + 2) + (15 + 20 + 8) + 11


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda net: net.trace([1, 2], [0, 1]), "3 inputs"),
        (lambda net: net.trace([1, 2, np.nan], [0, 1]), "NaN"),
        (lambda net: net.trace([1, 2, 3], [0, 1, 0]), "2 outputs"),
        (lambda net: net.trace([1, 2, 3], None), "targets"),
        (lambda net: net.trace([1, 2, 3], 0, member=1), "no member 1"),
        (lambda net: net.trace([1, 2, 3], 0, reduction="max"), "reduction"),
        (lambda net: net.trace([1, 2, 3], 0).arithmetic(3, 0), "no layer 3"),
        (lambda net: net.trace([1, 2, 3], 0).arithmetic(0, 0, "age"), "'age'"),
        (lambda net: net.stepped(net.trace([1, 2, 3], 0), math.nan), "rate"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(network())


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    age, city = rng.uniform(20, 70, 200), rng.choice(["oslo", "rome"], 200)
    return pl.DataFrame({"age": age, "city": city}), np.where(age > 45, "old", "young")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_mlp_is_traced_by_column_name_and_label(people):
    frame, y = people
    X = pd.DataFrame({"age": frame["age"].to_numpy() / 70, "one": 1.0})
    mlp = cp.MLPClassifier((4,), max_iter=5, random_state=0).fit(X, y)
    trace = mlp.trace(X[["one", "age"]], y)
    assert (trace.input_names, trace.output_names) == (("age", "one"), ("young",))
    assert trace.loss == pytest.approx(log_loss(y, mlp.predict_proba(X)))
    np.testing.assert_allclose(mlp.trace(X.iloc[3], y[3]).layers[0].z, trace.layers[0].z[3])
    with pytest.raises(ValueError, match="no class 'ancient'"):
        mlp.trace(X.iloc[0], "ancient")


def test_the_members_of_a_table_model_average_to_its_prediction(people):
    frame, y = people
    fitted = cp.TableClassifier(epochs=2).fit(frame, y)
    shares, row = fitted.to_model().shares, frame.row(7, named=True)
    traces = [fitted.trace(row, y[7], member=at) for at in range(len(shares))]
    mean = sum(share * trace.layers[-1].a[-1] for share, trace in zip(shares, traces, strict=True))
    assert mean == pytest.approx(fitted.predict_proba(frame[7])[0, 1], rel=1e-4)
    assert {name.split()[0] for name in traces[0].input_names} == {"age", "city"}


def test_a_table_regressor_takes_targets_in_their_own_units(people):
    frame, _ = people
    y = 1000 * frame["age"].to_numpy()
    fitted = cp.TableRegressor().fit(frame, y)
    trace = fitted.trace(frame, y)
    assert abs(trace.layers[-1].a - trace.target).mean() < 0.3 * trace.target.std()
