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

// A browser would break a Chinese line between any two characters, so it is told where words end.
if (document.documentElement.lang !== "en" && Intl.Segmenter) {
  const words = new Intl.Segmenter("zh", { granularity: "word" });
  for (const block of all("main :is(h1, h3, h3 > a, p, li, dd)")) {
    for (const node of [...block.childNodes].filter((it) => /\p{sc=Han}{2}/u.test(it.data ?? ""))) {
      const parts = [...words.segment(node.data)].map(({ segment }) => segment);
      const ends = (at) => /\p{sc=Han}$/u.test(parts[at]) && /^\p{sc=Han}/u.test(parts[at + 1] ?? "");
      node.replaceWith(...parts.flatMap((part, at) => (ends(at) ? [part, element("wbr")] : part)));
      block.normalize();
      block.style.wordBreak = "keep-all";
    }
  }
}
