// The page's data, and what every part draws with. Text only ever enters as text nodes.

const ARRAYS = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** A packed array as a number, a typed array, or a list of typed arrays, one a row. */
function unpack(_, value) {
  if (value?.raw === undefined) return value;
  const text = atob(value.raw),
    bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const flat = new ARRAYS[value.dtype](bytes.buffer),
    [rows, columns] = value.shape;
  if (value.shape.length < 2) return rows === undefined ? flat[0] : flat;
  return range(rows).map((row) => flat.subarray(row * columns, (row + 1) * columns));
}

const range = (count) => [...Array(count).keys()];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent, unpack);
const depth = data.activations.length;

const POSITIVE = [0, 114, 178],
  NEGATIVE = [213, 94, 0];

const maker =
  (namespace) =>
  (tag, attributes, ...children) => {
    const node = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children.filter((child) => child !== false));
    return node;
  };
const html = maker("1999/xhtml"),
  svg = maker("2000/svg");

const label = (x, y, text, anchor = "middle", attributes = {}) =>
  svg("text", { x, y, "text-anchor": anchor, ...attributes }, text);

function format(value, digits = 4) {
  const rounded = Number(value.toPrecision(digits)),
    size = Math.abs(rounded);
  const plain = size === 0 || (size >= Math.min(10 ** -digits, 1e-3) && size < 1e5);
  return (plain ? String(rounded) : rounded.toExponential()).replaceAll("-", "−").replace("+", "");
}

/** Near ±1 it has more digits, or the 1 − a in a saturated neuron's slope would read as 0. */
function operand(value) {
  const gap = Math.abs(1 - Math.abs(value));
  return format(value, gap > 0 && gap < 0.01 ? Math.min(3 - Math.floor(Math.log10(gap)), 12) : 4);
}

const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
const tint = (colour, strength) => colour.map((part) => 255 + (part - 255) * strength);
const signed = (share) => tint(share < 0 ? NEGATIVE : POSITIVE, Math.abs(share));
const rgb = (colour) => `rgb(${colour.join(" ")})`;

/** An SVG image of `columns` by `rows` pixels, coloured by `colourAt(row, column)`. */
function pixels(rows, columns, colourAt, box) {
  const canvas = html("canvas", { width: columns, height: rows });
  const image = new ImageData(columns, rows);
  for (let at = 0; at < rows * columns; at++) {
    const colour = colourAt(Math.floor(at / columns), at % columns);
    for (let part = 0; part < 4; part++) image.data[4 * at + part] = colour[part] ?? 255;
  }
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  return svg("image", { ...box, href: canvas.toDataURL(), preserveAspectRatio: "none" });
}

/** The name of a neuron. The inputs count as layer −1. */
const nameOf = (layer, neuron) =>
  layer < 0
    ? data.inputNames[neuron]
    : layer === depth - 1
      ? data.outputNames[neuron]
      : `neuron ${neuron}`;
