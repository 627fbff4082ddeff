// The map of words. It is drawn here, not by plotly, whose text labels can be neither measured nor clicked.
"use strict";

const REGION_COLOURS = "#5b8fe6 #f0a067 #4db89a #d877a4 #9d86e0 #c9b04a #63bcd4 #e07d78 #8dba5f #909bad".split(" ");
const DOUBLE_CLICK_MS = 400;
// In pixels.
const LABEL_HEIGHT = 16, LABEL_GAP = 7, REACH = 14, SHORTEST_DRAG = 8;

function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

// Calls `picked` with the word that the reader clicks. Returns the function that pins a word, or none for null.
function wordMap(area, { words, counts, points, regions }, picked) {
  const ids = points.map((_, id) => id);
  const dots = ids.map((id) => shape("circle", { class: "point", r: 3, fill: REGION_COLOURS[regions[id]] }));
  const names = shape("g", {}), frame = shape("rect", { class: "frame" }), tip = byId("tip");
  const picture = shape("svg", {}, shape("g", {}, ...dots), names, frame);
  area.prepend(picture);
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = getComputedStyle(picture).font;
  const widths = ids.map((id) => ruler.measureText(words[id]).width + 6);

  const whole = [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]);
    const low = Math.min(...values), high = Math.max(...values), gap = (high - low) * 0.06 || 1;
    return [low - gap, high + gap];
  });
  let view = whole, pinned = null, spots = [], labels = [];
  const size = () => [area.clientWidth, area.clientHeight];
  const inView = (id) => view.every(([low, high], axis) => low < points[id][axis] && points[id][axis] < high);

  // The commonest words in view whose labels leave each other room, so zooming in names more of them.
  function placeLabels([width]) {
    const placed = [];
    for (const id of (pinned === null ? ids : [pinned, ...ids]).filter(inView)) {
      const [x, y] = spots[id];
      const left = Math.max(0, Math.min(x - widths[id] / 2, width - widths[id]));
      const top = y < LABEL_HEIGHT + 4 ? y + 4 : y - LABEL_HEIGHT - 4;
      const crowds = (other) =>
        Math.abs(other.top - top) < LABEL_HEIGHT + LABEL_GAP &&
        left < other.left + widths[other.id] + LABEL_GAP && other.left < left + widths[id] + LABEL_GAP;
      if (!placed.some(crowds)) placed.push({ id, left, top });
    }
    return placed;
  }

  function draw() {
    const pixels = size();
    spots = points.map((point) => view.map(([low, high], axis) => (point[axis] - low) / (high - low) * pixels[axis]));
    dots.forEach((dot, id) => {
      [dot.cx.baseVal.value, dot.cy.baseVal.value] = spots[id];
      dot.classList.toggle("pinned", id === pinned);
    });
    labels = placeLabels(pixels);
    names.replaceChildren(...labels.map(({ id, left, top }) =>
      shape("g", { class: id === pinned ? "label pinned" : "label" },
        shape("rect", { x: left, y: top, width: widths[id], height: LABEL_HEIGHT, rx: 3 }),
        shape("text", { x: left + widths[id] / 2, y: top + 12 }, words[id]))));
  }

  function show(ranges) {
    view = ranges;
    draw();
  }

  function zoom(factor) {
    const middle = pinned !== null && inView(pinned) ? points[pinned] : view.map(([low, high]) => (low + high) / 2);
    const half = (axis) => (view[axis][1] - view[axis][0]) * factor / 2;
    const isWider = 2 * half(0) >= whole[0][1] - whole[0][0];
    show(isWider ? whole : middle.map((at, axis) => [at - half(axis), at + half(axis)]));
  }

  function place({ clientX, clientY }) {
    const { left, top } = area.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  // A label wins over the dots that lie under it.
  function wordAt([x, y]) {
    const label = labels.find(({ id, left, top }) => left <= x && x <= left + widths[id] && top <= y && y <= top + LABEL_HEIGHT);
    if (label) return label.id;
    const distance = (id) => Math.hypot(spots[id][0] - x, spots[id][1] - y);
    const nearest = ids.reduce((best, id) => (distance(id) < distance(best) ? id : best));
    return distance(nearest) <= REACH ? nearest : null;
  }

  function hover(at) {
    const id = at && wordAt(at);
    tip.hidden = id === null;
    picture.style.cursor = id === null ? "" : "pointer";
    if (id !== null) tip.textContent = words[id] + (counts[id] ? ` · count ${counts[id].toLocaleString("en")}` : "");
  }

  // Only a mouse drags; a finger scrolls the page.
  let start = null, wasDragged = false, waiting;
  const corners = (end) => end.map((at, axis) => [Math.min(at, start[axis]), Math.max(at, start[axis])]);
  const outline = ([[x, right], [y, bottom]]) =>
    Object.entries({ x, y, width: right - x, height: bottom - y }).forEach((pair) => frame.setAttribute(...pair));
  picture.addEventListener("pointerdown", (event) => {
    wasDragged = false;
    if (event.pointerType !== "mouse" || event.button) return;
    start = place(event);
    picture.setPointerCapture(event.pointerId);
  });
  picture.addEventListener("pointermove", (event) => (start ? outline(corners(place(event))) : hover(place(event))));
  picture.addEventListener("pointerleave", () => hover(null));
  picture.addEventListener("pointerup", (event) => {
    if (!start) return;
    const box = corners(place(event)), pixels = size();
    const isLong = box.map(([from, to]) => to - from >= SHORTEST_DRAG);
    start = null;
    wasDragged = isLong.includes(true);
    outline([[0, 0], [0, 0]]);
    if (isLong.includes(false)) return;
    show(view.map(([low, high], axis) => box[axis].map((at) => low + at / pixels[axis] * (high - low))));
  });
  // A click waits to see whether it is half of a double-click.
  picture.addEventListener("click", (event) => {
    clearTimeout(waiting);
    const id = wordAt(place(event));
    if (event.detail > 1) show(whole);
    else if (!wasDragged && id !== null) waiting = setTimeout(() => picked(id), DOUBLE_CLICK_MS);
  });
  byId("zoom-in").addEventListener("click", () => zoom(0.5));
  byId("zoom-out").addEventListener("click", () => zoom(2));
  new ResizeObserver(draw).observe(area);

  return (id) => {
    pinned = id;
    show(id === null || inView(id) ? view : whole);
  };
}
