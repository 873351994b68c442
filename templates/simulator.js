// Draws each pipe timeline. A column of pixels is filled to the share of its ticks that a series
// covers, so the picture stays true at any zoom.
const GUTTER = 84, ROW = 28, AXIS = 22, NARROWEST = 10;
const SERIES = [["work", "--blue"], ["stall", "--orange"], ["barrier", "--purple"]];

function unpack(flat, labels) {
  const pieces = [];
  for (let i = 0, end = 0; i < flat.length; i += 3) {
    const start = end + flat[i];
    end = start + flat[i + 1];
    pieces.push({ start, end, label: labels[flat[i + 2]] });
  }
  return pieces;
}

// The share of each of `width` columns that the pieces cover, between the ticks `from` and `to`.
function coverage(pieces, from, to, width) {
  const columns = new Float32Array(width), scale = width / (to - from);
  for (const piece of pieces) {
    const left = Math.max(0, (piece.start - from) * scale);
    const right = Math.min(width, (piece.end - from) * scale);
    for (let x = Math.floor(left); x < right; x++) columns[x] += Math.min(right, x + 1) - Math.max(left, x);
  }
  return columns;
}

function timeline(figure) {
  const chart = JSON.parse(figure.dataset.chart), span = Math.max(chart.span, 1);
  const rows = chart.rows.map((row) => SERIES.map(([name]) => unpack(row[name], chart.labels)));
  const canvas = figure.querySelector("canvas"), readout = figure.querySelector("output");
  const pen = canvas.getContext("2d"), height = AXIS + ROW * rows.length;
  const colour = (name) => getComputedStyle(figure).getPropertyValue(name);
  const width = () => Math.max(1, canvas.clientWidth - GUTTER);
  const tickAt = (x) => from + Math.min(1, Math.max(0, (x - GUTTER) / width())) * (to - from);
  const xOf = (tick) => GUTTER + ((tick - from) / (to - from)) * width();
  let from = 0, to = span, anchor = null;

  function drawAxis() {
    const rough = Math.max(1, ((to - from) * 110) / width()), power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    for (let tick = Math.ceil((chart.start + from) / step) * step; tick <= chart.start + to; tick += step) {
      const x = Math.round(xOf(tick - chart.start)), fits = x + pen.measureText(tick).width < canvas.clientWidth - 4;
      pen.fillStyle = colour("--rule");
      pen.fillRect(x, 4, 1, height);
      pen.fillStyle = colour("--muted");
      if (fits) pen.fillText(tick, x + 4, AXIS / 2);
    }
  }

  function drawRow(series, index) {
    const bottom = AXIS + ROW * (index + 1) - 3, full = ROW - 6, filled = new Float32Array(width());
    pen.fillStyle = colour("--ink");
    pen.fillText(chart.rows[index].pipe, 0, bottom - full / 2);
    series.forEach((pieces, kind) => {
      pen.fillStyle = colour(SERIES[kind][1]);
      coverage(pieces, from, to, width()).forEach((share, x) => {
        share = Math.min(share, 1 - filled[x]);
        filled[x] += share;
        if (share > 0) pen.fillRect(GUTTER + x, bottom - filled[x] * full, 1, share * full);
      });
      pen.fillStyle = kind === 0 ? "#fff" : "#000";
      for (const piece of pieces) {
        const left = xOf(Math.max(piece.start, from)), room = xOf(Math.min(piece.end, to)) - left;
        if (room > 8 && piece.start > from) pen.clearRect(Math.round(left), bottom - full, 1, full);
        const name = room > 30 ? piece.label.split(" ")[0] : "";
        if (name && pen.measureText(name).width + 8 < room) pen.fillText(name, left + 4, bottom - full / 2);
      }
    });
  }

  function draw() {
    canvas.style.height = height + "px";
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";
    drawAxis();
    rows.forEach(drawRow);
  }

  function show(start, length) {
    length = Math.min(span, Math.max(NARROWEST, length));
    from = Math.min(Math.max(0, start), span - length);
    to = from + length;
    draw();
  }

  canvas.onpointerdown = (event) => {
    anchor = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointerup = (event) => {
    const [a, b] = [tickAt(anchor), tickAt(event.offsetX)];
    if (anchor !== null && Math.abs(event.offsetX - anchor) > 4) show(Math.min(a, b), Math.abs(b - a));
    else draw();
    anchor = null;
  };
  canvas.onpointermove = (event) => {
    const tick = tickAt(event.offsetX), row = rows[Math.floor((event.offsetY - AXIS) / ROW)] || [];
    const piece = row.flat().find((piece) => piece.start <= tick && tick < piece.end);
    const what = piece ? ` · ${piece.label} · ${piece.end - piece.start} ticks` : "";
    readout.textContent = `tick ${chart.start + Math.floor(tick)}${what}`;
    if (anchor === null) return;
    draw();
    pen.fillStyle = "rgb(128 128 128 / 30%)";
    pen.fillRect(anchor, 0, event.offsetX - anchor, height);
  };
  canvas.ondblclick = () => show(0, span);
  canvas.onkeydown = (event) => {
    // Where the view moves to and how long it becomes, in parts of its present length.
    const moves = { "+": [0.25, 0.5], "=": [0.25, 0.5], "-": [-0.5, 2], ArrowLeft: [-0.25, 1], ArrowRight: [0.25, 1] };
    const move = moves[event.key];
    if (!move || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show(from + move[0] * (to - from), move[1] * (to - from));
  };
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  draw();
}

document.querySelectorAll(".timeline").forEach(timeline);
