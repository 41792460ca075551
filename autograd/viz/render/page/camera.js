// Which part of the picture is on the stage. A box is { left, top, width, height } in the picture's pixels.

const stage = byId("stage");
const LEGIBLE = 0.85; // the least scale of a first picture
const MARGIN = 8;
const camera = { x: 0, y: 0, scale: 1 }; // where the picture's origin is on the stage, and how large it is drawn

function aim(change) {
  Object.assign(camera, change);
  byId("world").style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.scale})`;
}

const pan = (dx, dy) => aim({ x: camera.x + dx, y: camera.y + dy });

function zoom(factor, clientX, clientY) {
  const frame = stage.getBoundingClientRect();
  const x = clientX === undefined ? frame.width / 2 : clientX - frame.left;
  const y = clientY === undefined ? frame.height / 2 : clientY - frame.top;
  const scale = Math.min(8, Math.max(0.005, camera.scale * factor));
  const ratio = scale / camera.scale;
  aim({ scale, x: x + (camera.x - x) * ratio, y: y + (camera.y - y) * ratio });
}

// All of a box or, if that would be under the `smallest` scale, the start of its spine.
function fit(box, smallest = 0) {
  const [width, height] = [stage.clientWidth - 2 * MARGIN, stage.clientHeight - 2 * MARGIN];
  const across = data.sideways ? height / box.height : width / box.width;
  const whole = Math.min(1.4, width / box.width, height / box.height);
  const scale = whole >= smallest ? whole : Math.max(smallest, Math.min(1, across));
  function offset(room, start, size, isAcross) {
    const [first, last] = [-start * scale, room - (start + size) * scale]; // with one end at the stage's edge
    return MARGIN + (first <= last ? (first + last) / 2 : isAcross ? Math.min(first, Math.max(last, room / 2)) : first);
  }
  aim({ scale, x: offset(width, box.left, box.width, !data.sideways), y: offset(height, box.top, box.height, data.sideways) });
}

// Brings a box to the middle of the stage, unless it can be seen as it is.
function reveal(box) {
  const shift = (start, size, room) => (start >= 0 && start + size <= room ? 0 : Math.max(0, room - size) / 2 - start);
  pan(
    shift(camera.x + box.left * camera.scale, box.width * camera.scale, stage.clientWidth),
    shift(camera.y + box.top * camera.scale, box.height * camera.scale, stage.clientHeight),
  );
}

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
