// The timeline: a strip for each block and each family, which opens into a strip for each member.
// Names and reasons only ever enter the page as text nodes.
const HEADINGS = { collaboration: "Blocks and votes", component: "Components", knowledge: "Inputs picked for each block" };
const FEW_COMPONENTS = 24, MOST_FOUND = 400, STRIP_HEIGHT = 20;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function swatch([status, colour], text = status) {
  const square = make("i", "");
  square.style.background = colour;
  return make("span", "", square, text);
}

class Timeline {
  constructor(data) {
    this.data = data;
    let row = 0, cell = 0;
    this.groups = data.groups.map(([level, name, members]) => (
      { level, name, members: members.map((member) => ({ name: member, level, group: name, row: row++ })) }
    ));
    this.told = new Map(Array.from(data.gaps, (gap, number) => [cell += gap, data.reasons[data.reasonOf[number]]]));
    // The columns in view run from `first` to `last`, and `column` is the one pointed at.
    this.first = 0;
    this.column = this.last = data.starts.length - 1;
    this.strips = make("div", "");
    this.ticks = make("div", "ticks");
    this.cursor = make("div", "cursor");
    this.tip = Object.assign(make("div", "tip"), { role: "status" });
    this.hide();
  }

  get width() { return this.last - this.first + 1; }

  refresh() {
    const { starts } = this.data, columnOf = (date) => Math.max(starts.findLastIndex((start) => start <= date), 0);
    [this.first, this.last] = view ? view.map(columnOf) : [0, starts.length - 1];
    this.strips.querySelectorAll("canvas").forEach((canvas) => this.paint(canvas));
    const columns = Array.from({ length: this.width }, (_, n) => this.first + n);
    const turns = (length) => columns.filter((c) => starts[c].slice(0, length) !== starts[c - 1]?.slice(0, length));
    // Years where there are several, or else months, days or times.
    const length = [4, 7, 10].find((n) => turns(n).length > 3) ?? 16;
    const marked = turns(length).filter((column) => column - this.first < 0.94 * this.width);
    const step = Math.ceil(marked.length / Math.max(this.ticks.offsetWidth / (50 + 8 * length), 1));
    this.ticks.replaceChildren(...marked.filter((_, number) => number % step === 0).map((column) => {
      const tick = make("span", "", starts[column].slice(0, length));
      tick.style.left = `${100 * (column - this.first) / this.width}%`;
      return tick;
    }));
  }

  zoom(first, last) {
    const { starts } = this.data, end = last + 1 in starts ? dateText(timeOf(starts[last + 1]) - 1000) : LAST;
    setView(first <= 0 && end === LAST ? null : [starts[Math.max(first, 0)], end]);
  }

  counts(members, column) {
    const counts = this.data.legend.map(() => 0);
    for (const { row } of members) counts[this.data.statuses[row][column]]++;
    return counts;
  }

  paint(canvas) {
    const { members } = canvas, pen = Object.assign(canvas, { width: this.width }).getContext("2d");
    for (let x = 0; x < this.width; x++) {
      const counts = this.counts(members, this.first + x);
      let top = canvas.height;
      for (let status = 1; status < counts.length; status++) {
        const height = Math.ceil(counts[status] / (members.length - counts[0] || 1) * canvas.height);
        pen.fillStyle = this.data.legend[status][1];
        pen.fillRect(x, top -= height, 1, height);
      }
    }
  }

  // A focusable row. A family's is the summary of its details.
  row(tag, name, members) {
    const canvas = Object.assign(make("canvas", ""), { members, height: tag === "summary" ? STRIP_HEIGHT : 1 });
    const title = Object.assign(make("span", "name", make("span", "", make("bdi", "", name))), { title: name });
    if (tag === "summary" && !this.data.isPortfolio) title.append(make("small", "", ` ${members.length}`));
    const row = Object.assign(make(tag, "row", title, canvas), { tabIndex: -1 });
    const show = (column) => this.show(canvas, name, column, tag === "summary");
    const columnAt = ({ offsetX }) => this.first + Math.floor(offsetX / canvas.clientWidth * this.width);
    let start;
    canvas.onpointermove = (event) => show(columnAt(event));
    canvas.onpointerdown = (event) => { show(columnAt(event)); start = this.column; canvas.setPointerCapture(event.pointerId); };
    canvas.onpointerup = () => start !== this.column && this.zoom(Math.min(start, this.column), Math.max(start, this.column));
    canvas.onclick = (event) => event.preventDefault();
    canvas.ondblclick = () => setView(null);
    canvas.onpointerleave = (event) => event.pointerType === "touch" || this.hide();
    row.onfocus = () => show(this.column);
    row.onblur = () => this.hide();
    row.onkeydown = (event) => {
      const rows = [...this.strips.querySelectorAll(".row:not(details:not([open]) > div)")];
      const around = (reach) => this.zoom(this.column - reach, this.column + reach);
      const action = {
        ArrowLeft: () => this.column--,
        ArrowRight: () => this.column++,
        Home: () => { this.column = this.first; },
        End: () => { this.column = this.last; },
        ArrowUp: () => rows[rows.indexOf(row) - 1]?.focus(),
        ArrowDown: () => rows[rows.indexOf(row) + 1]?.focus(),
        "+": () => around(Math.floor(this.width / 4)),
        "-": () => around(this.width),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
      document.activeElement.onfocus();
    };
    this.paint(canvas);
    return row;
  }

  describe({ row, level }, column) {
    const { statuses, legend, shares, starts } = this.data, status = statuses[row][column];
    const share = level === "knowledge" ? "" : `, ${(shares[row][column] / 10).toFixed(1)}% of the vote`;
    const lines = [swatch(legend[status], legend[status][0] + share)];
    // Where a reason was left out to save room, the last one for the same status stands in. A vote has few.
    for (let earlier = column; statuses[row][earlier] === status; earlier--) {
      const reason = this.told.get(row * starts.length + earlier);
      if (reason !== undefined) return [...lines, earlier < column ? `On ${starts[earlier]}: ${reason}` : reason];
      if (level === "collaboration") break;
    }
    return lines;
  }

  show(canvas, name, column, isFamily) {
    const { tip, cursor, data: { legend, starts, isPortfolio } } = this, [member] = canvas.members;
    column = this.column = Math.max(this.first, Math.min(column, this.last));
    const lines = !isFamily ? this.describe(member, column) : this.counts(canvas.members, column).flatMap(
      (count, status) => (count ? [swatch(legend[status], `${count} ${legend[status][0]}`)] : []),
    );
    const heading = make("b", "", isPortfolio && !isFamily ? `${member.group} in ${name}` : name);
    tip.replaceChildren(heading, make("div", "note", `Window from ${starts[column]}`), ...lines.map((line) => make("div", "key", line)));
    tip.hidden = cursor.hidden = false;
    const box = canvas.getBoundingClientRect(), frame = tip.offsetParent.getBoundingClientRect();
    const width = box.width / this.width, left = box.left - frame.left + (column - this.first) * width, top = box.top - frame.top;
    cursor.style.cssText = `left: ${left}px; top: ${top}px; width: ${width}px; height: ${box.height}px`;
    const isRoomBelow = box.bottom + 8 + tip.offsetHeight < innerHeight;
    tip.style.left = `${Math.max(0, Math.min(left, frame.width - tip.offsetWidth))}px`;
    tip.style.top = `${isRoomBelow ? top + box.height + 8 : top - 8 - tip.offsetHeight}px`;
  }

  hide() { this.tip.hidden = this.cursor.hidden = true; }

  family(name, members, open) {
    const details = make("details", "", this.row("summary", name, members));
    details.ontoggle = () => {
      if (details.children.length === 1) details.append(...members.map((one) => this.row("div", one.name, [one])));
    };
    return Object.assign(details, { open });
  }

  find(search) {
    const wanted = search.toLowerCase().split(/\s+/), rows = [], { isPortfolio } = this.data;
    const components = this.groups.filter(({ level }) => level === "component").flatMap(({ members }) => members);
    let heading, found = 0;
    for (const { level, name, members: all } of this.groups) {
      const members = all.filter((one) => wanted.every((word) => `${name} ${one.name}`.toLowerCase().includes(word)));
      if (!members.length) continue;
      if (heading !== level) rows.push(make("h4", "", HEADINGS[heading = level]));
      const isFew = level === "component" && (components.length <= FEW_COMPONENTS || members.length === 1);
      if (!isPortfolio && (level === "collaboration" || isFew)) rows.push(...members.map((one) => this.row("div", one.name, [one])));
      else rows.push(this.family(name, members, search !== "" && (found += members.length) <= MOST_FOUND));
    }
    this.strips.replaceChildren(...(rows.length ? rows : [make("p", "note", "No name has that in it.")]));
    this.strips.querySelector(".row")?.setAttribute("tabindex", 0);
  }
}

function drawTimeline(element, data) {
  const timeline = new Timeline(data), search = make("input", "");
  Object.assign(search, { type: "search", placeholder: "Find by name", ariaLabel: "Find by name" });
  search.oninput = () => timeline.find(search.value.trim());
  search.oninput();
  const present = data.legend.filter((_, status) => status && data.statuses.some((row) => row.includes(status)));
  const key = make("p", "key", ...present.map((status) => swatch(status)));
  const strips = make("div", "strips", make("div", "axis", make("span", ""), timeline.ticks), timeline.strips);
  element.append(make("div", "controls", key, search), strips, timeline.cursor, timeline.tip);
  element.refresh = () => timeline.refresh();
}
