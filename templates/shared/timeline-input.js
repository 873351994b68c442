// The pointer, the wheel and the keyboard on a timeline.

function followPointer(timeline) {
  const { canvas } = timeline, { node } = canvas;
  const fingers = new Map();
  let drag = null, pinch = null;

  // The time between two fingers stays between them.
  const spread = () => {
    const [a, b] = fingers.values();
    return { apart: Math.max(Math.abs(a - b), 20), middle: (a + b) / 2 };
  };
  const followPinch = () => {
    const { apart, middle } = spread(), length = Math.max((pinch.length * pinch.apart) / apart, timeline.narrowest);
    timeline.show(pinch.time - ((middle - canvas.left) / canvas.width) * length, length);
  };

  node.onpointerdown = (event) => {
    if (event.button !== 0) return;
    if (event.pointerType === "touch") fingers.set(event.pointerId, event.offsetX);
    if (fingers.size > 1) {
      drag = timeline.selection = null;
      pinch = { ...spread(), time: canvas.timeAt(spread().middle), length: timeline.to - timeline.from };
      return timeline.point(undefined);
    }
    // With everything in view there is nowhere to pan to.
    const selects = event.shiftKey || !timeline.isZoomed;
    drag = { x: event.offsetX, from: timeline.from, selects, onOverview: timeline.isZoomed && event.offsetY < 2 * OVERVIEW };
    node.setPointerCapture(event.pointerId);
    node.onpointermove(event);
  };
  node.onpointermove = (event) => {
    const { offsetX: x } = event, length = timeline.to - timeline.from;
    if (fingers.has(event.pointerId)) fingers.set(event.pointerId, x);
    if (pinch) return fingers.size > 1 && followPinch();
    if (drag?.onOverview) return timeline.show(((x - canvas.left) / canvas.width) * timeline.span - length / 2, length);
    if (drag && Math.abs(x - drag.x) > 3) drag.hasMoved = true;
    if (!drag?.hasMoved) return timeline.point(canvas.pieceAt(x, event.offsetY), event.clientX, event.clientY);
    timeline.point(undefined);
    if (!drag.selects) return timeline.show(drag.from - ((x - drag.x) / canvas.width) * length, length);
    timeline.selection = { start: canvas.timeAt(Math.min(x, drag.x)), end: canvas.timeAt(Math.max(x, drag.x)) };
    timeline.redraw();
  };
  node.onpointerup = node.onpointercancel = ({ type, pointerId }) => {
    fingers.delete(pointerId);
    if (!fingers.size) pinch = null;
    const { selection } = timeline;
    drag = timeline.selection = null;
    if (selection && type === "pointerup") timeline.show(selection.start, selection.end - selection.start);
    timeline.redraw();
  };
  node.onmouseleave = node.onblur = () => timeline.point(undefined);
  node.ondblclick = ({ offsetX, offsetY }) => {
    const piece = canvas.pieceAt(offsetX, offsetY);
    if (piece) timeline.fit(piece, 0.1);
    else timeline.reset();
  };

  // A plain turn of the wheel still scrolls the page. A pinch on a touchpad arrives as a turn with Ctrl.
  const onWheel = (event) => {
    const { deltaX, deltaY } = event;
    if (event.ctrlKey || event.metaKey) timeline.zoom(Math.exp(clamp(deltaY, -40, 40) / 100), canvas.timeAt(event.offsetX));
    else if (timeline.isZoomed && Math.abs(deltaX) > Math.abs(deltaY)) timeline.pan(deltaX / canvas.width);
    else return;
    event.preventDefault();
  };
  node.addEventListener("wheel", onWheel, { passive: false });
}

function followKeyboard(timeline) {
  const { canvas, rows } = timeline;

  function read(piece) {
    if (!piece) return;
    if (piece.end <= timeline.from || piece.start >= timeline.to) {
      const length = timeline.to - timeline.from;
      timeline.show(piece.start - length / 2, length);
    }
    const corner = canvas.node.getBoundingClientRect();
    timeline.point(piece, corner.left + canvas.xOf(piece.start), corner.top + piece.row.top + piece.row.height / 2);
    timeline.part(".spoken").textContent = timeline.describe(piece).join(", ");
  }

  function changeRow(move) {
    const { cursor } = timeline, row = rows[cursor ? rows.indexOf(cursor.row) + move : 0];
    read(row && (row.pieces[firstAfter(row.pieces, Math.max(cursor?.start ?? 0, timeline.from))] ?? row.pieces.at(-1)));
  }

  function changePiece(move) {
    const { cursor } = timeline;
    if (cursor) read(cursor.row.pieces[firstAfter(cursor.row.pieces, cursor.start) + move]);
    else changeRow(0);
  }

  const { in: zoomIn, out, reset, next, previous, clear } = timeline.actions;
  const keys = {
    "+": zoomIn, "=": zoomIn, "-": out, 0: reset, n: next, p: previous,
    Escape: () => (timeline.cursor ? timeline.point(undefined) : clear()),
    ArrowLeft: () => timeline.pan(-0.25),
    ArrowRight: () => timeline.pan(0.25),
    ArrowUp: () => changeRow(-1),
    ArrowDown: () => changeRow(1),
    ",": () => changePiece(-1),
    ".": () => changePiece(1),
    Enter: () => timeline.cursor && timeline.fit(timeline.cursor, 0.1),
  };
  canvas.node.onkeydown = (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  };
}
