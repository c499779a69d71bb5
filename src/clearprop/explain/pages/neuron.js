// One neuron's arithmetic: Python's equations, with Python's numbers in their gaps.

const figure = (name, value) => html("b", { "data-quantity": name }, operand(value));

function drawEquations(equations, values, neuron) {
  return Object.entries(equations).map(([name, side]) => {
    const filled = (fill) => side.replace(/\{(.+?)\}/g, (_, key) => fill(key));
    const numbers = filled((key) => operand(values[key][neuron]).replace(/^−.*/, "($&)")).replace(
      /\((\([^()]*\))\)/g,
      "$1",
    );
    const sides = [...new Set([filled((key) => key), numbers])];
    const result = values[name][neuron],
      shown = sides.filter((each) => each !== operand(result));
    return html(
      "p",
      { class: "equation" },
      name,
      ...shown.flatMap((each) => [" ", html("span", {}, `= ${each}`)]),
      " ",
      html("span", {}, "= ", figure(name, result)),
    );
  });
}

/** A line for each term. `cells(term)` gives the three numbers of "a × b = c". */
function drawTerms(heads, layer, indices, cells, rest, total) {
  const line = (name, ...texts) =>
    html(
      "tr",
      {},
      html("th", { scope: "row", title: name }, html("span", {}, name)),
      ...texts.map((text) => html("td", {}, text)),
    );
  const lines = Array.from(indices, (index, term) => {
    const [left, right, product] = cells(term).map((value) => format(value));
    return line(nameOf(layer, index), left, "×", right, "=", product);
  });
  const others = data.sizes[layer + 1] - indices.length,
    blanks = ["", "", "", ""];
  if (others)
    lines.push(line(`${others} more`, ...blanks, rest === undefined ? "…" : format(rest)));
  return html(
    "table",
    {},
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        ...[heads[0], heads[1], "", heads[2], "", heads[3]].map((head) => html("th", {}, head)),
      ),
    ),
    html("tbody", {}, ...lines),
    total !== undefined && html("tfoot", {}, line(total[0], ...blanks, format(total[1]))),
  );
}

function drawSum(heads, layer, terms, neuron, name) {
  const cells = (term) => ["weight", "value", "product"].map((key) => terms[key][neuron][term]);
  return drawTerms(heads, layer, terms.index[neuron], cells, terms.rest[neuron], [
    name,
    terms.total[neuron],
  ]);
}

function drawNeuron(view, step, { layer, neuron }) {
  const part = (kind, title, ...children) =>
    html(
      "div",
      { class: `part ${kind} ${kind === step.kind ? "now" : ""}` },
      html("h3", {}, title),
      ...children,
    );
  const stated = (name, value) =>
    html("p", { class: "equation" }, `${name} = `, figure(name, value));
  if (layer < 0) {
    const gradient =
      data.backward &&
      part("gradients", "How the loss moves with this input", stated("∂L/∂x", view.dx[neuron]));
    const parts = [part("inputs", "Its value in this row", stated("x", view.x[neuron])), gradient];
    byId("neuron").replaceChildren(
      html("div", {}, html("h2", {}, `Input ${neuron}: ${nameOf(-1, neuron)}`), ...parts),
    );
    return;
  }
  const { in: incoming, back, values } = view.layers[layer],
    equations = data.equations[layer];
  const written = (kind) => drawEquations(equations[kind], values, neuron);
  const named = !back && nameOf(layer, neuron) !== `y${neuron}`;
  const parts = [
    html("h2", {}, `Layer ${layer}, neuron ${neuron}${named ? `: ${nameOf(layer, neuron)}` : ""}`),
    part(
      "forward",
      "Forward: weigh the inputs, then activate",
      drawSum(["from", "weight", "input", "product"], layer - 1, incoming, neuron, "sum"),
      ...written("forward"),
    ),
  ];
  if (data.backward) {
    const gradient = (term) => [
      values["δ"][neuron],
      incoming.value[neuron][term],
      incoming.gradient[neuron][term],
    ];
    parts.push(
      !back && part("loss", "Its share of the loss", ...written("loss")),
      part(
        "backward",
        "Backward: δ is how the loss moves with z",
        !!back &&
          drawSum(["back from", "weight", "its δ", "product"], layer + 1, back, neuron, "∂L/∂a"),
        ...written("backward"),
      ),
      part(
        "gradients",
        "Gradients: δ times what each weight carried",
        drawTerms(["from", "δ", "input", "∂L/∂w"], layer - 1, incoming.index[neuron], gradient),
        stated("∂L/∂bias = δ", values["δ"][neuron]),
      ),
    );
  }
  byId("neuron").replaceChildren(html("div", {}, ...parts));
}
