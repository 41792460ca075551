// What the keys, the pointer and the buttons do.

const panel = byId("panel");

const scrollPanelTo = (section) => (panel.scrollTop = byId(section).offsetTop);

function refresh() {
  paint(new Set(finder.matches.slice(0, MOST_MATCHES).map(({ target }) => shownFor(target))));
  fillPanel(setOpen);
  byId("slider").value = state.position;
  byId("back").disabled = state.position === 0;
  byId("position").textContent = state.position === lastPosition ? "backward is done" : `step ${state.position} of ${data.steps.length}`;
  byId("overview").disabled = state.opened.size === data.opened.length && data.opened.every((id) => state.opened.has(id));
}

function select(target) {
  state.selection = target;
  refresh();
  scrollPanelTo(target ? "details" : "rule");
}

function bringIntoView(id) {
  if (!id) return;
  if (camera.scale < 0.6) zoom(0.9 / camera.scale);
  reveal(startOf(state.items.get(id)));
}

// Opening and closing

function setOpen(id, isOpen) {
  if (!(id in data.frames)) return;
  const corner = () => turned([state.items.get(id).x, state.items.get(id).y]);
  const before = corner();
  state.opened[isOpen ? "add" : "delete"](id);
  draw();
  pan(...corner().map((after, axis) => (before[axis] - after) * camera.scale)); // so that it stays where it was
  if (!isOpen) reveal(startOf(state.items.get(id)));
  refresh();
  scrollPanelTo("details");
}

const toggle = (id) => setOpen(id, !state.opened.has(id));

function goTo(target) {
  for (const id of wayTo(target)) state.opened.add(id);
  draw();
  select(target);
  bringIntoView(shownFor(target));
}

function showOverview() {
  state.opened = new Set(data.opened);
  draw();
  fit(boxOf(state.items.get("")), LEGIBLE);
  refresh();
}

// Stepping and selecting

function stepTo(position) {
  if (!data.steps.length) return;
  state.position = Math.max(0, Math.min(lastPosition, position));
  refresh();
  scrollPanelTo("rule");
  if (state.position < lastPosition) bringIntoView(cardOf(data.steps[Math.max(0, state.position - 1)]));
}

// In forward order, with each card after those that stand beside it.
function selectable(id = "") {
  if (state.items.get(id).members) return [id, ...data.members[id].flatMap((member) => selectable(member))];
  return [...linksInto.get(id).map((link) => link.tail).filter((tail) => !parentOf.has(tail)), id];
}

function moveSelection(direction) {
  const ids = [...new Set([...selectable(), ...data.loose])].filter((id) => id && !isRemark(id));
  const at = ids.indexOf(shownFor(state.selection));
  const card = at < 0 ? ids.at(direction > 0 ? 0 : -1) : ids[Math.max(0, Math.min(ids.length - 1, at + direction))];
  select({ card });
  bringIntoView(card);
  stage.focus();
}

function toggleTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

// The keyboard

const keys = {
  ArrowRight: () => stepTo(state.position === lastPosition ? 0 : state.position + 1),
  ArrowLeft: () => stepTo(state.position - 1),
  Home: () => stepTo(0),
  End: () => stepTo(lastPosition),
  ArrowDown: () => moveSelection(1),
  ArrowUp: () => moveSelection(-1),
  PageDown: () => panel.scrollBy(0, 0.8 * panel.clientHeight),
  PageUp: () => panel.scrollBy(0, -0.8 * panel.clientHeight),
  Enter: () => toggle(shownFor(state.selection)),
  c: () => setOpen(groupToClose(shownFor(state.selection)), false),
  Backspace: showOverview,
  Escape: () => select(null),
  "/": () => byId("search").select(),
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: () => fit(boxOf(state.items.get(""))),
  t: toggleTheme,
};
const pans = { ArrowRight: [-80, 0], ArrowLeft: [80, 0], ArrowDown: [0, -80], ArrowUp: [0, 80] };

function browseMatches(direction) {
  moveInMatches(direction);
  showMatches(true);
}

const searchKeys = {
  ArrowDown: () => browseMatches(1),
  ArrowUp: () => browseMatches(-1),
  Escape: () => stage.focus(),
  Enter({ shiftKey }) {
    if (finder.visited) moveInMatches(shiftKey ? -1 : 1);
    if (finder.matches.length) goTo(takeMatch());
  },
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Enter" && target.matches("button, summary")) return; // reached with Tab, since a click hands the focus back
  if (target === panel && panel.matches(":focus-visible") && ["ArrowUp", "ArrowDown"].includes(key)) return;
  const actions = target === byId("search") ? searchKeys : keys;
  if (actions === keys && event.shiftKey && key in pans) pan(...pans[key]);
  else if (Object.hasOwn(actions, key)) actions[key](event);
  else return;
  event.preventDefault();
});

// The pointer

document.addEventListener("click", ({ target }) => target.closest("button, summary") && stage.focus());
stage.addEventListener("click", ({ target }) => {
  if (travelled > 4 || target.matches(".frame")) return; // that may be half of a double click, which closes it
  const card = target.closest("[data-id]")?.dataset.id;
  select(card ? { card } : null);
});
stage.addEventListener("dblclick", ({ target }) => toggle(target.closest("[data-id]")?.dataset.id));

byId("search").addEventListener("input", () => {
  search();
  refresh();
});
byId("search").addEventListener("focus", () => showMatches(true));
byId("search").addEventListener("blur", () => showMatches(false));
byId("matches").addEventListener("mousedown", (event) => event.preventDefault()); // or the list would go before the click
byId("matches").addEventListener("click", ({ target }) => {
  if (!target.closest("li")) return;
  finder.at = [...byId("matches").children].indexOf(target.closest("li"));
  goTo(takeMatch());
  stage.focus();
});
byId("slider").addEventListener("input", (event) => stepTo(Number(event.target.value)));
byId("next").addEventListener("click", keys.ArrowRight);
byId("back").addEventListener("click", keys.ArrowLeft);
byId("alarm").addEventListener("click", () => scrollPanelTo("findings"));
byId("overview").addEventListener("click", showOverview);
byId("fit").addEventListener("click", keys[0]);
byId("theme").addEventListener("click", toggleTheme);

// The first picture

if (data.omitted) {
  byId("help").prepend(make("p", `Search and stepping skip ${data.omitted.toLocaleString("en")} nodes, in folds that the page has no room to open.`));
}
byId("slider").max = lastPosition;
for (const part of [byId("stepper"), ...document.querySelectorAll(".stepping")]) part.hidden = !data.steps.length;
byId("overview").hidden = !Object.keys(data.frames).length;
byId("world").classList.toggle("sideways", data.sideways);
byId("world").classList.toggle("by-module", data.byModule);
document.body.classList.add("live");
// In a notebook's hidden cell nothing has a size yet, and cards cannot be measured.
if (!stage.clientWidth) await new Promise((shown) => new ResizeObserver(() => stage.clientWidth && shown()).observe(stage));
byId("heading").open = innerWidth > 760 && innerHeight > 500;
drawLegend();
listFindings(goTo);
showOverview();
