"use strict";

const TYPES = { f4: Float32Array, i4: Int32Array, u1: Uint8Array, u2: Uint16Array };
const DAY = 86400000, MOST_MARKS = 200;

// Each chart's data is packed into its own element by markup.pack, and is unpacked when the element first shows.
async function unpack(packed) {
  const zipped = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([zipped]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer()), end = bytes.indexOf(0);
  const text = new TextDecoder().decode(bytes.subarray(0, end));
  return JSON.parse(text, (_, value) => (value?.packed ? arrayOf(value, bytes.subarray(end + 1)) : value));
}

function arrayOf({ packed, at, shape: [rows, columns], start, unit }, body) {
  const count = rows * (columns ?? 1), values = new TYPES[packed](count);
  const bytes = new Uint8Array(values.buffer), size = values.BYTES_PER_ELEMENT;
  for (let i = 0; i < bytes.length; i++) bytes[i] = body[at + (i % size) * count + Math.floor(i / size)];
  // Dates go to plotly as text, since it would move numbers into the reader's time zone.
  if (unit) return Array.from(values, (gap) => dateText((start += gap) * (unit === "D" ? DAY : 1000), unit));
  if (columns === undefined) return values;
  return Array.from({ length: rows }, (_, row) => values.subarray(row * columns, (row + 1) * columns));
}

const dateText = (time, unit) => new Date(time).toISOString().slice(0, unit === "D" ? 10 : 19).replace("T", " ");
const timeOf = (text) => Date.parse(text.length > 10 ? `${text.replace(" ", "T")}Z` : text);

// All charts over time show the same dates: `view` is [first, last] as text, or null for all of them.
let view = null;
const { first: FIRST, last: LAST } = document.querySelector(".zoom")?.dataset ?? {};

function setView(range) {
  view = range;
  for (const element of document.querySelectorAll(".drawn")) if (element.offsetWidth) element.refresh();
}

// The rows of a trace that are in view. A line also takes the point before, which it comes in from.
function inView({ x, mode }) {
  if (!view) return [0, x.length];
  const [first, last] = view.map((end) => x.findLastIndex((date) => date <= end));
  return [mode === "lines" ? Math.max(first, 0) : first + 1, last + 1];
}

function rangeOf(traces, axis) {
  let [low, high] = axis.rangemode === "tozero" ? [0, 0] : [Infinity, -Infinity];
  for (const trace of traces) {
    for (const y of trace.y.slice(...inView(trace))) {
      const value = axis.type === "log" ? Math.log10(y) : y;
      if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  const room = 0.06 * (high - low || Math.abs(high) || 1);
  return low <= high ? [low - room, high + room] : null;
}

// The changes that put a chart on the dates in view, with each value axis fitted to what shows there.
function follow({ data, layout }, fitted) {
  const dates = view ?? (FIRST < LAST && [FIRST, LAST]);
  const changes = dates ? { "xaxis.range": [...dates] } : { "xaxis.autorange": true };
  for (const name of fitted) {
    const own = data.filter((trace) => (trace.yaxis ?? "y") === name.replace("axis", ""));
    const range = view && rangeOf(own.filter((trace) => trace.visible !== "legendonly"), layout[name]);
    Object.assign(changes, range ? { [`${name}.range`]: range } : { [`${name}.autorange`]: true });
    // Steps of 1, 2 and 5 suit a log scale until less than a few of them is in view.
    if (layout[name].type === "log") changes[`${name}.tickmode`] = range && range[1] - range[0] < 0.7 ? "auto" : "linear";
  }
  // Years of trades at once would hide the price.
  const trades = data.filter(({ meta }) => meta === "trades");
  const count = trades.map(inView).reduce((sum, [first, last]) => sum + last - first, 0);
  for (const trace of trades) trace.visible = count <= MOST_MARKS;
  return changes;
}

async function drawChart(element, figure) {
  const { layout } = figure, isTimed = layout.xaxis.type === "date" && layout.meta !== "own dates";
  const axes = isTimed ? Object.keys(layout).filter((name) => name.startsWith("yaxis")) : [];
  const fitted = axes.filter((name) => !layout[name].fixedrange && layout[name].type !== "category");
  for (const name of axes) layout[name].fixedrange = true;
  let shown = null;
  if (isTimed) layout.xaxis.range = follow(figure, [])["xaxis.range"];
  await Plotly.newPlot(element, figure.data, { ...layout, width: element.offsetWidth }, {
    displaylogo: false,
    doubleClick: "autosize",
    modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "toImage"]],
  });
  element.refresh = () => {
    const width = element.offsetWidth, changes = width === element.layout.width ? {} : { width };
    if (isTimed && shown !== view) Object.assign(changes, follow(element, fitted));
    shown = view;
    if (Object.keys(changes).length) Plotly.update(element, { visible: element.data.map((t) => t.visible ?? true) }, changes);
  };
  element.on("plotly_relayout", (changes) => {
    if (!isTimed || !Object.keys(changes).some((key) => key.startsWith("xaxis."))) return;
    shown = undefined;
    setView(changes["xaxis.autorange"] ? null : [...element.layout.xaxis.range]);
  });
}

async function draw(element) {
  const packed = element.dataset.packed;
  delete element.dataset.packed;
  await (element.matches(".timeline") ? drawTimeline : drawChart)(element, await unpack(packed));
  element.refresh();
  element.classList.add("drawn");
}

// An element gets a width when its tab is chosen, and a new one when the window changes.
const widths = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    if (contentRect.width) target.dataset.packed ? draw(target) : target.refresh?.();
  }
});
document.querySelectorAll("[data-packed]").forEach((element) => widths.observe(element));

// Observers do not run for the printer, so the page takes the paper's width first.
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.body.classList.toggle("printing", event === "beforeprint");
    setView(view);
  });
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".zoom button")) {
    const last = timeOf(LAST), span = target.value * DAY;
    setView(span ? [dateText(last - span), dateText(last + span / 100)] : null);
  } else if (target.matches(".tabs button")) {
    const tabs = target.parentElement, panels = tabs.nextElementSibling.children;
    [...tabs.children].forEach((tab, number) => {
      tab.setAttribute("aria-pressed", tab === target);
      panels[number].hidden = tab !== target;
    });
  }
});

document.querySelector("#market")?.addEventListener("change", ({ target }) => {
  for (const panel of document.querySelectorAll("[data-market]")) {
    panel.hidden = Number(panel.dataset.market) !== target.selectedIndex;
  }
});
