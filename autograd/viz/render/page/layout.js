// Layered layout, one frame at a time and the innermost first. It is told as top to bottom, with `breadth`
// across and `length` along the flow; picture.js swaps the two for a picture that runs sideways.
//
// In a frame, each member takes one or more rows, and a line that passes rows gets a lane. The longest path is
// the spine, at x = 0. Every other path is a straight column beside it. Lines bend only between rows.

const GAP = 22; // between columns
const BESIDE = 34; // between a card and one that stands beside it
const PAD = 10; // inside a frame
const HEADER = 28; // of a frame
const ARROW = 10;

// Gives each item `x` (of its axis), `y`, and a frame `left`, `right` and `length`. Gives each edge its `points`.
function layOut(top, edges, sideways) {
  const passages = new Map();
  const flowing = edges.filter((edge) => !edge.link.beside);
  for (const edge of flowing) {
    edge.lanes = [];
    const [out, into] = [edge.tail, edge.head].map((item) => lineage(item.owner ?? item));
    const split = out.findIndex((item, depth) => item !== into[depth]);
    const pass = (frame, from, to) => (passages.get(frame) ?? passages.set(frame, []).get(frame)).push({ edge, from, to });
    pass(out[split - 1], out[split], into[split]);
    for (const item of out.slice(split + 1)) pass(item.parent, item, null);
    for (const item of into.slice(split + 1)) pass(item.parent, null, item);
  }
  arrange(top, passages, sideways);
  const rows = Array.from({ length: top.rows }, () => ({ length: 0, headers: 0, footers: 0, swerve: 0 }));
  settle(top, 0, 0, rows);
  choosePorts(flowing);
  spaceRows(rows, flowing, sideways);
  place(top, rows, sideways);
  for (const edge of edges) edge.points = edge.link.beside ? levelRoute(edge) : route(edge, rows);
}

function arrange(frame, passages, sideways) {
  for (const item of frame.members) {
    if (item.members) arrange(item, passages, sideways);
    else {
      const room = (other) => item.breadth / 2 + (other ? BESIDE + other.breadth : 0);
      Object.assign(item, { rows: 1, left: room(item.before), right: room(item.after) });
    }
    Object.assign(item, { above: [], below: [] });
  }
  const through = passages.get(frame) ?? [];
  const spine = rank(frame, through);
  frame.lanes = through.flatMap((passage) => addLane(frame, passage));
  const outline = placeColumns(frame, spine);
  const [name, kind] = (!sideways && frame.labelWidths) || [0, 0]; // they stand either side of the spine
  frame.left = Math.max(...outline.left, name) + (sideways ? HEADER : PAD);
  frame.right = Math.max(...outline.right, kind) + PAD;
}

// Gives each member its first `row`, and returns the spine.
function rank(frame, passages) {
  const sources = new Map(frame.members.map((item) => [item, []]));
  const targets = new Map(frame.members.map((item) => [item, []]));
  for (const { from, to } of passages.filter(({ from, to }) => from && to)) {
    sources.get(to).push(from);
    targets.get(from).push(to);
  }
  const order = new Set();
  function visit(item) {
    if (order.has(item)) return;
    sources.get(item).forEach(visit);
    item.row = Math.max(0, ...sources.get(item).map((source) => source.row + source.rows));
    order.add(item);
  }
  frame.members.forEach(visit);
  frame.rows = Math.max(...frame.members.map((item) => item.row + item.rows));

  const spine = [];
  // A graph ends at its root. A program has many ends.
  const ends = frame.members.filter((item) => !data.isProgram || item.row + item.rows === frame.rows);
  for (let item = ends.at(-1); item; ) {
    spine.unshift(item);
    const nearest = [...new Set(sources.get(item))].filter((source) => source.row + source.rows === item.row);
    item = nearest[(nearest.length - 1) >> 1]; // of parallel branches, the middle one
  }

  // What comes from neither the spine nor outside, and every chip, moves down to what uses it.
  const fed = new Set([...spine, ...passages.filter(({ from }) => !from).map(({ to }) => to)]);
  for (const item of order) if (sources.get(item).some((source) => fed.has(source))) fed.add(item);
  let loose = 0;
  for (const item of [...order].reverse()) {
    const lowest = Math.min(frame.rows, ...targets.get(item).map((target) => target.row)) - item.rows;
    if (item.isLoose) item.row = Math.max(0, lowest - loose++);
    else if (item.isChip || !fed.has(item)) item.row = lowest;
  }
  return spine;
}

// Joins the ends of a passage, through a lane if rows lie between them. A missing end is the frame's border.
function addLane(frame, { edge, from, to }) {
  const row = from ? from.row + from.rows : 0;
  const rows = (to ? to.row : frame.rows) - row;
  const lanes = [];
  if (rows > 0) {
    const label = edge.lanes.length ? undefined : edge.label;
    const half = label ? label.breadth / 2 : 0;
    lanes.push({ isLane: true, label, row, rows, left: half, right: half, above: [], below: [] });
    edge.lanes.push(...lanes);
  }
  const path = [from, ...lanes, to].filter(Boolean);
  path.slice(1).forEach((item, at) => {
    path[at].below.push(item);
    item.above.push(path[at]);
  });
  return lanes;
}

// Gives each member and lane its `x`, and returns how far each row reaches to the left and the right.
function placeColumns(frame, spine) {
  const taken = new Set(spine);
  const free = (items) => items.filter((item) => !taken.has(item)).sort((a, b) => !!a.isLane - !!b.isLane)[0];
  function grow(column) {
    for (let next; (next = free(column.at(-1).below)); taken.add(next)) column.push(next);
    return column;
  }
  const columns = [];
  grow(spine);
  for (const item of [...frame.members, ...frame.lanes].sort((a, b) => a.row - b.row)) {
    if (!taken.has(item)) columns.push(taken.add(item) && grow([item]));
  }
  const extent = (column) => column.at(-1).row + column.at(-1).rows - column[0].row;
  columns.sort((a, b) => extent(a) - extent(b)); // so that a long skip goes round a short one

  const outline = { left: Array(frame.rows).fill(0), right: Array(frame.rows).fill(0) };
  function put(column, x) {
    for (const item of column) {
      item.x = x;
      for (let row = item.row; row < item.row + item.rows; row++) {
        outline.left[row] = Math.max(outline.left[row], item.left - x);
        outline.right[row] = Math.max(outline.right[row], item.right + x);
      }
    }
  }
  put(spine, 0);
  for (const column of columns) {
    const clear = (side, facing) =>
      GAP + Math.max(...column.map((item) => Math.max(...outline[side].slice(item.row, item.row + item.rows)) + item[facing]));
    const placed = column.flatMap((item) => [...item.above, ...item.below]).filter((item) => item.x !== undefined);
    const detour = (x) => placed.reduce((sum, item) => sum + Math.abs(x - item.x), Math.abs(x));
    const [right, left] = [clear("right", "left"), -clear("left", "right")];
    // Other things being equal, branches stand in their order, and a lane on the right.
    const [own, other] = [column[0], spine.find((item) => item.row >= column[0].row)].map((item) => frame.members.indexOf(item));
    const bias = 0 <= own && own < other && parentOf.has(column[0].id) ? 1.05 : 0.8;
    put(column, column[0].keepsLeft || detour(left) < bias * detour(right) ? left : right);
  }
  return outline;
}

// Makes rows and x count from the top frame, and notes what each row must have room for.
function settle(item, row, x, rows) {
  Object.assign(item, { row: row + (item.row ?? 0), x: x + (item.x ?? 0), headers: 0, footers: 0 });
  const last = item.row + item.rows - 1;
  if (item.members) {
    for (const member of [...item.members, ...item.lanes]) {
      settle(member, item.row, item.x, rows);
      if (member.row === item.row) item.headers = Math.max(item.headers, member.headers + 1);
      if (member.row + member.rows - 1 === last) item.footers = Math.max(item.footers, member.footers + 1);
    }
    if (!item.parent) return;
    rows[item.row].headers = Math.max(rows[item.row].headers, item.headers);
    rows[last].footers = Math.max(rows[last].footers, item.footers);
  } else if (!item.isLane) {
    for (const [other, sign] of [[item, 0], [item.before, -1], [item.after, 1]].filter(([other]) => other)) {
      Object.assign(other, { row: item.row, x: item.x + sign * (BESIDE + (item.breadth + other.breadth) / 2) });
      rows[item.row].length = Math.max(rows[item.row].length, other.length);
    }
  }
}

// Gives each edge its `stops`. A line that goes straight on leaves a card at its middle, and the others spread out.
function choosePorts(edges) {
  const fans = new Map();
  for (const edge of edges) {
    const ends = [edge.tail, edge.head].map(({ x, row }) => ({ x, row, rows: 1 }));
    edge.stops = [ends[0], ...edge.lanes.sort((a, b) => a.row - b.row), ends[1]];
    for (const [end, stop, next] of [["tail", ends[0], edge.stops[1]], ["head", ends[1], edge.stops.at(-2)]]) {
      const [card, away] = [edge[end], next.x - stop.x];
      const key = `${card.id} ${end} ${Math.sign(away)}`;
      if (end === "tail" && edge.port !== undefined) stop.x += edge.port;
      else if (Math.abs(away) > 1 && !card.isChip) (fans.get(key) ?? fans.set(key, []).get(key)).push({ card, stop, away });
    }
  }
  for (const fan of fans.values()) {
    fan.sort((a, b) => Math.abs(a.away) - Math.abs(b.away));
    fan.forEach(({ card, stop, away }, at) => {
      const offset = ((card.breadth / 2 - 4) * (at + 1.5)) / (fan.length + 1.5);
      stop.x += Math.sign(away) * Math.min(offset, Math.abs(away));
    });
  }
}

// Gives each row its `y`, and the stretch below it in which lines may bend.
function spaceRows(rows, edges, sideways) {
  for (const { stops } of edges) {
    stops.slice(1).forEach((stop, at) => {
      const row = rows[stop.row - 1];
      row.swerve = Math.max(row.swerve, Math.abs(stop.x - stops[at].x));
    });
  }
  let y = 0;
  rows.forEach((row, at) => {
    const headers = (rows[at + 1]?.headers ?? 0) * (sideways ? PAD : HEADER);
    row.y = y;
    row.bendFrom = y + row.length + Math.max(ARROW, row.footers * PAD);
    row.bendTo = row.bendFrom + (sideways ? 8 : 12) + Math.min(64, 2 * Math.sqrt(row.swerve));
    y = row.bendTo + Math.max(headers, sideways ? 4 : 6);
  });
}

function place(item, rows, sideways) {
  const [first, last] = [rows[item.row], rows[item.row + item.rows - 1]];
  if (item.members) {
    item.y = first.y - item.headers * (sideways ? PAD : HEADER);
    item.length = last.y + last.length + item.footers * PAD - item.y;
    for (const member of [...item.members, ...item.lanes]) place(member, rows, sideways);
  } else if (item.label) {
    const middle = rows[item.row + (item.rows >> 1)];
    Object.assign(item.label, { x: item.x, y: middle.y + (middle.length - item.label.length) / 2 });
  } else if (!item.isLane) {
    for (const card of [item, item.before, item.after].filter(Boolean)) card.y = first.y + (first.length - card.length) / 2;
  }
}

// Points, of which each is level with the one before, straight below it, or reached by a bend.
function route({ tail, head, stops }, rows) {
  const bends = stops.slice(1).flatMap((stop, at) => [
    [stops[at].x, rows[stop.row - 1].bendFrom],
    [stop.x, rows[stop.row - 1].bendTo],
  ]);
  return [[stops[0].x, tail.y + tail.length], ...bends, [stops.at(-1).x, head.y]];
}

function levelRoute({ tail, head }) {
  const [sign, y] = [Math.sign(head.x - tail.x), head.y + head.length / 2];
  return [[tail.x + (sign * tail.breadth) / 2, y], [head.x - (sign * head.breadth) / 2, y]];
}
