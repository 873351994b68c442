// Turns the sections of a `.tabs` into tabs, named after their headings. Without scripts, and in
// print, they simply follow one another.

const tabOfPanel = new Map();

function makeTabs(group) {
  const panels = all(":scope > section", group);
  const list = element("div", { className: "tablist needs-script", role: "tablist" });
  const choose = (chosen) => {
    hideTooltip();
    tabs.forEach((tab, index) => {
      tab.ariaSelected = index === chosen;
      tab.tabIndex = index === chosen ? 0 : -1;
      panels[index].classList.toggle("behind", index !== chosen);
    });
  };
  const tabs = panels.map((panel, index) => {
    const { textContent } = panel.firstElementChild;
    const tab = element("button", { textContent, role: "tab", onclick: () => choose(index) });
    tab.onkeydown = ({ key }) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const next = move && tabs.at((index + move) % tabs.length);
      next?.click();
      next?.focus();
    };
    Object.assign(panel, { role: "tabpanel", ariaLabel: textContent });
    tabOfPanel.set(panel, tab);
    return tab;
  });
  list.append(...tabs);
  group.prepend(list);
  choose(Math.min(Number(group.dataset.first ?? 0), panels.length - 1));
}

// Brings every tab around a node to the front.
function reveal(node) {
  for (; node; node = node.parentElement) tabOfPanel.get(node)?.click();
}

all(".tabs").filter((group) => group.childElementCount).forEach(makeTabs);
