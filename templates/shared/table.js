// Sorts and filters each `table.sortable`, and folds a long one to its first rows.

const ROWS_AT_FIRST = 10;
const UNITS = { "µs": 1e3, ms: 1e6, s: 1e9 };
const collator = new Intl.Collator(document.documentElement.lang, { numeric: true });

// The value of `12`, `-0.5%` or `86.5 ms`. An empty cell has none.
function figureOf(text) {
  return parseFloat(text.replace(/^[≤<]/, "")) * (UNITS[text.trim().split(" ")[1]] ?? 1);
}

// The rows that have the whole phrase, or if none has, each of its words. A number matches only a
// whole number, so "rank 5" is neither rank 15 nor a time of 5 ms.
function rowsWith(phrase, rows) {
  const pattern = (text) => {
    const literal = text.replace(/[^\w\s]/gu, (it) => `[\\u{${it.codePointAt(0).toString(16)}}]`).replace(/\s+/g, "\\s+");
    return new RegExp(`${/^\d/.test(text) ? "(?<![\\d.])" : ""}${literal}${/(^|\W)\d+$/.test(text) ? "(?!\\.?\\d)" : ""}`, "iu");
  };
  const having = (patterns) => rows.filter((row) => patterns.every((it) => [...row.cells].some((cell) => it.test(cell.textContent))));
  const whole = having([pattern(phrase.trim())]);
  return whole.length || /^rank\s+\d+$/i.test(phrase.trim()) ? whole : having(phrase.trim().split(/\s+/).map(pattern));
}

// A list of shapes wraps between its numbers. A long one is folded to two lines until it is chosen.
function makeShapes(cell) {
  const text = cell.textContent;
  if (cell.childElementCount || text.length < 16 || !/^[\d,;\s"…-]+$/.test(text)) return;
  const shapes = element(text.length > 60 ? "button" : "span", { className: "shapes" });
  shapes.append(...text.split(/(?<=[,;])/).flatMap((part) => [part, element("wbr")]));
  shapes.onclick = () => shapes.matches("button") && (shapes.ariaExpanded = shapes.ariaExpanded !== "true");
  cell.replaceChildren(shapes);
}

// On a phone each row is a block, in which a cell shows its column's title.
function labelCells(table) {
  const titles = all("thead th", table).map((header) => header.textContent);
  if (titles.length < 4) return;
  table.classList.add("blocks");
  for (const row of table.tBodies[0].rows) [...row.cells].forEach((cell, at) => (cell.dataset.column = titles[at]));
}

function makeSortable(table) {
  const body = table.tBodies[0], rows = [...body.rows], frame = table.parentElement;
  if (rows.length < 2) return;
  const atFirst = Number(table.dataset.rows ?? ROWS_AT_FIRST), isLong = rows.length > atFirst + 2;
  const filter = element("input", { type: "search", className: "filter needs-script", placeholder: say("Filter", "筛选") });
  const more = element("button", { className: "more needs-script" });
  const nothing = element("p", { className: "note", hidden: true, textContent: say("No row matches.", "没有匹配的行。") });
  const printed = element("p", { className: "note printed" });
  let unfolded = false;

  function refresh() {
    const matching = new Set(filter.value.trim() ? rowsWith(filter.value, rows) : rows);
    let count = 0;
    for (const row of body.rows) {
      row.hidden = !matching.has(row);
      count += !row.hidden;
      row.classList.toggle("beyond", isLong && !unfolded && count > atFirst);
    }
    nothing.hidden = count > 0;
    more.hidden = !isLong || count <= atFirst;
    const shown = more.hidden || unfolded ? count : atFirst;
    printed.hidden = shown === rows.length;
    printed.textContent = say(`${shown} of ${rows.length} rows`, `共 ${rows.length} 行，此处为其中 ${shown} 行`);
    more.textContent = unfolded ? say("Show fewer", "收起") : say(`Show all ${count} rows`, `显示全部 ${count} 行`);
  }

  // Figures go largest first, and text from A. Rows that tie keep the page's order.
  function sortBy(header) {
    const numeric = header.matches(".figure");
    const descending = header.ariaSort ? header.ariaSort === "ascending" : numeric;
    all("th", table).forEach((other) => (other.ariaSort = null));
    header.ariaSort = descending ? "descending" : "ascending";
    const keyed = rows.map((row) => {
      const text = row.cells[header.cellIndex].textContent.trim();
      return { row, text, figure: figureOf(text) };
    });
    const order = (a, b) => (numeric ? a.figure - b.figure : collator.compare(a.text, b.text));
    keyed.sort((a, b) => !a.text - !b.text || (descending ? order(b, a) : order(a, b)));
    body.append(...keyed.map(({ row }) => row));
    refresh();
  }

  for (const header of all("thead th", table).filter((header) => header.textContent)) {
    header.replaceChildren(element("button", { textContent: header.textContent, onclick: () => sortBy(header) }));
  }
  filter.ariaLabel = filter.placeholder;
  filter.oninput = refresh;
  more.onclick = () => {
    unfolded = !unfolded;
    refresh();
    if (!unfolded) more.scrollIntoView({ block: "nearest" });
  };
  if (rows.length > 5 && table.closest(".data")) frame.before(filter);
  frame.after(nothing, more, printed);
  refresh();
}

all("td.text, .facts code").forEach(makeShapes);
all("table.sortable").forEach(labelCells);
all("table.sortable").forEach(makeSortable);
