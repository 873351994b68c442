// Draws a timeline. Pieces narrower than a pixel share their column by the time that they fill, so
// a frame costs one pass over what is in view, and the picture stays true at any zoom.

const OVERVIEW = 8, RULER = 36, ROW = 19, FIRST_ROW = 28, LANE_GAP = 9, DIMMED = 0.22;

// The position of the first piece that ends after `time`.
function firstAfter(pieces, time) {
  let low = 0, high = pieces.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (pieces[middle].end > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

// How opaque a stretch is drawn, by the share of it that is filled. A lone event must still show.
const opacityOf = (filled) => 0.22 + 0.78 * Math.sqrt(Math.min(1, filled));

// A length of time. On a ruler it has the decimals of `resolution` and the unit that suits `largest`.
function timeText(unit, time, resolution, largest = time) {
  if (unit === "ticks") return `${Math.round(time)} ticks`;
  const [name, size] = largest >= 1e10 ? ["s", 1e9] : largest >= 1e6 ? ["ms", 1e6] : ["µs", 1e3];
  const usual = time < 10 * size ? 2 : 1;
  const decimals = resolution ? clamp(-Math.floor(Math.log10(resolution / size) + 1e-9), 0, 9) : usual;
  return time ? `${(time / size).toFixed(decimals)} ${name}` : "0";
}

class Canvas {
  constructor(timeline, node) {
    Object.assign(this, { timeline, node, pen: node.getContext("2d") });
    let top = RULER;
    for (const lane of timeline.lanes) {
      lane.top = top;
      for (const row of lane.rows) {
        Object.assign(row, { top: top + LANE_GAP / 2, height: row === timeline.rows[0] && timeline.unit === "nanos" ? FIRST_ROW : ROW });
        top += row.height + 1;
      }
      top += LANE_GAP;
    }
    this.height = top;
    node.style.height = `${top}px`;
  }

  // Reads the style sheet and the size. It is called again when either may have changed.
  measure() {
    const { node, pen, timeline } = this, style = getComputedStyle(node);
    this.colours = Object.fromEntries(["ink", "muted", "rule", "link"].map((name) => [name, style.getPropertyValue(`--${name}`)]));
    this.kept = undefined;
    this.tones = timeline.styles.map((name) => this.toneOf(name));
    Object.assign(node, { width: node.clientWidth * devicePixelRatio, height: this.height * devicePixelRatio });
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: `12px ${style.fontFamily}`, textBaseline: "middle" });
    this.left = Math.ceil(Math.max(0, ...timeline.lanes.map((lane) => pen.measureText(lane.name).width))) + 12;
    this.width = Math.max(1, node.clientWidth - this.left);
  }

  toneOf(className) {
    const probe = document.body.appendChild(element("i", { className })), style = getComputedStyle(probe);
    const [colour, text, hatch] = ["--tone", "--on-tone", "--hatch"].map((name) => style.getPropertyValue(name).trim());
    probe.remove();
    if (!hatch) return { fill: colour, text };
    const tile = element("canvas", { width: 8, height: 8 }), pen = tile.getContext("2d");
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 8, 8);
    pen.fillStyle = "rgb(255 255 255 / 32%)";
    for (let y = 0; y < 8; y++) {
      for (const wrap of [-8, 0]) pen.fillRect((hatch === "45deg" ? y : 7 - y) + wrap, y, 3, 1);
    }
    return { fill: this.pen.createPattern(tile, "repeat"), text };
  }

  xOf(time) {
    const { from, to } = this.timeline;
    return this.left + clamp((time - from) / (to - from), 0, 1) * this.width;
  }

  timeAt(x) {
    const { from, to } = this.timeline;
    return from + clamp((x - this.left) / this.width, 0, 1) * (to - from);
  }

  // The piece under a point, or one within two pixels of it.
  pieceAt(x, y) {
    const row = this.timeline.rows.find(({ top, height }) => top <= y && y <= top + height);
    if (!row || x < this.left) return undefined;
    const index = firstAfter(row.pieces, this.timeAt(x));
    const distance = (piece) => (piece ? Math.max(0, this.xOf(piece.start) - x, x - this.xOf(piece.end)) : Infinity);
    const [near] = [row.pieces[index], row.pieces[index - 1]].sort((a, b) => distance(a) - distance(b));
    return distance(near) <= 2 ? near : undefined;
  }

  box(fill, x, y, width, height, alpha = 1) {
    Object.assign(this.pen, { fillStyle: fill, globalAlpha: alpha });
    this.pen.fillRect(x, y, width, height);
  }

  write(fill, text, x, y, alpha = 1) {
    Object.assign(this.pen, { fillStyle: fill, globalAlpha: alpha });
    this.pen.fillText(text, x, y);
  }

  // Pointing and selecting change only what lies on top, so the picture under it is kept.
  draw() {
    const { node, pen, timeline, colours, height } = this, view = [timeline.from, timeline.to, timeline.lit];
    pen.clearRect(0, 0, node.clientWidth, height);
    if (view.every((part, index) => part === this.kept?.view[index])) {
      pen.globalAlpha = 1;
      pen.drawImage(this.kept.picture, 0, 0, node.width / devicePixelRatio, node.height / devicePixelRatio);
    } else {
      this.drawPicture();
      this.kept = { view, picture: this.kept?.picture ?? element("canvas") };
      Object.assign(this.kept.picture, { width: node.width, height: node.height }).getContext("2d").drawImage(node, 0, 0);
    }
    const { pin, selection, cursor } = timeline;
    if (pin) this.frame(pin, RULER, height - RULER - 1, colours.link);
    if (cursor) this.frame(cursor, cursor.row.top, cursor.row.height, colours.ink);
    if (selection) this.box(colours.link, this.xOf(selection.start), RULER, this.xOf(selection.end) - this.xOf(selection.start), height, 0.2);
  }

  drawPicture() {
    const { timeline, colours, left, width } = this;
    this.drawOverview();
    this.drawRuler();
    for (const lane of timeline.lanes) {
      this.box(colours.rule, 0, lane.top, left + width, 1);
      this.write(colours.muted, lane.name, 0, lane.rows[0].top + lane.rows[0].height / 2 + 1);
    }
    timeline.rows.forEach((row) => this.drawRow(row));
  }

  // The whole span, with the part in view and whatever is highlighted.
  drawOverview() {
    const { timeline, colours, left, width } = this, scale = width / timeline.span;
    this.box(colours.rule, left, 2, width, OVERVIEW - 4);
    if (timeline.isZoomed) {
      this.box(colours.muted, left + timeline.from * scale, 0, Math.max(3, (timeline.to - timeline.from) * scale), OVERVIEW, 0.6);
    }
    for (const { start, end } of timeline.found) this.box(colours.link, left + start * scale, 2, Math.max(1, (end - start) * scale), OVERVIEW - 4);
  }

  drawRuler() {
    const { timeline: { from, to, unit, origin }, colours } = this, zero = unit === "ticks" ? origin : 0;
    const rough = Math.max(1, ((to - from) * 100) / this.width), power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    const first = Math.ceil((zero + from) / step);
    for (let index = 0; index < this.width / 50 && (first + index) * step <= zero + to; index++) {
      const time = (first + index) * step, x = Math.round(this.xOf(time - zero));
      const label = unit === "ticks" ? `${time}` : timeText(unit, time, step, to);
      this.box(colours.rule, x, RULER - 20, 1, this.height, 0.7);
      if (x + 4 + this.pen.measureText(label).width <= this.left + this.width) this.write(colours.muted, label, x + 4, RULER - 11);
    }
  }

  drawRow({ pieces, top, height }) {
    const { timeline: { from, to, lit }, tones } = this, shares = new Map(), small = [];
    let column = -1;
    const flush = () => {
      let total = 0, y = top;
      shares.forEach((share) => (total += share));
      for (const style of [...shares.keys()].sort((a, b) => a - b)) {
        const part = (height * shares.get(style)) / total;
        this.box(tones[style].fill, column, y, 1, part, opacityOf(total) * (lit ? DIMMED : 1));
        y += part;
      }
      shares.clear();
    };
    for (let index = firstAfter(pieces, from); index < pieces.length && pieces[index].start < to; index++) {
      const piece = pieces[index], { style } = piece.label, isLit = lit?.has(piece.label);
      const x = this.xOf(piece.start), width = this.xOf(piece.end) - x, density = piece.busy / (piece.end - piece.start);
      if (width >= 2) {
        const alpha = lit && !isLit ? DIMMED : 1, isSingle = piece.count === 1;
        this.box(tones[style].fill, x, top, width - (isSingle && width > 4 ? 1 : 0), height, alpha * opacityOf(density));
        if (width > 28 && isSingle) this.drawName(piece.label, x, top + height / 2 + 1, width, alpha);
      } else if (isLit) {
        if (!(x - small.at(-1)?.x < 1)) small.push({ x, style });
      } else {
        for (let at = Math.floor(x); at < x + width; at++) {
          if (at !== column) flush();
          column = at;
          shares.set(style, (shares.get(style) ?? 0) + density * (Math.min(at + 1, x + width) - Math.max(at, x)));
        }
      }
    }
    flush();
    // Evidence must be seen, however short.
    small.forEach(({ x, style }) => this.box(tones[style].fill, x, top, 2, height));
  }

  drawName(label, x, y, width, alpha) {
    const room = width - 10, whole = this.pen.measureText(label.name).width;
    const kept = Math.floor((label.name.length * room) / whole) - 2;
    if (whole > room && kept < 3) return;
    const text = whole <= room ? label.name : `${label.name.slice(0, kept)}…`;
    if (alpha < 1) this.write(this.colours.muted, text, x + 5, y, 0.7);
    else this.write(this.tones[label.style].text, text, x + 5, y);
  }

  frame({ start, end }, top, height, colour) {
    if (end <= this.timeline.from || start >= this.timeline.to) return;
    const x = Math.min(this.xOf(start), this.left + this.width - 3);
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: 1.5, globalAlpha: 1 });
    this.pen.strokeRect(x, top, Math.max(2, this.xOf(end) - x - 1), height);
  }
}
