// Finding modules, parameters, ops and source lines.

const MOST_MATCHES = 200; // that are listed and marked
const finder = { matches: [], at: 0, visited: false };

// Each has a `target` to select, its `names`, and `words` that it is also found by.
const searchable = [
  ...Object.entries(data.frames)
    .filter(([, frame]) => frame.kind === "module")
    .map(([card, { name, detail }]) => ({ target: { card }, names: [name], detail, words: [detail] })),
  ...Object.entries(data.vertices).map(([index, { name, op, path, sources }]) => ({
    target: { vertex: Number(index) },
    names: [path, name].filter(Boolean),
    detail: path ? name : op,
    words: [op, ...sources.flat()],
  })),
];

function search() {
  const query = byId("search").value.trim().toLowerCase();
  const has = (texts) => texts.some((text) => text.toLowerCase().includes(query));
  const closeness = ({ names, words }) => (names.some((name) => name.toLowerCase() === query) ? 3 : has(names) ? 2 : Number(has(words)));
  const found = query ? [3, 2, 1].flatMap((grade) => searchable.filter((entry) => closeness(entry) === grade)) : [];
  Object.assign(finder, { matches: found, at: 0, visited: false });
  const entries = found.slice(0, MOST_MATCHES).map(({ names, detail }) => make("li", "", make("span", names[0]), make("span", detail)));
  for (const entry of entries) entry.role = "option";
  byId("matches").replaceChildren(...entries);
  showMatches(true);
}

function showMatches(listed) {
  const { matches, at, visited } = finder;
  const total = matches.length.toLocaleString("en");
  byId("found").textContent = !byId("search").value.trim() ? "" : visited ? `${at + 1} of ${total}` : `${total} found`;
  byId("matches").hidden = !listed || !matches.length;
  byId("search").ariaExpanded = !byId("matches").hidden;
  [...byId("matches").children].forEach((entry, index) => (entry.ariaSelected = index === at));
  byId("matches").children[at]?.scrollIntoView({ block: "nearest" });
}

function moveInMatches(direction) {
  const count = finder.matches.length || 1;
  Object.assign(finder, { at: (finder.at + direction + count) % count, visited: false });
}

// The target of the match that is marked in the list.
function takeMatch() {
  finder.visited = true;
  showMatches(false);
  return finder.matches[finder.at].target;
}
