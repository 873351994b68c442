// What every page does: helpers for the other scripts, the tooltip, copy buttons, and printing.
// The scripts are joined into one module. Text from a profile only ever becomes `textContent`.

const say = (en, zh) => (document.documentElement.lang === "en" ? en : zh);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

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

for (const snippet of all(".snippet")) {
  const label = say("Copy", "复制"), code = snippet.querySelector("pre");
  const button = snippet.appendChild(element("button", { className: "needs-script", textContent: label }));
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = say("Copied", "已复制");
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = say("Selected", "已选中");
    }
  };
  button.onblur = () => (button.textContent = label);
}

addEventListener("beforeprint", () => {
  const folded = all("details.prints:not([open])");
  folded.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});
