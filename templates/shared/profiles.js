// The one choice of profile for the whole page, and the links that make it.

const choice = document.querySelector("#profile");
const panelsOf = (profile) => all(`.profiles > [data-of="${profile}"]`);

function chooseProfile(profile) {
  if (!choice) return;
  // Panels differ in height, so the heading that the reader is under is kept in its place.
  const anchor = all("main h2").findLast((it) => it.getBoundingClientRect().top < innerHeight / 2);
  const before = anchor?.getBoundingClientRect().top;
  choice.value = profile;
  all(".profiles > section").forEach((panel) => panel.classList.toggle("behind", panel.dataset.of !== `${profile}`));
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - before);
}

// A step opens on the timeline if it is drawn, and else among the steps. A profile that the page
// does not show in depth has its row of figures.
function follow({ dataset: { profile, label, step } }) {
  if (!panelsOf(profile).length) {
    const filter = document.querySelector("#figures .filter");
    if (filter) Object.assign(filter, { value: label }).oninput();
    const row = all("#figures tbody tr").find((it) => it.cells[0].textContent === label);
    return mark(row, "figures");
  }
  chooseProfile(profile);
  const [place] = panelsOf(profile).flatMap((panel) => all(`[data-at="${step}"]`, panel));
  if (place) reveal(place);
  mark(place?.closest("tr"), place?.matches("section") ? "timeline" : "steps");
}

function mark(row, section) {
  all("tr.meant").forEach((it) => it.classList.remove("meant"));
  row?.classList.add("meant");
  document.getElementById(section).scrollIntoView();
}

if (choice) {
  choice.onchange = () => chooseProfile(choice.value);
  chooseProfile(choice.options[0].value);
}

document.querySelector("main").addEventListener("click", (event) => {
  const link = event.target.closest("[data-profile]");
  if (link?.dataset.label) {
    event.preventDefault();
    follow(link);
  } else if (link) {
    chooseProfile(link.dataset.profile);
  }
}, { capture: true });
