// The tooltip, for the pointer and for the keyboard.

const tooltip = document.body.appendChild(element("div", { className: "tooltip", hidden: true }));

// Shows lines of text beside a point of the window, on whichever side they fit.
function showTooltip(lines, x, y) {
  tooltip.replaceChildren(...lines.map((textContent) => element("div", { textContent })));
  Object.assign(tooltip.style, { left: 0, top: 0 });
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${clamp(x + 14, 4, document.documentElement.clientWidth - width - 4)}px`;
  tooltip.style.top = `${y + 18 + height < innerHeight ? y + 18 : y - height - 10}px`;
}

function hideTooltip() {
  tooltip.hidden = true;
}

// A title is the tooltip without scripts. With them it shows at once, and on touch too.
function takeTitle(target) {
  const child = target.querySelector(":scope > title"), title = child?.textContent ?? target.getAttribute("title");
  if (title) target.dataset.tip = title;
  child?.remove();
  target.removeAttribute("title");
  return target.dataset.tip;
}

for (const type of ["pointermove", "pointerdown"]) {
  document.querySelector("main").addEventListener(type, ({ target, clientX, clientY }) => {
    if (target.matches("canvas")) return;
    const tip = takeTitle(target.closest("[title], [data-tip]") ?? target);
    if (tip) showTooltip(tip.split("\n"), clientX, clientY);
    else hideTooltip();
  });
}
document.querySelector("main").addEventListener("mouseleave", hideTooltip);
addEventListener("scroll", hideTooltip, { passive: true });
addEventListener("resize", hideTooltip);
addEventListener("keydown", ({ key }) => key === "Escape" && hideTooltip(), { capture: true });

// A chart is one stop for the Tab key. The arrows then read its pieces, and Enter follows one.
function makeReadable(chart) {
  const pieces = all("[title], :has(> title)", chart);
  if (!pieces.length) return;
  let at = 0;
  const read = (move) => {
    pieces[at].classList.remove("read");
    at = clamp(at + move, 0, pieces.length - 1);
    pieces[at].classList.add("read");
    const { x, y, width, height } = pieces[at].getBoundingClientRect();
    showTooltip(takeTitle(pieces[at]).split("\n"), x + width / 2, y + height / 2);
  };
  chart.tabIndex = 0;
  // Taking the focus may scroll, which hides the tooltip.
  chart.onfocus = () => chart.matches(":focus-visible") && setTimeout(() => read(0), 50);
  chart.onblur = () => {
    pieces[at].classList.remove("read");
    hideTooltip();
  };
  chart.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1, Home: -pieces.length, End: pieces.length }[event.key];
    if (event.key === "Enter") pieces[at].dispatchEvent(new MouseEvent("click", { bubbles: true }));
    else if (move) read(move);
    else return;
    event.preventDefault();
  };
}

all(".stacks, .plot .field, .heat svg, .pipeline").forEach(makeReadable);
