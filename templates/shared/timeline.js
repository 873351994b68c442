// A timeline's state: its pieces, the part in view, and the evidence that is highlighted.

// The inverse of `Packed` in src/base/chart.
function unpack(numbers, labels) {
  const row = { pieces: [] };
  for (let at = 0, end = 0; at < numbers.length; ) {
    const start = end + numbers[at++], length = numbers[at++], label = numbers[at++];
    const [count, busy] = label < 0 ? [numbers[at++], numbers[at++]] : [1, length];
    end = start + length;
    row.pieces.push({ row, start, end, count, busy, label: labels[label < 0 ? ~label : label] });
  }
  return row;
}

class Timeline {
  constructor(figure) {
    const { unit, origin, chart, captions, highlights } = JSON.parse(figure.querySelector("script").textContent);
    Object.assign(this, { figure, unit, origin, highlights, styles: chart.styles, span: Math.max(chart.span, 1), found: [] });
    this.narrowest = unit === "ticks" ? 10 : 200;
    this.labels = chart.labels.map(([style, texts]) => {
      const [name, ...notes] = texts.map((word) => chart.words[word]);
      return { style, name: name || captions[style], notes };
    });
    this.lanes = chart.lanes.map(({ name, rows }) => ({ name: say(name.en, name.zh), rows: rows.map((row) => unpack(row, this.labels)) }));
    this.rows = this.lanes.flatMap((lane) => lane.rows);
    this.canvas = new Canvas(this, this.part("canvas"));
    this.actions = {
      in: () => this.zoom(0.5),
      out: () => this.zoom(2),
      reset: () => this.reset(),
      previous: () => this.visit(Math.max(this.visited, 0) - 1),
      next: () => this.visit(this.visited + 1),
      clear: () => this.highlight(undefined),
    };
    all("[data-action]", figure).forEach((button) => (button.onclick = this.actions[button.dataset.action]));
    followPointer(this);
    followKeyboard(this);
    this.reset();
    const restyle = () => {
      this.canvas.measure();
      this.draw();
    };
    new ResizeObserver(restyle).observe(this.canvas.node);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", restyle);
    this.canvas.measure();
  }

  part(selector) {
    return this.figure.querySelector(selector);
  }

  get isZoomed() {
    return this.to - this.from < this.span - 0.5;
  }

  draw() {
    // A canvas behind a tab has no pixels until it is shown and measured.
    const { clientWidth, width } = this.canvas.node;
    if (clientWidth && width) this.canvas.draw();
  }

  redraw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  show(start, length) {
    // The piece that it describes moves away.
    hideTooltip();
    length = clamp(length, this.narrowest, this.span);
    this.from = clamp(start, 0, this.span - length);
    this.to = this.from + length;
    const [shown, whole] = [length, this.span].map((time) => timeText(this.unit, time));
    this.part(".range").textContent = this.isZoomed ? say(`${shown} of ${whole}`, `${shown}，共 ${whole}`) : "";
    this.canvas.node.classList.toggle("zoomed", this.isZoomed);
    this.redraw();
  }

  reset() {
    this.show(0, this.span);
  }

  zoom(factor, around = this.cursor ? clamp(this.cursor.start, this.from, this.to) : (this.from + this.to) / 2) {
    const length = this.to - this.from, wanted = Math.max(length * factor, this.narrowest);
    this.show(around - ((around - this.from) * wanted) / length, wanted);
  }

  pan(share) {
    this.show(this.from + share * (this.to - this.from), this.to - this.from);
  }

  // Shows a piece with a margin on each side, in parts of its own length.
  fit({ start, end }, margin) {
    this.show(start - margin * (end - start), (1 + 2 * margin) * (end - start));
  }

  // The time on the capture's own clock, by which another viewer finds the same event.
  clockText(time) {
    if (this.unit === "ticks") return `tick ${this.origin + time}`;
    const nanos = `${BigInt(this.origin.replace(".", "")) + BigInt(time)}`.padStart(4, "0");
    return `${nanos.slice(0, -3)}.${nanos.slice(-3)} µs`;
  }

  describe({ label, count, busy, start }) {
    const time = timeText(this.unit, busy), at = this.clockText(start);
    const figures = count > 1
      ? say(`The longest of ${count} merged here, which take ${time}`, `此处合并了 ${count} 项，共 ${time}；以上为最长的一项`)
      : say(`${time}, from ${at}`, `${time}，始于 ${at}`);
    return [...new Set([label.name, ...label.notes, figures])].filter(Boolean);
  }

  // Frames a piece and describes it at a point of the window, or with none, stops doing so.
  point(piece, x, y) {
    if (piece !== this.cursor) this.redraw();
    this.cursor = piece;
    if (piece) showTooltip(this.describe(piece), x, y);
    else hideTooltip();
  }

  // Lights up the evidence that a link stands for, or with none, everything.
  highlight(link) {
    const { labels, pin } = this.highlights[link?.dataset.highlight] ?? {};
    this.lit = labels && new Set(labels.map((index) => this.labels[index]));
    this.pin = pin && { start: pin[0], end: pin[0] + pin[1] };
    const pieces = this.lit ? this.rows.flatMap((row) => row.pieces.filter((piece) => this.lit.has(piece.label))) : [];
    this.found = places([this.pin ?? [], pieces].flat(), this.pin);
    this.visited = -1;
    if (!labels && this.part(".banner").contains(document.activeElement)) this.canvas.node.focus();
    this.part(".banner").hidden = !labels;
    this.redraw();
    if (!labels) return;
    Object.assign(this.part(".origin"), { textContent: link.dataset.title, href: `#${link.dataset.origin}` });
    const count = this.found.length;
    this.part(".tally").textContent = say(count === 1 ? "1 place" : `${count} places`, `共 ${count} 处`);
    this.reset();
  }

  // Zooms to one of the highlighted places.
  visit(position) {
    const count = this.found.length;
    if (!count) return;
    this.visited = (position + count) % count;
    this.part(".tally").textContent = say(`${this.visited + 1} of ${count}, longest first`, `第 ${this.visited + 1} 处，共 ${count} 处（从长到短）`);
    this.fit(this.found[this.visited], 1);
  }
}

// Pieces that overlap, on whatever rows, are one place. The pinned one is first, then the longest.
function places(pieces, pin) {
  const joined = [];
  for (const { start, end } of pieces.sort((a, b) => a.start - b.start)) {
    const last = joined.at(-1);
    if (last && start < last.end) last.end = Math.max(last.end, end);
    else joined.push({ start, end });
  }
  const weight = ({ start, end }) => (pin && start <= pin.start && pin.start < end ? Number.MAX_VALUE : end - start);
  return joined.sort((a, b) => weight(b) - weight(a));
}

const timelines = all(".timeline").map((figure) => new Timeline(figure));

// A finding's link lights up every timeline, and shows one of its profile that has the evidence:
// that of the step that it speaks of, or for a row of evidence, of the longest occurrence.
for (const link of all("a[data-highlight]")) {
  link.onclick = () => {
    const { highlight, profile, step } = link.dataset, isRow = highlight.includes(".");
    timelines.forEach((timeline) => timeline.highlight(link));
    const having = timelines.filter(({ lit, figure }) => lit && figure.closest("[data-of]").dataset.of === profile);
    const isOfStep = ({ figure }) => step && figure.parentElement.dataset.at === step;
    const chosen = having.find((timeline) => isRow && timeline.pin) ?? having.find(isOfStep) ?? having[0];
    reveal(chosen.figure);
    if (isRow) chosen.visit(0);
    // Following the link moves the focus, so it is taken afterwards.
    setTimeout(() => chosen.canvas.node.focus({ preventScroll: true }));
  };
}
