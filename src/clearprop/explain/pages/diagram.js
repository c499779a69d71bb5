// The network: narrow layers as circles joined by lines, wide ones as grids joined by heat maps.

const MOST_CIRCLES = 16,
  MOST_CELLS = 1024,
  HEAD = 40;
const ruler = html("canvas", {}).getContext("2d");
ruler.font = `12px ${getComputedStyle(document.body).fontFamily}`;
const textWidth = (text) => ruler.measureText(text).width;

function shortened(text, width) {
  const letters = [...text].slice(0, 60);
  if (textWidth(text) <= width) return text;
  while (letters.length > 1 && textWidth(`${letters.join("")}…`) > width) letters.pop();
  return `${letters.join("")}…`;
}

/** Where each layer's column stands, the inputs first, in about `available` pixels of width. */
function layOut(available) {
  const narrow = available < 560,
    wide = data.sizes.map((size) => size > MOST_CIRCLES);
  const tallest = Math.max(...data.sizes.map((size, at) => (wide[at] ? 9 : size)));
  const body = Math.max(wide.includes(true) ? 290 : 230, tallest * (tallest > 12 ? 27 : 30));
  const room = (names) => Math.min(Math.max(...names.map(textWidth)) + 8, narrow ? 64 : 130);
  const left = wide[0] ? 6 : room(data.inputNames) + 4;
  const names = wide[depth] ? 6 : room(data.outputNames);
  const right = names + (data.backward && !wide[depth] ? 44 : 0);
  const side = Math.min(168, Math.max(48, (available - left - right) / (2.2 * depth + 1)));
  const columns = data.sizes.map((size, at) => {
    if (!wide[at]) {
      const pitch = Math.min(body / size, 64),
        radius = Math.min(pitch / 2 - 2, 22);
      const y = (neuron) => HEAD + body / 2 + (neuron - (size - 1) / 2) * pitch;
      return { size, radius, y, width: 44 };
    }
    // A square number of inputs is most likely a picture.
    const shown = Math.min(size, MOST_CELLS),
      square = at === 0 && Number.isInteger(Math.sqrt(size));
    const across = Math.ceil(Math.sqrt(square ? shown : (shown * side) / body / 1.5));
    const down = Math.ceil(shown / across),
      cell = Math.min(side / across, body / down);
    return {
      size,
      shown,
      across,
      cell,
      top: HEAD + (body - down * cell) / 2,
      width: across * cell,
    };
  });
  const filled = columns.reduce((sum, column) => sum + column.width, left + right);
  const gap = Math.max((available - filled) / depth, wide.includes(true) ? 76 : 26);
  let x = left;
  for (const column of columns) {
    column.x = x + column.width / 2;
    x += column.width + gap;
  }
  return { columns, body, left, names, width: Math.floor(x - gap + right) };
}

function drawDiagram(view, step, chosen) {
  const diagram = byId("diagram"),
    plan = layOut(diagram.parentElement.clientWidth);
  diagram.setAttribute("width", plan.width);
  diagram.setAttribute("height", HEAD + plan.body + 6);
  diagram.replaceChildren(
    ...range(depth).map((layer) => drawWeights(plan, layer, view, step, chosen)),
    ...range(depth + 1).map((at) => drawLayer(plan, at - 1, view, step, chosen)),
  );
}

function drawWeights({ columns, body }, layer, view, step, chosen) {
  const kind = step.kind === "gradients" ? "gradients" : "weights";
  const { shades, largest: top } = view.layers[layer][kind],
    [from, to] = columns.slice(layer);
  // Weights keep one scale through the replay, so that they can be seen to grow.
  const scale =
    kind === "weights"
      ? Math.max(...data.views.map(([v]) => v.layers[layer].weights.largest))
      : top;
  const share = (neuron, input) => ((shades[neuron][input] / 127) * top) / (scale || 1);
  const flowing = { forward: step.layer, backward: step.layer + 1 }[step.kind];
  const group = svg("g", { class: kind });
  const opacity = flowing === undefined || flowing === layer ? 1 : 0.4;
  const start = from.x + from.width / 2,
    end = to.x - to.width / 2;
  if (end - start > 150) {
    const caption = `${kind} up to ±${format(top, 2)}`;
    group.append(label((start + end) / 2, 26, caption, "middle", { class: "faint" }));
  }
  if (from.cell || to.cell) {
    // Pixels are too small for a pattern, so each sign has a map of its own.
    const width = Math.min(end - start - 24, 260),
      height = Math.min((body - 24) / 2, 14 * shades.length);
    const x = (start + end - width) / 2 + 4,
      middle = HEAD + (body - 16) / 2;
    for (const [sign, mark, y] of [
      [1, "+", middle - 3 - height],
      [-1, "−", middle + 3],
    ]) {
      const box = { x, y, width, height };
      // The power brings out small weights, which most are.
      const colourAt = (neuron, input) =>
        signed(sign * Math.max(sign * share(neuron, input), 0) ** 0.7);
      group.append(
        label(x - 2, y + height / 2, mark, "end", { "font-weight": "bold" }),
        pixels(shades.length, shades[0].length, colourAt, { ...box, opacity }),
        svg("rect", { ...box, fill: "none", stroke: "#9aa4b1" }),
      );
    }
    const shape = `${to.size} × ${from.size}`;
    group.append(label(x + width / 2, middle + height + 14, shape, "middle", { class: "faint" }));
    return group;
  }
  for (const neuron of range(to.size)) {
    for (const input of range(from.size)) {
      const size = Math.abs(share(neuron, input)),
        negative = share(neuron, input) < 0;
      // The chosen neuron's own sum stands out: from the left going forward, and the right going back.
      const own = step.kind === "backward" ? input : neuron;
      const aside = flowing === layer && chosen.layer === step.layer && chosen.neuron !== own;
      group.append(
        svg("line", {
          x1: start,
          y1: from.y(input),
          x2: end,
          y2: to.y(neuron),
          stroke: rgb(negative ? NEGATIVE : POSITIVE),
          "stroke-width": 0.4 + 4 * size,
          "stroke-dasharray": negative ? "7 4" : "none",
          opacity: !size
            ? 0.06
            : aside
              ? 0.1 + 0.15 * size
              : flowing === layer
                ? 0.95
                : opacity * (0.3 + 0.65 * size),
        }),
      );
    }
  }
  return group;
}

/** The quantity that a layer shows at this step, and its values, if the pass has reached it. */
function showing(layer, view, { kind, layer: reached }) {
  if (layer < 0) return ["x", view.x];
  const { values } = view.layers[layer];
  if (kind === "gradients" || (kind === "backward" && layer >= reached)) return ["δ", values["δ"]];
  return kind === "backward" || layer <= reached ? ["a", values.a] : [];
}

function brief(value, digits) {
  const size = Math.abs(value);
  if (size === 0 || size >= 1) return format(value, digits);
  return format(value, size < 0.01 ? 1 : 2).replace("0.", ".");
}

function drawLayer({ columns, left, names }, layer, view, step, chosen) {
  const column = columns[layer + 1],
    [quantity, values] = showing(layer, view, step);
  const top = (values && largest(values)) || 1,
    last = layer === depth - 1;
  const scale = quantity === "δ" || column.cell ? top : Math.max(top, 1);
  const title = layer < 0 ? "inputs" : `layer ${layer}`;
  const list = svg("g", {
    id: `layer${layer}`,
    class: `layer ${layer === step.layer ? "active" : ""}`,
    role: "listbox",
    "aria-label": title,
    tabindex: 0,
    "data-layer": layer,
  });
  const around = svg("g", {}, list);
  const detail =
    layer < 0
      ? `${column.shown < column.size ? `${column.shown} of ` : ""}${column.size}`
      : quantity === "δ"
        ? "deltas"
        : data.activations[layer];
  around.append(
    label(column.x, 10, title, "middle", { "font-weight": "bold" }),
    label(column.x, 26, detail, "middle", { class: "faint" }),
  );
  const targets = last && data.backward && !column.cell,
    targetX = column.x + column.width / 2 + names + 22;
  if (targets) around.append(label(targetX, 10, "target", "middle", { "font-weight": "bold" }));

  for (const neuron of range(column.shown ?? column.size)) {
    const share = values ? values[neuron] / scale : 0,
      name = nameOf(layer, neuron);
    const selected = chosen.layer === layer && chosen.neuron === neuron;
    const node = svg(
      "g",
      {
        id: `neuron${layer}-${neuron}`,
        class: "neuron",
        role: "option",
        "aria-selected": selected,
        "data-neuron": neuron,
      },
      svg("title", {}, values ? `${name}: ${quantity} = ${format(values[neuron])}` : name),
    );
    if (selected) list.setAttribute("aria-activedescendant", node.id);
    if (column.cell) {
      const { across, cell } = column;
      node.append(
        svg("rect", {
          x: column.x - column.width / 2 + (neuron % across) * cell,
          y: column.top + Math.floor(neuron / across) * cell,
          width: cell,
          height: cell,
          rx: share < 0 ? cell / 2 : 0,
          "stroke-width": cell / 40,
          fill: rgb(signed(share)),
        }),
      );
    } else {
      const { x, radius } = column,
        y = column.y(neuron),
        half = column.width / 2;
      const text = values ? brief(values[neuron], radius < 18 ? 2 : 3) : "";
      node.append(
        svg("rect", {
          x: x - half,
          y: y - radius,
          width: 2 * half,
          height: 2 * radius,
          rx: radius,
          class: "round",
          fill: rgb(signed(0.6 * share)),
        }),
        label(x, y, text, "middle", { "font-size": textWidth(text) > 36 ? 10 : 12 }),
      );
      if (layer < 0) node.append(label(x - half - 5, y, shortened(name, left - 8), "end"));
      if (last) node.append(label(x + half + 5, y, shortened(name, names - 4), "start"));
      if (targets)
        around.append(
          label(targetX, y, brief(view.layers[layer].values.t[neuron], 3), "middle", {
            "font-weight": "bold",
          }),
        );
    }
    list.append(node);
  }
  list.append(...list.querySelectorAll('[aria-selected="true"]')); // Drawn last, so its outline shows.
  return around;
}
