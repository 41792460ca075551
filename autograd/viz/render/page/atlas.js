// The data that document.py wrote, what the reader has chosen, and which cards that shows.
// The data's text only ever enters the page through textContent.

const byId = (id) => document.getElementById(id);
const zipped = Uint8Array.from(atob(byId("data").textContent), (character) => character.charCodeAt(0));
const data = await new Response(new Blob([zipped]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const lastPosition = data.steps.length + 1; // 0 is the seed alone, and this is the finished pass

const state = {
  opened: new Set(data.opened), // a group stays in here while one around it is closed
  selection: null, // { card: an id } or { vertex: an index }, which may lie inside a closed card
  position: lastPosition,
  items: new Map(), // by id, the cards and frames that are shown
  edges: [],
};

const parentOf = new Map(Object.entries(data.members).flatMap(([id, members]) => members.map((member) => [member, id])));
const linksInto = new Map(Object.keys(data.cards).map((id) => [id, []]));
for (const link of data.links) linksInto.get(link.head).push(link);

const holds = (id, index) => data.cards[id].span[0] <= index && index < data.cards[id].span[1];
const isRemark = (id) => ["chip", "note"].includes(data.cards[id].kind);
const groupsAround = (id) => (parentOf.get(id) ? [...groupsAround(parentOf.get(id)), parentOf.get(id)] : []);
const homeOf = (index) => (index in data.vertices ? data.vertices[index].home : index); // the op, or the first that uses it

// The cards that hold an op, from the outside in.
function cardsHolding(index, within = "") {
  const id = index === null ? undefined : data.members[within]?.find((member) => holds(member, index));
  return id ? [id, ...cardsHolding(index, id)] : [];
}

// The card that shows a vertex now: its own, or else the closed one that it is in.
function cardOf(index) {
  const unit = cardsHolding(homeOf(index)).find((id) => !state.opened.has(id));
  return cardBeside(unit, index) ?? unit;
}

function cardBeside(unit, index) {
  const near = unit ? linksInto.get(unit).map((link) => link.tail) : [...data.loose, ...state.items.keys()];
  return near.find((id) => id && !parentOf.has(id) && !isRemark(id) && data.cards[id].vertices.includes(index));
}

// The card or frame that stands for a selection or a match now.
function shownFor(target) {
  if (!target) return undefined;
  if (!target.card) return cardOf(target.vertex);
  if (state.items.has(target.card)) return target.card;
  if (!parentOf.has(target.card)) return cardOf(data.cards[target.card].vertices[0]);
  return groupsAround(target.card).find((id) => !state.opened.has(id));
}

// The groups that must be open for something to have a card of its own.
function wayTo(target) {
  if (target.card) return groupsAround(target.card);
  const holding = cardsHolding(homeOf(target.vertex));
  const own = holding.findIndex((id) => cardBeside(id, target.vertex));
  return holding.slice(0, own);
}

function currentStep() {
  if (state.position === lastPosition) return Infinity;
  return state.position === 0 ? 0 : data.vertices[data.steps[state.position - 1]].step;
}

const runningOp = () => data.steps[state.position - 1];

// Choosing what is shown. An item is a card, or a frame with `members`; each knows its `parent` frame.

function lineage(item) {
  return item.parent ? [...lineage(item.parent), item] : [item];
}

function compose() {
  const items = new Map();
  const edges = [];
  const add = (id, parent) => items.set(id, { id, parent }).get(id);

  function addUnit(id, parent) {
    const item = add(id, parent);
    if (id === "" || state.opened.has(id)) item.members = data.members[id].map((member) => addUnit(member, item));
    return item;
  }

  function addLink(link, head) {
    if (parentOf.has(link.tail) && (!items.has(link.tail) || items.get(link.tail).members)) return;
    const tail = items.get(link.tail) ?? add(link.tail, head.parent);
    if (!parentOf.has(link.tail)) {
      const isInput = data.byModule && !link.beside && holds(head.id, 0);
      tail.parent = isInput ? top : lineage(head.parent).findLast((frame) => lineage(tail.parent).includes(frame));
    }
    if (head.owner?.before === head && !parentOf.has(link.tail)) tail.keepsLeft = true;
    if (link.beside) [head[link.beside], tail.owner] = [tail, head];
    if (!link.chip) return edges.push({ link, tail, head });
    const chip = Object.assign(add(link.chip, head.parent), { isChip: true });
    edges.push({ link, tail, head: chip }, { link, tail: chip, head });
  }

  const top = addUnit("", null);
  for (const id of data.loose) Object.assign(add(id, top), { isLoose: true, keepsLeft: true });
  // A map's iteration also reaches what is added meanwhile, such as a leaf that has a note.
  for (const head of items.values()) if (!head.members) for (const link of linksInto.get(head.id)) addLink(link, head);
  for (const item of [...items.values()].reverse()) {
    if (item.parent && !parentOf.has(item.id) && !item.owner) item.parent.members.unshift(item);
  }
  for (const edge of edges) {
    const forks = edge.link.skipChip && edges.some((other) => other !== edge && other.tail === edge.tail);
    if (forks) edge.label = add(edge.link.skipChip);
  }
  Object.assign(state, { items, edges });
  return top;
}
