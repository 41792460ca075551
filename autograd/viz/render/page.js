// The page's behaviour. page.py writes the data. Its text only ever enters the page through textContent.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const stage = byId("stage");
const pictures = [stage.firstElementChild];
const zipped = Uint8Array.from(atob(byId("others").textContent), (character) => character.charCodeAt(0));
const others = await new Response(new Blob([zipped]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const lastPosition = data.steps.length + 1; // 0 is the seed alone, and this is the finished pass

let viewIndex = 0;
let wanted = new Set(); // the groups that the reader has left open
let position = lastPosition;
let selected = null; // a card's id
let inspected = null; // the vertex that a search found inside the selected card
let camera = { x: 0, y: 0, scale: 1 }; // the picture's point at the stage's corner, and pixels per point

const view = () => data.views[viewIndex];
const svg = () => pictures[viewIndex];
const holds = (span, index) => span[0] <= index && index < span[1];
const realCards = () => Object.keys(view().cards).filter((id) => !["chip", "note"].includes(view().cards[id].kind));

function make(tag, text, ...children) {
  const element = document.createElement(tag);
  element.textContent = text;
  element.append(...children);
  return element;
}

function button(text, action) {
  const element = make("button", text);
  element.addEventListener("click", action);
  return element;
}

// The camera

function aim(change) {
  camera = { ...camera, ...change };
  const size = [stage.clientWidth / camera.scale, stage.clientHeight / camera.scale];
  svg().setAttribute("viewBox", [camera.x, camera.y, ...size].join(" "));
}

function fit(smallest = 0) {
  const [width, height] = ["width", "height"].map((side) => parseFloat(svg().getAttribute(side)));
  const across = stage.clientWidth / width;
  const scale = Math.min(1.6, across, Math.max(stage.clientHeight / height, smallest));
  const y = Math.min(0, (height - stage.clientHeight / scale) / 2);
  aim({ scale, x: (width - stage.clientWidth / scale) / 2, y });
}

function pan(dx, dy) {
  aim({ x: camera.x - dx / camera.scale, y: camera.y - dy / camera.scale });
}

function zoom(factor, clientX, clientY) {
  const frame = stage.getBoundingClientRect();
  const x = clientX === undefined ? frame.width / 2 : clientX - frame.left;
  const y = clientY === undefined ? frame.height / 2 : clientY - frame.top;
  const scale = Math.min(8, Math.max(0.02, camera.scale * factor));
  aim({ scale, x: camera.x + x / camera.scale - x / scale, y: camera.y + y / camera.scale - y / scale });
}

function reveal(id) {
  if (camera.scale < 0.6) zoom(0.9 / camera.scale);
  const frame = stage.getBoundingClientRect();
  const box = byId(id).getBoundingClientRect();
  const shift = (low, high, start, end) => (low >= start && high <= end ? 0 : (start + end - low - high) / 2);
  pan(shift(box.left, box.right, frame.left, frame.right), shift(box.top, box.bottom, frame.top + 60, frame.bottom - 60));
}

// Opening and closing

function show(index) {
  if (index === 0) wanted = new Set(data.views[0].open);
  pictures[index] ??= document.createRange().createContextualFragment(others[index - 1]).firstElementChild;
  viewIndex = index;
  selected = inspected = null;
  stage.replaceChildren(svg());
  byId("overview").disabled = index === 0;
  fit(0.9);
  paint();
}

// Of the pictures that have a group open (or closed), the one that is nearest to what is wanted.
function pictureWith(id, isOpen) {
  const distance = (index) => {
    const open = data.views[index].open;
    const lost = [...wanted].filter((group) => !open.includes(group)).length;
    return 1000 * lost + open.filter((group) => !wanted.has(group)).length;
  };
  const candidates = [...data.views.keys()].filter((index) => data.views[index].open.includes(id) === isOpen);
  return candidates.sort((a, b) => distance(a) - distance(b))[0];
}

function setOpen(id, isOpen) {
  if (id === undefined || pictureWith(id, isOpen) === undefined) return;
  wanted[isOpen ? "add" : "delete"](id);
  show(pictureWith(id, isOpen));
  select(cardOf(data.groups[id].span[0]));
}

// The innermost open module or unfolded repeat around a card.
function groupAround(id) {
  const card = view().cards[id];
  const size = (group) => data.groups[group].span[1] - data.groups[group].span[0];
  const repeats = view().open.filter((group) => data.groups[group].repeat && holds(data.groups[group].span, card.span[1] - 1));
  return [...repeats, view().clusters[card.cluster]].filter((group) => group !== undefined).sort((a, b) => size(a) - size(b))[0];
}

function cardOf(index) {
  const cards = view().cards;
  const home = data.vertices[index]?.home ?? index;
  const own = realCards().find((id) => cards[id].vertices.includes(index) && (home !== index || holds(cards[id].span, index)));
  return own ?? realCards().find((id) => holds(cards[id].span, home));
}

function select(id, vertex = null) {
  selected = id ?? null;
  inspected = vertex;
  paint();
  if (selected) reveal(selected);
}

// Painting

function currentStep() {
  if (position === lastPosition) return Infinity;
  return position === 0 ? 0 : data.vertices[data.steps[position - 1]].step;
}

function litBySelection() {
  const lit = new Set([selected]);
  const isChip = (id) => view().cards[id].kind === "chip";
  for (const touches of [(id) => id === selected, (id) => isChip(id) && lit.has(id)]) {
    view().links.forEach((link, index) => {
      if (byId(`e${index}`) && link.ends.some(touches)) [`e${index}`, ...link.ends].forEach((id) => lit.add(id));
    });
  }
  return lit;
}

function paint() {
  const step = currentStep();
  const running = data.steps[position - 1];
  const current = running === undefined ? undefined : cardOf(running);
  const lit = selected ? litBySelection() : null;
  const matching = new Set(matches.slice(0, 300).map(cardOf));

  for (const [id, card] of Object.entries(view().cards)) {
    const classes = byId(id).classList;
    classes.toggle("dim", lit !== null && !lit.has(id));
    classes.toggle("selected", id === selected);
    classes.toggle("current", id === current);
    classes.toggle("match", matching.has(id));
    classes.toggle("waiting", card.vertices.some((index) => data.vertices[index].complete > step));
  }
  view().links.forEach((link, index) => {
    const classes = byId(`e${index}`)?.classList; // an invisible link has no element
    classes?.toggle("dim", lit !== null && !lit.has(`e${index}`));
    classes?.toggle("waiting", link.step > step);
  });
  view().timelines.forEach((timeline, index) => {
    const element = byId(`a_t${index}`).querySelector("text");
    const reached = timeline.findLast(([from]) => from <= step);
    element.classList.toggle("blank", !reached);
    if (reached && timeline.length > 1) element.textContent = reached[1];
  });

  byId("slider").value = position;
  byId("back").disabled = position === 0;
  byId("position").textContent = step === Infinity ? "backward is done" : `step ${position} of ${data.steps.length}`;
  byId("rule").replaceChildren(...(step === Infinity ? [] : describeStep(running)));
  byId("details").replaceChildren(...(selected ? describeCard(selected, step) : []));
}

function describeStep(index) {
  if (index === undefined) {
    const root = data.vertices[data.steps[0]];
    const seed = root.grad?.length === 1 ? [make("pre", `${root.name}.grad = ${root.grad[0][1]}`)] : [];
    return [make("h2", `Backward starts at ${root.name}`), ...seed, make("p", "Press → to take a step.")];
  }
  const vertex = data.vertices[index];
  const where = [vertex.path, vertex.place].filter(Boolean).join("  ·  ");
  return [make("h2", `${vertex.name} = ${vertex.op}`), make("p", where), ...vertex.sends.map((line) => make("pre", line))];
}

function describeCard(id, step) {
  const card = view().cards[id];
  const indices = inspected === null ? card.vertices : [inspected];
  const parts = [];
  const ops = card.span[1] - card.span[0];
  const hasHeading = ops > 1 || indices.length !== 1;
  if (hasHeading) {
    parts.push(make("h2", card.name), make("p", [card.detail, ops > 1 && `${ops} ops`].filter(Boolean).join("  ·  ")));
  }
  if (card.group !== null) {
    const group = data.groups[card.group];
    const missing = make("p", `To open it, draw again with expand=[${JSON.stringify(group.name)}] or a larger depth=.`);
    parts.push(pictureWith(card.group, true) !== undefined ? button(`Open ${group.name}`, () => setOpen(card.group, true)) : missing);
  }
  const around = groupAround(id);
  if (around !== undefined && pictureWith(around, false) !== undefined) {
    parts.push(button(`Close ${data.groups[around].name}`, () => setOpen(around, false)));
  }
  if (hasHeading && indices.length) parts.push(make("h3", ops > 1 && inspected === null ? "its last op" : "in it"));
  parts.push(...card.parameters.map((name) => make("pre", name)));
  return [...parts, ...indices.flatMap((index) => describeVertex(data.vertices[index], step))];
}

function describeVertex(vertex, step) {
  const list = (pairs) => make("dl", "", ...pairs.flatMap(([name, value]) => [make("dt", name), make("dd", value)]));
  const facts = [["op", vertex.op], ["module", vertex.path], ["type", vertex.type]].filter(([, value]) => value);
  const parts = [make("h2", vertex.name), list(facts)];
  if (vertex.place) parts.push(make("h3", "source"), make("pre", `${vertex.place}\n${vertex.line}`));
  parts.push(make("h3", "value"), vertex.value ? list(vertex.value) : make("p", "not recorded"));
  const absent = !vertex.wanted ? "needs none" : !data.steps.length ? "backward has not run" : vertex.grad ? "not reached yet" : "not recorded";
  parts.push(make("h3", "gradient"), vertex.grad && vertex.complete <= step ? list(vertex.grad) : make("p", absent));
  const landed = vertex.received.filter(([from]) => from <= step).map(([, name, part]) => [`from ${name}`, part]);
  if (landed.length) parts.push(make("h3", "contributions received"), list(landed));
  if (vertex.sends.length && vertex.step <= step) {
    parts.push(make("h3", "contributions sent"), ...vertex.sends.map((line) => make("pre", line)));
  }
  return parts;
}

// Stepping

function goTo(target) {
  if (!data.steps.length) return;
  position = Math.max(0, Math.min(lastPosition, target));
  selected = null;
  paint();
  if (position < lastPosition) reveal(cardOf(data.steps[Math.max(0, position - 1)]));
}

const stepOn = () => goTo(position === lastPosition ? 0 : position + 1);

// Searching

let matches = [];
let matchIndex = -1;

function search() {
  const query = byId("search").value.trim().toLowerCase();
  const names = (vertex) => [vertex.name, vertex.path].some((text) => text.toLowerCase() === query);
  const mentions = (vertex) => [vertex.name, vertex.op, vertex.path, vertex.place, vertex.line].some((text) => text?.toLowerCase().includes(query));
  const found = query ? Object.keys(data.vertices).map(Number).filter((index) => mentions(data.vertices[index]) && cardOf(index)) : [];
  matches = found.sort((a, b) => names(data.vertices[b]) - names(data.vertices[a]));
  matchIndex = -1;
  byId("matches").textContent = query ? `${matches.length} found` : "";
  select(null);
}

function nextMatch(direction) {
  if (!matches.length) return;
  matchIndex = (Math.max(matchIndex, direction < 0 ? 0 : -1) + direction + matches.length) % matches.length;
  byId("matches").textContent = `${matchIndex + 1} of ${matches.length}`;
  select(cardOf(matches[matchIndex]), matches[matchIndex]);
}

// Input

function moveSelection(direction) {
  const place = (id) => data.vertices[view().cards[id].vertices[0]]?.home ?? Infinity;
  const ids = realCards().sort((a, b) => place(a) - place(b) || view().cards[a].span[1] - view().cards[b].span[1]);
  const at = ids.indexOf(selected);
  select(at < 0 ? ids.at(direction > 0 ? 0 : -1) : ids[Math.max(0, Math.min(ids.length - 1, at + direction))]);
}

function toggleTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

function openCard(id) {
  const group = view().cards[id]?.group ?? null;
  if (group !== null) setOpen(group, true);
  else if (view().cards[id]?.kind === "rest" && viewIndex) show(0);
}

const keys = {
  ArrowRight: stepOn,
  ArrowLeft: () => goTo(position - 1),
  Home: () => goTo(0),
  End: () => goTo(lastPosition),
  ArrowDown: () => moveSelection(1),
  ArrowUp: () => moveSelection(-1),
  Enter: () => openCard(selected),
  c: () => selected && setOpen(groupAround(selected), false),
  Backspace: () => show(0),
  Escape: () => select(null),
  "/": () => byId("search").select(),
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: () => fit(),
  t: toggleTheme,
};
const pans = { ArrowRight: [-80, 0], ArrowLeft: [80, 0], ArrowDown: [0, -80], ArrowUp: [0, 80] };

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === byId("search")) {
    if (event.key === "Enter") nextMatch(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.key === "Enter" && event.target instanceof HTMLButtonElement) return;
  if (event.shiftKey && event.key in pans) pan(...pans[event.key]);
  else if (Object.hasOwn(keys, event.key)) keys[event.key]();
  else return;
  event.preventDefault();
});

const pointers = new Map();
let travelled = 0; // by the pointer since it went down: a drag is not a click

stage.addEventListener("pointerdown", (event) => {
  pointers.set(event.pointerId, event);
  travelled = 0;
});
addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  const gap = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  if (other) zoom(gap(event, other) / (gap(before, other) || 1), other.clientX, other.clientY);
  else pan(event.clientX - before.clientX, event.clientY - before.clientY);
  travelled += gap(event, before);
  pointers.set(event.pointerId, event);
});
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => pointers.delete(event.pointerId));
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY * (event.ctrlKey || event.deltaMode ? 0.02 : 0.002)), event.clientX, event.clientY);
});
stage.addEventListener("click", (event) => {
  if (travelled > 4) return;
  selected = event.target.closest(".node")?.id ?? null;
  inspected = null;
  paint();
});
stage.addEventListener("dblclick", (event) => {
  const id = event.target.closest(".node, .cluster")?.id;
  if (id in view().clusters) setOpen(view().clusters[id], false);
  else openCard(id);
});
addEventListener("resize", () => aim({}));

byId("search").addEventListener("input", search);
byId("slider").addEventListener("input", (event) => goTo(Number(event.target.value)));
byId("next").addEventListener("click", stepOn);
byId("back").addEventListener("click", keys.ArrowLeft);
byId("overview").addEventListener("click", keys.Backspace);
byId("fit").addEventListener("click", keys[0]);
byId("theme").addEventListener("click", toggleTheme);

function goToFinding(finding) {
  show(0);
  const loose = realCards().find((id) => view().cards[id].parameters.includes(finding.parameters[0]));
  select(finding.vertex === null ? loose : cardOf(finding.vertex), finding.vertex in data.vertices ? finding.vertex : null);
}

if (data.findings.length) byId("findings").append(make("h2", "Findings"));
for (const finding of data.findings) {
  const entry = button(`${finding.fault ? "✖" : "⚠"} ${finding.text}`, () => goToFinding(finding));
  entry.classList.toggle("fault", finding.fault);
  byId("findings").append(entry);
}
if (data.omitted) {
  byId("help").prepend(make("p", `Search and stepping skip the ${data.omitted.toLocaleString("en")} nodes that have no card.`));
}
byId("slider").max = lastPosition;
byId("stepper").hidden = !data.steps.length;
byId("overview").hidden = data.views.length === 1;
document.body.classList.add("live");
show(0);
