// Tables: those that follow the dates in view, those that are too long, and those that are too wide.

// The figures of dated.py's formulas, each from totals over the dates in view.
function formulas({ year, compound }) {
  const spread = (sum, squares, bars) => Math.sqrt(Math.max(squares - sum ** 2 / bars, 0) / (bars - 1));
  const totalReturn = (growth) => (compound ? Math.expm1(growth) : growth);
  return {
    total: (sum) => sum,
    ratio: (above, below) => above / below,
    yearly: (sum, bars) => year * sum / bars,
    volatility: (sum, squares, bars) => spread(sum, squares, bars) * Math.sqrt(year),
    sharpe: (sum, squares, bars) => Math.sqrt(year) * sum / bars / spread(sum, squares, bars),
    sortino: (sum, downside, bars) => Math.sqrt(year) * sum / bars / Math.sqrt(downside / bars),
    totalReturn,
    annualReturn: (growth, bars) => totalReturn(growth * year / bars),
    // A series' covariance with another, over that one's variance: a share of risk, or a beta.
    slope: (products, sum, whole, squares, bars) => (products - sum * whole / bars) / (squares - whole ** 2 / bars),
  };
}

// The deepest fall lies inside one period, or runs from an earlier peak to a period's low.
function drawdown({ sums: { growth, high, low, fall }, compound }, series, first, stop) {
  let level = 0, peak = 0, worst = 0;
  for (let period = first; period < stop; period++) {
    worst = Math.max(worst, fall[series][period], peak - level - low[series][period]);
    peak = Math.max(peak, level + high[series][period]);
    level += growth[series][period];
  }
  return compound ? -Math.expm1(-worst) : worst;
}

// In one of Python's formats, such as +.2%.
function written(value, form) {
  if (!Number.isFinite(value)) return "-";
  const digits = Number(form.at(-2)), style = form.endsWith("%") ? "percent" : "decimal";
  const signDisplay = form.startsWith("+") ? "exceptZero" : "negative";
  return value.toLocaleString("en-US", { style, signDisplay, minimumFractionDigits: digits, maximumFractionDigits: digits });
}

// The cells that have a formula. Its heading is above the cell or beside it, and the series run the other way.
function datedCells(table, data) {
  const headings = [...table.tHead?.rows[0].cells ?? []].map((cell) => cell.textContent);
  const isByRow = headings.some((heading) => Object.hasOwn(data.formulas, heading));
  return [...table.tBodies[0].rows].flatMap((row, down) => [...row.cells].flatMap((cell, across) => {
    const formula = data.formulas[isByRow ? headings[across] : row.cells[0].textContent];
    const whole = cell.textContent;
    return across && formula && whole ? [{ cell, whole, formula, series: isByRow ? down : across - 1 }] : [];
  }));
}

function drawDated(element, data) {
  const table = element.querySelector("table"), caption = element.querySelector(".dates");
  const cells = datedCells(table, data), rows = [...table.tBodies[0].rows], functions = formulas(data);
  element.refresh = () => {
    const first = view ? data.lasts.findLastIndex((date) => date < view[0]) + 1 : 0;
    const stop = view ? data.firsts.findLastIndex((date) => date <= view[1]) + 1 : data.firsts.length;
    const ranks = new Map();
    for (const { cell, whole, formula, series } of cells) {
      const [form, name, ...given] = formula.split(" ");
      const total = (key) => (data.sums[key][series] ?? data.sums[key][0]).subarray(first, stop).reduce((a, b) => a + b, 0);
      const value = name === "drawdown" ? drawdown(data, series, first, stop) : functions[name](...given.map(total));
      cell.textContent = view ? written(first < stop ? value : NaN, form) : whole;
      if (cell.cellIndex === 1) ranks.set(cell.parentElement, value);
    }
    if (data.isRanked) table.tBodies[0].append(...rows.toSorted((a, b) => ranks.get(b) - ranks.get(a)));
    caption.textContent = first < stop ? `${data.firsts[first]} to ${data.lasts[stop - 1]}` : "No bars in these dates";
    fitTable(table.parentElement);
  };
}

// A table that is too wide becomes a card for each row, so that no figure is cut or parted from its name.
function fitTable(box) {
  box.classList.remove("cards");
  const headings = box.querySelector("thead tr")?.cells;
  if (!headings || box.scrollWidth <= box.clientWidth + 1) return;
  for (const cell of box.querySelectorAll("tbody td")) cell.dataset.heading = headings[cell.cellIndex].textContent;
  box.classList.add("cards");
}

const tableWidths = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    if (target.fittedTo !== contentRect.width) requestAnimationFrame(() => fitTable(target));
    target.fittedTo = contentRect.width;
  }
});
document.querySelectorAll(".scroll").forEach((box) => tableWidths.observe(box));

document.addEventListener("click", ({ target }) => {
  if (!target.matches("button.more")) return;
  const box = target.previousElementSibling;
  for (const row of box.querySelectorAll("tr[hidden]")) row.hidden = false;
  target.remove();
  fitTable(box);
});
