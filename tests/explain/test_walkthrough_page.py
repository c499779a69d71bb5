"""The page, used in a real browser. What it shows is compared with the trace."""

import numpy as np
import pytest
from oracle import problem
from sklearn.datasets import make_moons

import clearprop as cp

HOSTILE, CHINESE = "</script><b>", "好瓜"


def value(text):
    return float(text.replace("−", "-"))


def shown(page, *quantities):
    return [value(page.inner_text(f'[data-quantity="{name}"]')) for name in quantities]


def column(page, part, at):
    cells = page.locator(f"#neuron .{part} tbody td:nth-child({at})")
    return [value(text) for text in cells.all_inner_texts() if text not in ("", "…")]


def close_to(expected):
    return pytest.approx(expected, rel=1e-3)


@pytest.fixture(scope="module")
def moons():
    X, y = make_moons(60, noise=0.1, random_state=0)
    net = cp.Network(2, 5, 2, activation="tanh", dtype="float64", seed=0)
    history = net.train(X, y, epochs=200, validation=0.2, record=True)
    names = {"input_names": [HOSTILE, "{z}"], "output_names": [CHINESE, HOSTILE]}
    return net, X, y, history, net.explain(X, y, history, row=7, title=HOSTILE, **names)


def test_stepping_goes_forward_and_then_backward(visit, moons):
    net, X, y, _, explained = moons
    page, trace = visit(explained.html), net.trace(X[7], y[7])
    (hidden, output), nothing = trace.layers, []

    def drawn(layer):
        titles = [page.text_content(f"#neuron{layer}-{at} title") for at in range(2)]
        return [value(title.rpartition("= ")[2]) for title in titles if "= " in title]

    for caption, first, second in [
        ("The inputs", nothing, nothing),
        ("Forward through layer 0", hidden.a, nothing),
        ("Forward through layer 1", hidden.a, output.a),
        ("The loss", hidden.a, output.a),
        ("Backward to layer 1", hidden.a, output.delta),
        ("Backward to layer 0", hidden.delta, output.delta),
        ("The gradients", hidden.delta, output.delta),
    ]:
        assert page.inner_text("#caption").startswith(caption)
        assert drawn(0) + drawn(1) == close_to([*first[:2], *second])
        page.click("#next", force=True)
    page.click("#steps >> text=loss")
    assert shown(page, "L") == close_to([trace.loss])
    page.click("#previous")
    assert page.inner_text("#caption").startswith("Forward through layer 1")


def test_a_click_shows_a_neurons_arithmetic(visit, moons):
    net, X, y, _, explained = moons
    page, trace = visit(explained.html), net.trace(X[7], y[7])
    for at, layer in enumerate(trace.layers):
        for neuron in range(len(layer.z)):
            page.click(f"#neuron{at}-{neuron}")
            assert shown(page, *"zaδ") == close_to(
                [v[neuron] for v in (layer.z, layer.a, layer.delta)]
            )
            assert column(page, "forward", 2) == close_to(net.weights[at][neuron])
            assert column(page, "gradients", 6) == close_to(layer.dw[neuron])
    page.click("#neuron-1-1")
    assert shown(page, "x", "∂L/∂x") == close_to([X[7, 1], trace.dx[1]])
    page.select_option("#row", index=0)
    assert shown(page, "x") == close_to([X[0, 1]])


def test_the_slider_replays_training(visit, moons):
    _, X, y, history, explained = moons
    page, surfaces = visit(explained.html), set()
    page.click("#neuron1-0")
    for frame in (0, 9, len(history.replay.epochs) - 1):
        epoch = history.replay.epochs[frame]
        then = cp.Network(2, 5, 2, activation="tanh", dtype="float64", seed=0)
        if epoch:
            then.train(X, y, epochs=epoch, validation=0.2)
        page.fill("#frame", str(frame))
        layer = then.trace(X[7], y[7]).layers[1]
        assert shown(page, "z", "δ") == close_to([layer.z[0], layer.delta[0]])
        surfaces.add(page.get_attribute("#surface image", "href"))
    assert len(surfaces) == 3
    assert value(page.inner_text("#moment").split()[-1]) == close_to(history.loss[-1])
    page.click("#play")
    page.wait_for_selector("#moment:has-text('after epoch 1,')")


def test_the_surface_has_each_point_on_its_own_colour(visit, moons):
    agreeing = visit(moons[-1].html).evaluate("""async () => {
        const image = document.querySelector("#surface image"), box = image.getBBox();
        const picture = Object.assign(new Image(), { src: image.href.baseVal });
        await picture.decode();
        const canvas = new OffscreenCanvas(500, 500).getContext("2d", { willReadFrequently: true });
        canvas.drawImage(picture, box.x, box.y, box.width, box.height);
        return [...document.querySelectorAll("#surface path")].slice(0, 60).filter((mark) => {
            const [x, y] = mark.getAttribute("d").slice(1).split(",").map(parseFloat);
            const [red, , blue] = canvas.getImageData(x, y, 1, 1).data;
            return red > blue === mark.getAttribute("fill").startsWith("rgb(213");
        }).length;
    }""")
    net, X, y, *_ = moons
    assert agreeing >= (net(X).argmax(axis=1) == y).sum() - 2 >= 50


def test_the_keyboard_reaches_everything(visit, moons):
    page = visit(moons[-1].html)

    def tab_to(id):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == id:
                return
        pytest.fail(f"Tab never reaches {id}")

    tab_to("next")
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#caption").startswith("Forward through layer 1")
    tab_to("layer0")
    for key in ("Home", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    assert page.inner_text("#neuron h2") == "Layer 0, neuron 2"
    tab_to("frame")
    page.keyboard.press("Home")
    assert page.inner_text("#moment") == "before the first epoch"


def test_a_weight_shows_its_sign_without_colour_and_its_size_by_width(visit, moons):
    lines = visit(moons[-1].html).locator(".weights").first.locator("line").all()
    weights = moons[0].weights[0].ravel()
    assert [line.get_attribute("stroke-dasharray") != "none" for line in lines] == list(weights < 0)
    widths = [float(line.get_attribute("stroke-width")) for line in lines]
    assert np.corrcoef(widths, abs(weights))[0, 1] > 0.999


def test_grids_and_heat_maps_show_sign_without_colour(visit):
    net, x = cp.Network(20, 3, seed=0), np.linspace(-1, 1, 20)
    page = visit(net.explain(x).html)
    rounded = [float(page.get_attribute(f"#neuron-1-{at} rect", "rx")) > 0 for at in range(20)]
    assert rounded == list(x < 0)
    assert {"+", "−"} <= set(page.locator(".weights text").all_text_contents())
    above, below = page.locator(".weights image").evaluate_all("""(images) => Promise.all(
        images.map(async (image) => {
            const picture = Object.assign(new Image(), { src: image.href.baseVal });
            await picture.decode();
            const canvas = new OffscreenCanvas(20, 3).getContext("2d");
            canvas.drawImage(picture, 0, 0);
            return [...canvas.getImageData(0, 0, 20, 3).data].filter((_, at) => at % 4 === 1);
        }))""")
    weights = net.weights[0].ravel()
    visible = abs(weights) > 0.01 * abs(weights).max()
    for greens, sign in (above, 1), (below, -1):
        assert ((np.array(greens) < 255) == (sign * weights > 0))[visible].all()


def test_names_stay_text_and_a_phone_needs_no_sideways_scrolling(visit, moons):
    page = visit(moons[-1].html, width=360)
    assert page.inner_text("h1") == page.title() == HOSTILE
    assert page.locator("#neuron .forward tbody th").all_inner_texts() == [HOSTILE, "{z}"]
    assert page.locator("#neuron1-0 text").last.text_content() == CHINESE
    assert page.locator("script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("width", [390, 1366])
def test_the_longest_numbers_keep_their_exponents_in_sight(visit, width):
    weights, biases = [[[1.234e-11]], [[-1.234e-11]]], [[-1.234e-11], [0]]
    net = cp.Network.from_weights(weights, biases, activation="identity", output="identity")
    page = visit(net.explain([[-1.234e-11]], [[1.234e-11]]).html, width)
    assert "−1.234e−11" in page.inner_text("#neuron .backward")
    assert page.locator("#neuron").evaluate("(panel) => panel.scrollWidth <= panel.clientWidth")


def test_a_notebook_shows_the_page_in_a_frame(visit, moons):
    frame = visit(f"<meta charset=utf-8>{moons[-1]._repr_html_()}").frame_locator("iframe")
    frame.locator("#next").click()
    assert frame.locator("#caption").inner_text().startswith("Forward through layer 0")


def test_wide_layers_become_heat_maps_on_a_small_page(visit):
    net = cp.Network(
        784, 256, 10, activation="relu", output="softmax", loss="cross_entropy", seed=0
    )
    X, y = problem(net, 8, labels=True)
    html = net.explain(X, y, net.train(X, y, epochs=1500, optimizer=cp.SGD(1e-4), record=True)).html
    assert len(html.encode()) < 10e6
    page, trace = visit(html), net.trace(X[0], y[0])
    assert (page.locator("#diagram image").count(), page.locator("#diagram line").count()) == (4, 0)
    neuron = trace.layers[0].a.argmax()
    page.click(f"#neuron0-{neuron}")
    layer = trace.layers[0]
    assert shown(page, "z", "δ") == close_to([layer.z[neuron], layer.delta[neuron]])
    assert sum(column(page, "forward", 6)) + net.biases[0][neuron] == close_to(layer.z[neuron])


def test_without_targets_the_page_only_goes_forward(visit):
    net = cp.Network(3, 20, 30, 1, seed=0)
    page = visit(net.explain([[1, 2, 3]]).html)
    assert page.locator("#steps button").count() == 4
    page.click("#neuron2-0")
    assert shown(page, "a") == close_to(net([1, 2, 3]))
    assert "δ" not in page.inner_text("main")


def test_a_stale_history_and_a_missing_row_are_refused(moons):
    net, X, y, history, _ = moons
    with pytest.raises(ValueError, match="other weights"):
        net.stepped(net.trace(X, y), 0.1).explain(X, y, history)
    with pytest.raises(ValueError, match="no row 60"):
        net.explain(X, y, row=60)
