// The flame graph: its frames, the one that is zoomed to, the search, and the keyboard.

const flames = document.querySelector("#flames");
const [search, matchCase, isRegex, found, resetZoom] = ["#search", "#match-case", "#regex", "#found", "#reset"].map((id) => document.querySelector(id));
const graph = JSON.parse(document.querySelector("#frames").textContent);

// `start` is where a frame begins on the axis of weight, and `next` where its next callee does.
const frames = [];
for (let path = [], at = 0; at < graph.frames.length; at++) {
  const [name, depth, weight, change] = graph.frames[at], caller = path[depth - 1], start = caller?.next ?? 0;
  path[depth] = frames[at] = { name, depth, weight, change, caller, start, next: start, callees: [] };
  if (caller) caller.next += weight;
  caller?.callees.push(frames[at]);
}
const [root] = frames, frameOf = new WeakMap();
const largestChange = frames.reduce((most, { change }) => Math.max(most, Math.abs(change)), 1);
let zoomed = root, cursor = null, matches = null;

const share = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(2)}%`;
const amount = (weight) => (graph.unit === "ns" ? timeText("ns", weight) : `${weight.toLocaleString()} ${graph.unit}`);

function describeFrame({ name, weight, change }) {
  const size = `${amount(weight)}, ${share(weight, root.weight)}`;
  const changed = `${change < 0 ? "−" : "+"}${share(Math.abs(change), root.weight)}`;
  return [graph.names[name], size, ...(graph.is_differential ? [say(`self weight: ${changed}`, `自身权重：${changed}`)] : [])];
}

function colour({ name, change }) {
  if (graph.is_differential) return [change > 0 ? 5 : 215, 95 * Math.sqrt(Math.abs(change) / largestChange)];
  return [10 + ([...graph.names[name]].reduce((hash, it) => (hash * 31 + it.codePointAt(0)) % 9973, 0) % 40), 80];
}

function drawFlames() {
  const pixel = zoomed.weight / flames.clientWidth, drawn = [];
  let deepest = 0;
  const add = (frame, left, width) => {
    const node = element("div", { textContent: width * flames.clientWidth > 24 ? graph.names[frame.name] : "" });
    const [hue, saturation] = colour(frame);
    node.style.cssText = `left:${100 * left}%;width:${100 * width}%;--depth:${frame.depth};--hue:${hue};--saturation:${saturation}%`;
    node.classList.toggle("match", frame !== root && Boolean(matches?.[frame.name]));
    node.classList.toggle("caller", frame.depth < zoomed.depth);
    node.dataset.tip = describeFrame(frame).join("\n");
    frameOf.set(node, frame);
    drawn.push((frame.node = node));
    deepest = Math.max(deepest, frame.depth);
  };
  for (let frame = zoomed.caller; frame; frame = frame.caller) add(frame, 0, 1);
  for (const open = [zoomed]; open.length; ) {
    const frame = open.pop();
    add(frame, (frame.start - zoomed.start) / zoomed.weight, frame.weight / zoomed.weight);
    for (const callee of frame.callees) if (callee.weight >= pixel / 2) open.push(callee);
  }
  flames.replaceChildren(...drawn);
  flames.style.height = `calc(${deepest + 1} * var(--row))`;
  flames.classList.toggle("searched", Boolean(matches));
  resetZoom.disabled = zoomed === root;
  if (matches) tellShare();
}

// A frame within a match is not counted again.
function tellShare() {
  let weight = 0;
  for (const open = [zoomed]; open.length; ) {
    const frame = open.pop();
    if (frame !== root && matches[frame.name]) weight += frame.weight;
    else for (const callee of frame.callees) open.push(callee);
  }
  const part = share(weight, zoomed.weight);
  found.textContent = !frames.some((frame) => frame !== root && matches[frame.name]) ? say("Nothing matches.", "没有匹配项。")
    : zoomed === root ? say(`Matches: ${part} of all`, `匹配项占全部的 ${part}`)
    : say(`Matches: ${part} of the zoomed frame`, `匹配项占当前栈帧的 ${part}`);
}

function runSearch() {
  const fold = (text) => (matchCase.checked ? text : text.toLowerCase());
  found.textContent = "";
  try {
    const pattern = isRegex.checked && new RegExp(search.value, matchCase.checked ? "" : "i");
    matches = search.value ? graph.names.map((name) => (pattern ? pattern.test(name) : fold(name).includes(fold(search.value)))) : null;
  } catch {
    matches = null;
    found.textContent = say("This is no regular expression yet.", "还不是完整的正则表达式。");
  }
  drawFlames();
}

function zoomTo(frame) {
  zoomed = frame;
  hideTooltip();
  drawFlames();
}

function readFrame(frame) {
  if (!frame?.node?.isConnected) return;
  cursor?.node.classList.remove("read");
  cursor = frame;
  frame.node.classList.add("read");
  frame.node.scrollIntoView({ block: "nearest" });
  const { x, y, width } = frame.node.getBoundingClientRect();
  // After the scrolling, which hides it.
  requestAnimationFrame(() => requestAnimationFrame(() => showTooltip(describeFrame(frame), x + Math.min(width / 2, 200), y + 8)));
  document.querySelector(".spoken").textContent = describeFrame(frame).join(", ");
}

function neighbour(move) {
  const row = frames.filter((it) => it.depth === cursor.depth && it.node?.isConnected);
  return row[row.indexOf(cursor) + move];
}

flames.onclick = ({ target }) => frameOf.has(target) && zoomTo((cursor = frameOf.get(target)));
flames.onkeydown = (event) => {
  if (!cursor?.node.isConnected) cursor = zoomed;
  const moves = {
    ArrowUp: () => cursor.caller,
    ArrowDown: () => cursor.callees.filter((it) => it.node?.isConnected).sort((a, b) => b.weight - a.weight)[0],
    ArrowLeft: () => neighbour(-1),
    ArrowRight: () => neighbour(1),
    Enter: () => (zoomTo(cursor), cursor),
    Escape: () => zoomTo(root),
  };
  if (!moves[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  readFrame(moves[event.key]());
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.focus();
});
search.form.oninput = runSearch;
search.form.onsubmit = (event) => event.preventDefault();
resetZoom.onclick = () => zoomTo(root);
addEventListener("resize", drawFlames);
runSearch();
