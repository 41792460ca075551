// The panel: the step of backward, the selected card, and the findings.

const MOST_LISTED = 24; // vertices of one card
const joined = (...parts) => parts.filter(Boolean).join("  ·  ");
const pairs = (entries) => make("dl", "", ...entries.flatMap(([name, value]) => [make("dt", name), make("dd", value)]));
const findingText = (finding) => `${finding.fault ? "✖" : "⚠"} ${finding.text}`;

function button(text, action) {
  const element = make("button", text);
  element.addEventListener("click", action);
  return element;
}

// `setOpen(id, isOpen)` is what its buttons do.
function fillPanel(setOpen) {
  const step = currentStep();
  const shown = shownFor(state.selection);
  byId("rule").replaceChildren(...(step === Infinity ? [] : describeStep(runningOp())));
  byId("details").replaceChildren(...(state.selection ? describeSelection(shown, step, setOpen) : []));
}

function describeStep(index) {
  if (index === undefined) {
    const root = data.vertices[data.steps[0]];
    const seed = root.grad?.summary.length === 1 ? [make("pre", `${root.name}.grad = ${root.grad.summary[0][1]}`)] : [];
    return [make("h2", `Backward starts at ${root.name}`), ...seed, make("p", "Press → to take a step.")];
  }
  const vertex = data.vertices[index];
  const where = joined(vertex.path, vertex.sources[0]?.[0]);
  return [make("h2", `${vertex.name} = ${vertex.op}`), make("p", where), ...vertex.sends.map((line) => make("pre", line))];
}

// The group that `c` closes: the frame itself, or the one around the card.
function groupToClose(id) {
  const item = state.items.get(id);
  return (item?.members ? id : item?.parent?.id) || undefined;
}

function describeSelection(id, step, setOpen) {
  const { card: chosen, vertex } = state.selection;
  const indices = (chosen ? data.cards[chosen].vertices : [vertex]).filter((index) => index in data.vertices);
  const card = data.cards[id];
  const ops = card ? card.span[1] - card.span[0] : 0;
  const name = card && (data.frames[id]?.name ?? card.name.replace(/^[▸✖ ]+/, ""));
  const parts = [];
  const hasHeading = card && !isRemark(id) && (chosen ? indices.length !== 1 || ops > 1 || name !== data.vertices[indices[0]].name : ops > 1);
  if (hasHeading) parts.push(make("h2", name), make("p", joined(card.detail, ops > 1 && `${ops.toLocaleString("en")} ${card.vertices.length ? "ops" : "kernels"}`)));

  const buttons = [];
  if (id in data.frames && !state.opened.has(id)) buttons.push(button(`Open ${name}`, () => setOpen(id, true)));
  else if (ops > 1 && !(id in data.frames)) parts.push(make("p", "The page has no room for what is inside. Draw it again with expand=."));
  const around = groupToClose(id);
  if (around) buttons.push(button(`Close ${data.frames[around].name}`, () => setOpen(around, false)));

  const concerns = ({ vertex, text }) => (indices.includes(vertex) || (ops && holds(id, vertex))) && data.vertices[vertex]?.absent !== text;
  const remarks = data.findings.filter(concerns).slice(0, 3).map((f) => make(`p.finding${f.fault ? ".fault" : ""}`, findingText(f)));
  const described = indices.slice(0, MOST_LISTED).flatMap((index) => describeVertex(index, step, card));
  if (!hasHeading) return [described[0], ...buttons, ...remarks, ...described.slice(1)].filter(Boolean);
  if (!indices.length && ops > 1) return [...parts, ...buttons];
  const relation = chosen !== id ? "selected, inside it" : ops > 1 ? "its last op" : ops ? "its op" : "in it";
  return [...parts, ...buttons, ...remarks, make("h3", relation), ...described];
}

// The sum that a scalar's card shows while its contributions land.
function sumSoFar(index, step, card) {
  const cells = card?.vertices[0] === index ? card.rows.flatMap(([, right]) => right) : [];
  const timeline = cells.map((cell) => cell[5]).find((entries) => entries.length > 1);
  return timeline && entryAt(timeline, step)?.[1];
}

function describeVertex(index, step, card) {
  const vertex = data.vertices[index];
  if (vertex.facts) return [make("h2", vertex.name), pairs(vertex.facts)]; // a compiled program's kernel
  const facts = [["op", vertex.op], ["module", vertex.path], ["type", vertex.type]].filter(([, value]) => value);
  const parts = [make("h2", vertex.name)];
  if (vertex.absent) parts.push(make("p.why", vertex.absent));
  parts.push(pairs(facts));
  vertex.sources.forEach(([place, line], at) => {
    const heading = at ? "called from" : vertex.home === index ? "source" : "first used at";
    parts.push(make("h3", heading), make("pre", `${place}\n${line}`));
  });
  parts.push(make("h3", "value"), vertex.value ? pairs(vertex.value.summary) : make("p", "not recorded"));

  const grad = vertex.complete <= step ? vertex.grad : null;
  const landed = vertex.received.filter(([from]) => from <= step).map(([, name, part]) => [`from ${name}`, part]);
  const soFar = sumSoFar(index, step, card);
  if (grad) parts.push(make("h3", "gradient"), pairs(grad.summary));
  else if (vertex.grad && soFar) parts.push(make("h3", "gradient"), pairs([["so far", soFar]]));
  else if (vertex.grad) parts.push(make("h3", "gradient"), make("p", landed.length ? "not complete yet" : "not reached yet"));
  if (landed.length) parts.push(make("h3", "contributions received"), pairs(landed));
  if (vertex.sends.length && vertex.step <= step) {
    parts.push(make("h3", "contributions sent"), ...vertex.sends.map((line) => make("pre", line)));
  }
  for (const [name, figures] of [["value", vertex.value], ["gradient", grad]]) {
    if (figures?.elements) parts.push(make("h3", `elements of the ${name}`), make("pre", figures.elements));
  }
  return parts;
}

// `goTo(target)` is what a finding does when it is chosen.
function listFindings(goTo) {
  if (data.findings.length) byId("findings").append(make("h2", "Findings"));
  for (const finding of data.findings) {
    const entry = button(findingText(finding), () => goTo({ vertex: finding.vertex }));
    entry.classList.toggle("fault", finding.fault);
    byId("findings").append(entry);
  }
  byId("alarm").hidden = !data.findings.length;
  byId("alarm").textContent = `${data.findings.some((finding) => finding.fault) ? "✖" : "⚠"} ${data.findings.length}`;
}
