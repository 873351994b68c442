// What every page does: helpers for the other scripts, copy buttons, and printing.
// The scripts are joined into one module. Text from a profile only ever becomes `textContent`.

const say = (en, zh) => (document.documentElement.lang === "en" ? en : zh);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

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
