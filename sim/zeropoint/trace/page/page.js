"use strict";
const maps = JSON.parse(document.getElementById("tensors").textContent);
const element = (id) => document.getElementById(id);
const [UNSEEN, SEEN, UNKNOWN] = [0, 1, 2];
const VALUE_COLOURS = [[38, 28, 84], [49, 104, 142], [53, 183, 121], [253, 231, 37]];
const [BELOW, EQUAL, ABOVE] = [[33, 90, 190], [246, 246, 246], [200, 30, 30]];
const STATE_COLOURS = { [UNSEEN]: [170, 170, 170], [UNKNOWN]: [230, 0, 200] };
const LARGEST = [400, 260]; // of a map, in pixels
let shown; // the tensor, with its values unpacked

async function unpack(text, type) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new type(await new Response(stream).arrayBuffer());
}

function blend(colours, share) {
  const at = share * (colours.length - 1);
  const index = Math.min(Math.floor(at), colours.length - 2);
  return colours[index].map((part, n) => part + (colours[index + 1][n] - part) * (at - index));
}

function range(values) {
  return values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);
}

// An image is drawn one channel at a time. Anything else is drawn whole, in rows.
function planeOf(shape) {
  const size = shape.reduce((a, b) => a * b);
  const last = shape.at(-1);
  if (shape.length > 2 && size > last) return { channels: last, width: shape.at(-2), size: size / last };
  const width = size > last ? last : Math.min(size, Math.max(32, 2 ** Math.ceil(Math.log2(size) / 2)));
  return { channels: 1, width, size };
}

const channel = () => Math.min(Math.max(element("channel").valueAsNumber - shown.firstChannel || 0, 0), shown.plane.channels - 1) | 0;
const flat = (pixel) => pixel * shown.plane.channels + channel();
const isWrong = (at) => shown.error[at] !== 0 || shown.state[at] === UNKNOWN;

function paint(name, colourOf) {
  const { width, size, channels } = shown.plane;
  const height = Math.ceil(size / width);
  const step = Math.max(1, Math.min(32, Math.floor(Math.min(LARGEST[0] / width, LARGEST[1] / height))));
  const canvas = element(name);
  [canvas.width, canvas.height] = [width * step, height * step];
  const context = canvas.getContext("2d");
  const cell = (pixel) => [(pixel % width) * step, Math.floor(pixel / width) * step, step, step];
  const offset = channel();
  for (let pixel = 0; pixel < size; pixel++) {
    context.fillStyle = `rgb(${colourOf(pixel * channels + offset)})`;
    context.fillRect(...cell(pixel));
  }
  if (shown.first !== null && shown.first % channels === offset) {
    const [x, y] = cell(Math.floor(shown.first / channels));
    for (const [colour, margin] of [["#000", 3], ["#fff", 1]]) {
      Object.assign(context, { strokeStyle: colour, lineWidth: 2 });
      context.strokeRect(x - margin, y - margin, step + 2 * margin, step + 2 * margin);
    }
  }
}

function draw() {
  const { expected, error, state, plane } = shown;
  const places = Array.from({ length: plane.size }, (_, pixel) => flat(pixel));
  const known = places.filter((at) => state[at] === SEEN);
  const values = { expected: places.map((at) => expected[at]), actual: known.map((at) => expected[at] + error[at]), difference: known.map((at) => error[at]) };
  const [least, most] = range(values.expected.concat(values.actual));
  const largest = Math.max(1, ...range(values.difference).map(Math.abs));
  const colour = (value) => blend(VALUE_COLOURS, (value - least) / (most - least || 1));
  // Even the smallest error must stand out from no error.
  const errorColour = (e) => (e ? blend([EQUAL, e < 0 ? BELOW : ABOVE], 0.35 + (0.65 * Math.abs(e)) / largest) : EQUAL);
  paint("expected", (at) => colour(expected[at]));
  paint("actual", (at) => STATE_COLOURS[state[at]] ?? colour(expected[at] + error[at]));
  paint("difference", (at) => STATE_COLOURS[state[at]] ?? errorColour(error[at]));
  for (const [name, own] of Object.entries(values)) {
    const legend = name === "difference" ? "; blue is too low, red too high" : "";
    element(`${name}-range`).textContent = own.length ? range(own).join(" to ") + legend : "not seen";
  }
}

function drawChannels() {
  const { channels, size } = shown.plane;
  const wrong = new Array(channels).fill(0);
  shown.error.forEach((_, at) => (wrong[at % channels] += isWrong(at)));
  const step = Math.max(1, Math.floor(640 / channels));
  element("strip").width = channels * step;
  const context = element("strip").getContext("2d");
  wrong.forEach((count, at) => {
    context.fillStyle = `rgb(${blend([EQUAL, ABOVE], count && 0.25 + (0.75 * count) / size)})`;
    context.fillRect(at * step, 0, step > 3 ? step - 2 : step, 18);
  });
  element("channels").hidden = channels === 1;
}

function describe(at) {
  let rest = at;
  const index = shown.shape.map(() => 0);
  for (let axis = index.length - 1; axis >= 0; axis--) {
    index[axis] = shown.origin[axis] + (rest % shown.shape[axis]);
    rest = Math.floor(rest / shown.shape[axis]);
  }
  const actual = ["not seen", shown.expected[at] + shown.error[at], "X"][shown.state[at]];
  element("readout").textContent = `[${index.join(", ")}]  expected ${shown.expected[at]}, actual ${actual}`;
}

async function show(number) {
  const map = maps[number];
  const [expected, error, state] = await Promise.all([
    unpack(map.expected, Float64Array),
    unpack(map.error, Float64Array),
    unpack(map.state, Uint8Array),
  ]);
  const plane = planeOf(map.shape);
  const first = map.marked && map.marked.reduce((at, index, axis) => at * map.shape[axis] + index, 0);
  const firstChannel = plane.channels > 1 ? map.origin.at(-1) : 0;
  shown = { ...map, expected, error, state, plane, first, firstChannel };
  const value = firstChannel + ((first ?? 0) % plane.channels);
  Object.assign(element("channel"), { min: firstChannel, max: firstChannel + plane.channels - 1, value });
  for (const button of document.querySelectorAll("[data-map]")) {
    button.setAttribute("aria-pressed", button.dataset.map === String(number));
  }
  drawChannels();
  draw();
  describe(first ?? 0);
  element("map-title").textContent = map.title;
}

function pointedAt(event, columns, rows) {
  const box = event.target.getBoundingClientRect();
  const within = (share, count) => Math.max(0, Math.min(count - 1, Math.floor(share * count)));
  return within((event.clientY - box.top) / box.height, rows) * columns + within((event.clientX - box.left) / box.width, columns);
}

if (maps.length) {
  for (const button of document.querySelectorAll("[data-map]")) {
    button.onclick = () => show(Number(button.dataset.map));
  }
  for (const canvas of document.querySelectorAll("figure canvas")) {
    canvas.onpointermove = (event) => {
      const { width, size } = shown.plane;
      describe(flat(Math.min(size - 1, pointedAt(event, width, Math.ceil(size / width)))));
    };
  }
  element("channel").oninput = draw;
  element("strip").onclick = (event) => {
    element("channel").value = shown.firstChannel + pointedAt(event, shown.plane.channels, 1);
    draw();
  };
  const [first, grid] = ["[data-map='0']", "#grid .scroll"].map((name) => document.querySelector(name));
  grid.scrollTop = first.getBoundingClientRect().top - grid.getBoundingClientRect().top - grid.clientHeight / 2;
  show(0);
}
