// What the reader has chosen, and the controls that change it.

const last = depth - 1;
const steps = [
  { kind: "inputs", layer: -1, name: "inputs" },
  ...range(depth).map((layer) => ({ kind: "forward", layer, name: `→ ${layer}` })),
  ...(data.backward
    ? [
        { kind: "loss", layer: last, name: "loss" },
        ...range(depth)
          .reverse()
          .map((layer) => ({ kind: "backward", layer, name: `← ${layer}` })),
        { kind: "gradients", name: "gradients" },
      ]
    : []),
];

function caption({ kind, layer }, view) {
  const bold = (text) => html("b", {}, text);
  if (kind === "inputs") {
    return [
      bold("The inputs. "),
      "This row's numbers enter on the left, and weights join each layer to the next. Press Next to send them through.",
    ];
  }
  if (kind === "forward") {
    const activation = data.activations[layer];
    return [
      bold(`Forward through layer ${layer}. `),
      `Each neuron adds up weight × input, and its bias, to get z. ${
        activation === "softmax"
          ? "Softmax then turns the layer's z into shares that add up to 1."
          : `Its activation a is the ${activation} of z.`
      }`,
    ];
  }
  if (kind === "loss") {
    return [
      bold("The loss "),
      `says how far the outputs are from their targets. Here the ${data.lossName} is L = `,
      figure("L", view.loss),
      ".",
    ];
  }
  if (kind === "gradients") {
    return [
      bold("The gradients "),
      "now stand in place of the weights. Each is its neuron's δ times the input that it carried. Training moves every weight a little against its gradient.",
    ];
  }
  return [
    bold(`Backward to layer ${layer}. `),
    layer === last
      ? "Each output's δ = ∂L/∂z says how much the loss would rise with its z. It comes straight from the loss."
      : `Each neuron adds up layer ${layer + 1}'s deltas, sent back through the same weights, and multiplies by its own slope.`,
  ];
}

const state = { step: 0, row: data.firstRow, frame: data.views.length - 1 };
const currentView = () => data.views[state.frame][state.row];

/** The neuron of a layer that has most to show: the largest activation, or going back, delta. */
function notable({ kind, layer }) {
  const { values } = currentView().layers[layer];
  const sizes = values[kind === "forward" ? "a" : "δ"].slice(0, MOST_CELLS).map(Math.abs);
  return { layer, neuron: Math.max(sizes.indexOf(largest(sizes)), 0) };
}

function show(changes) {
  Object.assign(state, changes);
  const view = currentView(),
    step = steps[state.step],
    focused = document.activeElement.id;
  byId("caption").replaceChildren(...caption(step, view));
  [...byId("steps").children].forEach((button, at) =>
    button.setAttribute("aria-current", at === state.step),
  );
  byId("previous").setAttribute("aria-disabled", state.step === 0);
  byId("next").setAttribute("aria-disabled", state.step === steps.length - 1);
  byId("row").selectedIndex = state.row;
  drawDiagram(view, step, state.chosen);
  drawNeuron(view, step, state.chosen);
  if (data.curve) {
    Object.assign(byId("frame"), { max: data.views.length - 1, value: state.frame });
    drawCurve(state.frame);
  }
  if (data.surface) drawSurface(state.frame, state.row);
  if (focused.startsWith("layer")) byId(focused).focus({ preventScroll: true }); // It was drawn anew.
}

function goTo(step) {
  if (!steps[step]) return;
  const { layer } = steps[step];
  show({
    step,
    chosen: layer >= 0 && layer !== state.chosen.layer ? notable(steps[step]) : state.chosen,
  });
  const frame = byId("diagram").parentElement,
    column = byId(`layer${state.chosen.layer}`).getBBox();
  frame.scrollLeft = column.x + (column.width - frame.clientWidth) / 2;
  const panel = byId("neuron"),
    now = panel.querySelector(".now");
  panel.scrollTop = now ? now.offsetTop + now.offsetHeight + 12 - panel.clientHeight : 0;
}

byId("steps").append(
  ...steps.map((step, at) => {
    const button = html(
      "button",
      {
        "aria-label":
          step.layer >= 0 && step.kind !== "loss" ? `${step.kind}, layer ${step.layer}` : step.name,
      },
      step.name,
    );
    button.onclick = () => goTo(at);
    return button;
  }),
);
byId("previous").onclick = () => goTo(state.step - 1);
byId("next").onclick = () => goTo(state.step + 1);
byId("row").onchange = ({ target }) => show({ row: target.selectedIndex });

byId("diagram").onclick = ({ target }) => {
  const node = target.closest(".neuron");
  if (node)
    show({
      chosen: { layer: Number(node.parentNode.dataset.layer), neuron: Number(node.dataset.neuron) },
    });
};

document.onkeydown = (event) => {
  const { key, target } = event,
    list = target.closest(".layer");
  if (event.altKey || event.ctrlKey || event.metaKey || target.matches("input, select")) return;
  const stride = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const move = {
    ArrowUp: -1,
    ArrowDown: 1,
    PageUp: -16,
    PageDown: 16,
    Home: -Infinity,
    End: Infinity,
    Enter: 0,
    " ": 0,
  }[key];
  if (stride) {
    goTo(state.step + stride);
  } else if (list && move !== undefined) {
    const layer = Number(list.dataset.layer),
      entering = layer !== state.chosen.layer;
    const wanted = entering ? (key === "End" ? move : 0) : state.chosen.neuron + move;
    show({ chosen: { layer, neuron: Math.min(Math.max(wanted, 0), list.children.length - 1) } });
  } else {
    return;
  }
  event.preventDefault();
};

if (data.curve) {
  let timer;
  const pause = () => {
    timer = clearInterval(timer);
    byId("play").textContent = "Play";
  };
  const advance = () =>
    state.frame < data.views.length - 1 ? show({ frame: state.frame + 1 }) : pause();
  byId("play").onclick = () => {
    if (timer) return pause();
    if (state.frame === data.views.length - 1) show({ frame: 0 });
    timer = setInterval(advance, 200);
    byId("play").textContent = "Pause";
  };
  byId("frame").oninput = ({ target }) => {
    pause();
    show({ frame: target.valueAsNumber });
  };
}

byId("grids").hidden = Math.max(...data.sizes) <= MOST_CIRCLES;
window.onresize = () => show({});
show({ chosen: notable(steps[1]) });
