"use strict";

const TYPES = { f4: Float32Array, i4: Int32Array, u1: Uint8Array, u2: Uint16Array };
const DAY = 86400000, MOST_MARKS = 200, NARROW = 420;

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
  for (const element of document.querySelectorAll(".drawn")) if (element.checkVisibility()) element.refresh();
  const [first, last] = view ?? ["", LAST];
  for (const button of document.querySelectorAll(".zoom button")) {
    button.setAttribute("aria-pressed", button.value === first && last >= LAST);
  }
  document.querySelectorAll(".zoom input").forEach((input, end) => {
    if (input !== document.activeElement) input.value = [first || FIRST, last < LAST ? last : LAST][end].slice(0, 10);
  });
}

// Running totals and equity curves start again from the last close before the dates in view.
function restart(traces) {
  traces.forEach((trace, number) => {
    const { meta, x } = trace;
    if (!["total", "growth", "capital", "drawdown"].includes(meta)) return;
    const whole = (trace._whole ??= { x, y: trace.y });
    const before = view ? whole.x.findLastIndex((date) => date < view[0]) : -1, start = whole.y[before];
    if (before < 0) Object.assign(trace, whole);
    else if (meta === "total") trace.y = whole.y.map((y) => y - start);
    else if (meta === "growth") trace.y = whole.y.map((y) => y / start);
    else if (meta === "capital") trace.y = whole.y.map((y) => y - start + 1);
    else Object.assign(trace, drawdownOf(traces[number - 1]));
  });
}

function drawdownOf({ x, y, meta }) {
  let peak = 1;
  const depthAt = (equity, row) => {
    if (x[row] < view[0]) return 0;
    peak = Math.max(peak, equity);
    return meta === "growth" ? equity / peak - 1 : equity - peak;
  };
  return { x, y: y.map(depthAt) };
}

// A holding comes as its changes. Given a point on every date of the price, it can be read on any of them.
function onEveryDate(trace, dates) {
  const x = [...new Set([...trace.x, ...dates.filter((date) => date > trace.x[0])])].sort();
  let change = 0;
  const valueOn = (date) => {
    while (trace.x[change + 1] <= date) change++;
    return trace.y[change];
  };
  Object.assign(trace, { y: Float32Array.from(x, valueOn), x });
}

// The rows of a trace that are in view. A line also takes the point before, which it comes in from.
function inView({ x, mode }) {
  if (!view) return [0, x.length];
  const first = x.findLastIndex((date) => date < view[0]), last = x.findLastIndex((date) => date <= view[1]);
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

// A trade is told with the close of its own date. Its mark would answer for the dates around it too.
function tellTrades([close, ...others]) {
  const told = new Map();
  for (const marks of others.filter(({ meta }) => meta === "trades")) {
    marks.x.forEach((date, row) => {
      const [price, made] = marks.customdata[row];
      const words = `<br>${marks.name} at ${Number(price.toPrecision(6))}<br>The trade made ${written(made, "+.0f")}`;
      told.set(date, (told.get(date) ?? "") + words);
    });
    Object.assign(marks, { hoverinfo: "skip", hovertemplate: null });
  }
  if (told.size) Object.assign(close, { text: close.x.map((date) => told.get(date) ?? ""), hovertemplate: "%{y}%{text}" });
}

// What is written across a panel that has nothing to show, so that it does not look broken.
function emptyNote(name) {
  const place = { x: 0.5, xref: "paper", y: 0.5, yref: `${name.replace("axis", "")} domain` };
  return { text: view ? "None in these dates" : "None", showarrow: false, font: { color: "#5b6875" }, bgcolor: "white", ...place };
}

// The changes that put a chart on the dates in view, with each value axis fitted to what shows there.
function follow({ data, layout }, fitted, annotations) {
  const dates = view ?? (FIRST < LAST && [FIRST, LAST]);
  const changes = dates ? { "xaxis.range": [...dates] } : { "xaxis.autorange": true };
  changes.annotations = [...annotations];
  for (const name of fitted) {
    const own = data.filter((trace) => (trace.yaxis ?? "y") === name.replace("axis", ""));
    const range = view && rangeOf(own.filter((trace) => trace.visible !== "legendonly"), layout[name]);
    Object.assign(changes, range ? { [`${name}.range`]: range } : { [`${name}.autorange`]: true });
    // Steps of 1, 2 and 5 suit a log scale until less than a few of them is in view.
    if (layout[name].type === "log") changes[`${name}.tickmode`] = range && range[1] - range[0] < 0.7 ? "auto" : "linear";
    const isEmpty = !own.some((trace) => trace.y.slice(...inView(trace)).some(Boolean));
    changes[`${name}.showticklabels`] = !isEmpty;
    if (isEmpty) changes.annotations.push(emptyNote(name));
  }
  // Years of trades at once would hide the price.
  const trades = data.filter(({ meta }) => meta === "trades");
  const count = trades.map(inView).reduce((sum, [first, last]) => sum + last - first, 0);
  for (const trace of trades) trace.visible = count <= MOST_MARKS;
  return changes;
}

async function drawChart(element, figure) {
  const { data, layout } = figure, isTimed = layout.xaxis.type === "date" && layout.meta !== "own dates";
  const axes = isTimed ? Object.keys(layout).filter((name) => name.startsWith("yaxis")) : [];
  const fitted = axes.filter((name) => !layout[name].fixedrange && layout[name].type !== "category");
  const annotations = [...layout.annotations ?? []];
  for (const name of axes) layout[name].fixedrange = true;
  for (const trace of data) if (trace.meta === "steps" && trace.mode === "lines") onEveryDate(trace, data[0].x);
  tellTrades(data);
  if (layout.xaxis.type === "date") layout.xaxis.hoverformat = data[0].x[0]?.length > 10 ? "%Y-%m-%d %H:%M" : "%Y-%m-%d";
  if (element.offsetWidth < NARROW) {
    for (const trace of data) trace.showscale = false;
    // Small enough for two columns, or a long legend takes half of the chart.
    layout.legend.font = { size: 9 };
  }
  // Kept from plotly, a swipe scrolls the page, and a tap reads the chart as a mouse would.
  element.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  element.addEventListener("touchend", (event) => {
    // After a swipe it cannot be cancelled. After a tap, the click that would follow clears the reading.
    if (!event.cancelable || !event.target.matches(".nsewdrag")) return;
    event.preventDefault();
    const [{ clientX, clientY }] = event.changedTouches;
    event.target.dispatchEvent(new MouseEvent("mousemove", { clientX, clientY, bubbles: true }));
  });
  // It starts on the dates in view, since a second drawing would take as long as the first.
  let shown = view;
  if (isTimed) {
    restart(data);
    for (const [path, value] of Object.entries(follow(figure, fitted, annotations))) {
      const [name, key] = path.split(".");
      if (key) layout[name][key] = value;
      else layout[name] = value;
    }
  }
  const options = { displayModeBar: false, doubleClick: "autosize", showTips: false, showAxisDragHandles: false };
  await Plotly.newPlot(element, data, { ...layout, width: element.offsetWidth }, options);
  element.refresh = () => {
    const width = element.offsetWidth, changes = width === element.layout.width ? {} : { width };
    if (isTimed && shown !== view) {
      restart(element.data);
      Object.assign(changes, follow(element, fitted, annotations));
    }
    shown = view;
    const each = (key) => element.data.map((trace) => trace[key] ?? true);
    if (Object.keys(changes).length) Plotly.update(element, { visible: each("visible"), y: each("y") }, changes);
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
  const data = await unpack(packed);
  if (element.matches(".timeline")) drawTimeline(element, data);
  else if (element.matches(".dated")) drawDated(element, data);
  else await drawChart(element, data);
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
  if (!target.closest(".zoom details")) document.querySelector(".zoom details")?.removeAttribute("open");
  if (target.closest(".zoom button")) {
    const { value } = target.closest("button"), last = timeOf(LAST);
    setView(value ? [value, dateText(last + (last - timeOf(value)) / 100)] : null);
  } else if (target.matches("th a[href='#market']")) {
    showMarket([...document.querySelector("select.market").options].findIndex(({ textContent }) => textContent === target.textContent));
  } else if (target.matches(".tabs button")) {
    const tabs = target.parentElement, panels = tabs.nextElementSibling.children;
    [...tabs.children].forEach((tab, number) => {
      tab.setAttribute("aria-pressed", tab === target);
      panels[number].hidden = tab !== target;
    });
  }
});

function showMarket(number) {
  for (const menu of document.querySelectorAll("select.market")) menu.selectedIndex = number;
  for (const panel of document.querySelectorAll("[data-market]")) panel.hidden = Number(panel.dataset.market) !== number;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("select.market")) {
    // Panels further up may change in height, and the menu should stay under the finger.
    const { top } = target.getBoundingClientRect();
    showMarket(target.selectedIndex);
    scrollBy(0, target.getBoundingClientRect().top - top);
  } else if (target.matches(".zoom input")) {
    const [from, to] = document.querySelectorAll(".zoom input");
    if (from.value && from.value <= to.value) setView([from.value, `${to.value} 23:59:59`]);
  }
});
