// Cards and frames as HTML, and lines as SVG. A card is built and measured once, when it is first shown.

function make(selector, text = "", ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  element.textContent = text;
  element.append(...children);
  return element;
}

function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

function makeSvg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// `timed` lists the parts that wait for a step of backward, as [element, timeline].
function buildCard(id) {
  const card = data.cards[id];
  const timed = [];
  const colourOf = (level) => `var(--${level === null ? "fault" : `ramp${level}`})`;

  function cell([text, style, width, level, tinted, timeline], side = "") {
    const element = styled(make(`span.as-${style}${side}${tinted ? ".tinted" : ""}`, text), { minWidth: `${width}px` });
    if (level !== null) element.append(styled(make("i.swatch"), { background: colourOf(level) }));
    if (timeline.length) timed.push([element, timeline]);
    return element;
  }

  function bar([height, level, step], _, bars) {
    const width = `${Math.max(2, Math.min(12, Math.floor(130 / bars.length) - 1))}px`;
    const element = styled(make("i"), { width, height: `${100 * height}%`, background: colourOf(level) });
    timed.push([element, [[step]]]);
    return element;
  }

  const rows = card.rows.map(([left, right, port, ruled, bars]) => {
    const cells = [...left.map((one) => cell(one)), ...right.map((one) => cell(one, ".right"))];
    const parts = bars.length ? [make("div", "", ...cells), make("div.bars", "", ...bars.map(bar))] : cells;
    const row = make(`div.row${ruled ? ".ruled" : ""}`, "", ...parts);
    if (port) row.dataset.port = port;
    return row;
  });
  const band = make("div.band", "", make("span.as-name", card.name), make("span.as-label", card.detail));
  const classes = isRemark(id) ? card.kind : `card.${card.kind}.${card.state}`;
  return { element: make(`div.${classes}`, "", ...(card.kind === "chip" ? [] : [band]), ...rows), timed };
}

function buildFrame(id) {
  const { name, detail, kind } = data.frames[id];
  const labels = [make("span.as-name", `▾ ${name}`), make("span.as-label", detail)];
  const shade = groupsAround(id).filter((outer) => ["module", "step"].includes(data.frames[outer].kind)).length % 2;
  return { element: make(`div.frame.${kind}${shade ? ".odd" : ""}`, "", ...labels), labels, timed: [] };
}

const built = { cards: new Map(), frames: new Map() };

// Puts the elements of the items into the page, and gives each item its `look` and its size.
function dress(items) {
  for (const [layer, build] of [["cards", buildCard], ["frames", buildFrame]]) {
    const own = items.filter((item) => !!item.members === (layer === "frames"));
    for (const item of own) {
      item.look = built[layer].get(item.id) ?? built[layer].set(item.id, build(item.id)).get(item.id);
      item.look.element.dataset.id = item.id;
    }
    const wanted = new Set(own.map((item) => item.look.element));
    for (const element of [...byId(layer).children]) if (!wanted.has(element)) element.remove();
    // Frames go in anew, so that an inner one lies over an outer one.
    byId(layer).append(...[...wanted].filter((element) => layer === "frames" || !element.isConnected));
  }
  for (const { look } of items.filter(({ look }) => !look.size)) {
    look.size = [look.element.offsetWidth + 1, look.element.offsetHeight];
    look.labelWidths = look.labels?.map((label) => label.offsetWidth + PAD);
    const middle = (row) => row.offsetTop + (row.offsetHeight - look.size[1]) / 2;
    look.ports = new Map([...look.element.querySelectorAll("[data-port]")].map((row) => [row.dataset.port, middle(row)]));
  }
  // The cards of ops and groups share one width, and so do those of parameters.
  const columnOf = ({ id }) => (data.sideways ? id : parentOf.has(id) ? "unit" : data.cards[id].kind === "leaf" ? "leaf" : id);
  const cards = items.filter((item) => !item.members);
  const widths = {};
  for (const item of cards) widths[columnOf(item)] = Math.max(widths[columnOf(item)] ?? 0, item.look.size[0]);
  for (const item of cards) [item.breadth, item.length] = turned([widths[columnOf(item)], item.look.size[1]]);
  for (const item of items) if (item.members) item.labelWidths = item.look.labelWidths;
}

// From across and along the flow to horizontal and vertical, or back.
const turned = ([a, b]) => (data.sideways ? [b, a] : [a, b]);

function boxOf(item) {
  const [before, after] = item.members ? [item.left, item.right] : [item.breadth / 2, item.breadth / 2];
  const [[left, top], [width, height]] = [turned([item.x - before, item.y]), turned([before + after, item.length])];
  return { left, top, width, height };
}

// The part of an item to bring into view: a frame's is where its spine begins.
const startOf = (item) => boxOf(item.members ? { x: item.x, y: item.y, breadth: 200, length: 80 } : item);

function draw() {
  const top = compose();
  const items = [...state.items.values()].filter((item) => item !== top);
  dress(items);
  for (const edge of state.edges) edge.port = edge.tail.look.ports.get(edge.link.port);
  layOut(top, state.edges, data.sideways);
  const unitWidth = items.find((item) => parentOf.has(item.id) && !item.members)?.breadth;
  for (const item of items) {
    if (item.y === undefined) {
      item.look.element.remove(); // the chip of a skip connection that passes no card
      state.items.delete(item.id);
      continue;
    }
    const { left, top, width, height } = boxOf(item);
    styled(item.look.element, { translate: `${left}px ${top}px`, width: `${width}px`, height: `${height}px` });
    if (item.members) placeLabels(item, unitWidth / 2 - PAD);
  }
  byId("lines").replaceChildren(...state.edges.map((edge) => (edge.element = drawLine(edge))));
}

// A frame's name and kind stand where its card's did, or as near as they can without crossing the spine.
function placeLabels({ left, labelWidths: [name, kind], look }, half) {
  const starts = data.sideways ? [PAD, PAD + name] : [left - Math.max(name, half), left + Math.max(0, half - kind) + PAD];
  look.labels.forEach((label, at) => (label.style.left = `${starts[at]}px`));
}

function drawLine({ link, tail, head, points }) {
  const { colour, width, dashes, arrow } = link.line;
  const spell = (...some) => some.map((point) => turned(point).map((x) => x.toFixed(1))).join(" ");
  const tips = [];
  if (arrow !== "none" && !(arrow === "back" ? tail : head).isChip) {
    const [tip, next] = arrow === "back" ? points : points.toReversed();
    const [dx, dy] = [0, 1].map((axis) => Math.sign(Math.round(next[axis] - tip[axis])));
    const at = (along, across) => [tip[0] + dx * along + dy * across, tip[1] + dy * along + dx * across];
    const [length, half] = [7 + width / 2, 2.6 + 0.7 * width];
    const corners = link.bar ? [at(4, 7), at(6.5, 7), at(6.5, -7), at(4, -7)] : [at(0, 0), at(length, half), at(length, -half)];
    tips.push(makeSvg("polygon", { points: spell(...corners) }));
    points = points.with(arrow === "back" ? 0 : -1, at(length - 1, 0));
  }
  const curves = points.slice(1).map(([x, y], at) => {
    const [fromX, fromY] = points[at];
    return `C${spell([fromX, (fromY + y) / 2], [x, (fromY + y) / 2], [x, y])}`;
  });
  const path = makeSvg("path", { d: `M${spell(points[0])}${curves.join("")}`, class: dashes, "stroke-width": width });
  return styled(makeSvg("g", {}, path, ...tips), { color: colour });
}

// What a timeline says at a step, if it says anything yet.
const entryAt = (timeline, step) => timeline.findLast(([from]) => from <= step);

// Shows the step of backward, the selection and the matches.
function paint(matching) {
  const step = currentStep();
  const selected = shownFor(state.selection);
  const current = runningOp() === undefined ? undefined : cardOf(runningOp());
  const dims = selected && !state.items.get(selected).members && step === Infinity;
  const near = new Set(state.edges.filter(({ link }) => [link.tail, link.head, link.chip, link.skipChip].includes(selected)));
  const lit = new Set([selected, ...[...near].flatMap(({ link }) => [link.tail, link.head, link.chip, link.skipChip])]);

  for (const { id, look, members } of state.items.values()) {
    if (!look) continue;
    const classes = { dim: dims && !members && !lit.has(id), selected: id === selected, current: id === current, match: matching.has(id) };
    for (const [name, is] of Object.entries(classes)) look.element.classList.toggle(name, Boolean(is));
    for (const [element, timeline] of look.timed) {
      const entry = entryAt(timeline, step);
      element.classList.toggle("blank", !entry);
      if (entry && timeline.length > 1) element.firstChild.data = entry[1];
    }
  }
  for (const edge of state.edges) {
    edge.element.classList.toggle("dim", Boolean(dims) && !near.has(edge));
    edge.element.classList.toggle("waiting", edge.link.step > step);
  }
}

function drawLegend() {
  const card = ({ band, edge }) => ({ height: "12px", background: band, border: `1px solid ${edge}` });
  const line = ({ width, dashes, colour }) => ({ borderTop: `${Math.round(width)}px ${dashes} ${colour}` });
  for (const [sample, words] of data.legend) {
    const marks = sample ? [styled(make("i"), sample.band ? card(sample) : line(sample))] : [];
    byId("legend").append(make("span", "", ...marks, words));
  }
}
