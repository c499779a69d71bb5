// The replay of training: the loss curve, and the decision surface of a network with two inputs.

const scaled = (from, to, start, end) => (value) =>
  start + ((value - from) / (to - from || 1)) * (end - start);

function drawCurve(frame) {
  const chart = byId("curve"),
    { epochs, lines } = data.curve;
  const width = chart.clientWidth,
    height = data.surface ? 170 : 120,
    left = 52,
    bottom = height - 20;
  const losses = Object.values(lines).flat(),
    least = Math.min(...losses),
    most = Math.max(...losses);
  const logarithmic = least > 0 && most > 30 * least,
    bend = logarithmic ? Math.log10 : (loss) => loss;
  const across = scaled(0, Math.log1p(epochs.at(-1)), left, width - 18),
    up = scaled(bend(least), bend(most), bottom, 8);
  const x = (epoch) => across(Math.log1p(epoch)),
    y = (loss) => up(bend(loss)),
    faint = { class: "faint" };
  const middle = logarithmic ? Math.sqrt(least * most) : (least + most) / 2;
  const ticks = [
    0,
    ...range(9)
      .map((power) => 10 ** power)
      .filter((epoch) => x(epochs.at(-1)) - x(epoch) > 44),
    epochs.at(-1),
  ];
  chart.setAttribute("height", height);
  chart.replaceChildren(
    ...[least, middle, most].flatMap((loss) => [
      svg("line", { x1: left, x2: width - 18, y1: y(loss), y2: y(loss), stroke: "#e4e8ed" }),
      label(left - 5, y(loss), format(loss, 2), "end", faint),
    ]),
    ...ticks.map((epoch) => label(x(epoch), height - 8, epoch || "epoch", "middle", faint)),
    ...Object.entries(lines).flatMap(([name, values], at) => {
      const style = {
        fill: "none",
        stroke: rgb(at ? NEGATIVE : POSITIVE),
        "stroke-width": 2,
        "stroke-dasharray": at ? "5 3" : "none",
      };
      return [
        svg("polyline", {
          ...style,
          points: epochs.map((epoch, point) => `${x(epoch)},${y(values[point])}`).join(" "),
        }),
        svg("path", { ...style, d: `M${left + 6},${bottom - 10 - 15 * at}h18` }),
        label(left + 28, bottom - 10 - 15 * at, `${name} loss`, "start", faint),
      ];
    }),
  );
  const { epoch, loss } = data.frames[frame];
  const moment = epoch
    ? `after epoch ${epoch}, whose loss was ${format(loss)}`
    : "before the first epoch";
  chart.append(
    svg("line", {
      id: "marker",
      x1: x(epoch),
      x2: x(epoch),
      y1: 2,
      y2: bottom + 3,
      stroke: "currentColor",
      "stroke-width": 1.5,
    }),
  );
  byId("moment").textContent = moment;
  byId("frame").setAttribute("aria-valuetext", moment);
}

// Okabe and Ito's colours. Each class has a shape too, so that nothing rests on colour alone.
const CLASS_COLOURS = [
  NEGATIVE,
  POSITIVE,
  [0, 158, 115],
  [204, 121, 167],
  [230, 159, 0],
  [86, 180, 233],
  [90, 90, 90],
];
const CLASS_SHAPES = [
  "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
  "m0-4l4 7h-8z",
  "m-3-3h6v6h-6z",
  "m0-4l4 4l-4 4l-4-4z",
  "m0 4l4-7h-8z",
];
const classColour = (index) => CLASS_COLOURS[index % CLASS_COLOURS.length];
const classMark = (index, x, y) =>
  svg("path", {
    d: `M${x},${y}${CLASS_SHAPES[index % CLASS_SHAPES.length]}`,
    fill: rgb(classColour(index)),
    stroke: "white",
    "stroke-width": 0.6,
  });

function drawSurface(frame, row) {
  const { names, low, high, points, classes, rows, frames } = data.surface,
    answers = frames[frame];
  const side = Math.sqrt(answers.classes.length),
    box = { x: 34, y: 4, width: 204, height: 204 };
  const [right, bottom] = [box.x + box.width, box.y + box.height],
    faint = { class: "faint" };
  const x = scaled(low[0], high[0], box.x, right),
    y = scaled(low[1], high[1], bottom, box.y);
  const colourAt = (line, column) =>
    tint(
      classColour(answers.classes[line * side + column]),
      0.06 + (0.36 * answers.leads[line * side + column]) / 127,
    );
  const [ringX, ringY] = points[rows[row]],
    chart = byId("surface");
  chart.setAttribute("width", right + 92);
  chart.setAttribute("height", bottom + 20);
  chart.replaceChildren(
    pixels(side, side, colourAt, box),
    ...points.map((point, at) => classMark(classes[at], x(point[0]), y(point[1]))),
    svg("circle", {
      cx: x(ringX),
      cy: y(ringY),
      r: 7,
      fill: "none",
      stroke: "currentColor",
      "stroke-width": 2,
    }),
    label(box.x, bottom + 10, format(low[0], 2), "start", faint),
    label(right, bottom + 10, format(high[0], 2), "end", faint),
    label(box.x + box.width / 2, bottom + 10, shortened(data.inputNames[0], 130)),
    label(box.x - 3, bottom - 6, format(low[1], 2), "end", faint),
    label(box.x - 3, box.y + 6, format(high[1], 2), "end", faint),
    label(0, 0, shortened(data.inputNames[1], 150), "middle", {
      transform: `translate(22,${bottom / 2})rotate(-90)`,
    }),
    ...names
      .slice(0, 12)
      .flatMap((name, at) => [
        classMark(at, right + 11, 12 + 17 * at),
        label(right + 19, 12 + 17 * at, shortened(name, 72), "start"),
      ]),
  );
}
