// Words reach the document only as text nodes, and reach plotly only as `labels`, which are escaped already.
"use strict";

const CONFIG = { responsive: true, displayModeBar: false };
const LAYOUT = {
  margin: { l: 56, r: 12, t: 16, b: 44 },
  font: { family: "system-ui, sans-serif", size: 12, color: "#46536a" },
  colorway: ["#2f6fdb"],
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  hovermode: "closest",
  showlegend: false,
};
const REGION_COLOURS = "#5b8fe6 #f0a067 #4db89a #d877a4 #9d86e0 #c9b04a #63bcd4 #e07d78 #8dba5f #909bad".split(" ");
const LABEL_COLUMNS = 12, LABEL_ROWS = 14, LISTED_MATCHES = 8;

const byId = (id) => document.getElementById(id);

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

async function drawMap({ words, labels, counts, points, regions, neighbours }) {
  const map = byId("map");
  const ids = words.map((_, id) => id);
  const idOf = new Map(ids.map((id) => [words[id], id]).reverse());
  let chosen = null, matches = [];

  const trace = (some, options) => ({
    x: some.map((id) => points[id][0]),
    y: some.map((id) => points[id][1]),
    text: some.map((id) => labels[id]),
    customdata: some,
    mode: "markers",
    hoverinfo: "skip",
    textposition: "top center",
    ...options,
  });
  const everyWord = trace(ids, {
    hoverinfo: "text",
    hovertext: ids.map((id) => labels[id] + (counts[id] ? `<br>count ${counts[id].toLocaleString("en")}` : "")),
    marker: { size: 6, opacity: 0.6, color: regions.map((region) => REGION_COLOURS[region]) },
  });
  const extent = (axis) => {
    const values = points.map((point) => point[axis]);
    const low = Math.min(...values), high = Math.max(...values), gap = (high - low) * 0.05 || 1;
    return [low - gap, high + gap];
  };
  const layout = {
    ...LAYOUT,
    margin: { l: 0, r: 0, t: 0, b: 0 },
  };
  const zoomOut = () => {
    layout.xaxis = { visible: false, range: extent(0) };
    layout.yaxis = { visible: false, range: extent(1) };
  };
  const inView = (id) =>
    [layout.xaxis.range, layout.yaxis.range].every(([low, high], axis) => low < points[id][axis] && points[id][axis] < high);

  // The commonest words in view that leave each other room, so zooming in names more of them.
  function named() {
    const [left, right] = layout.xaxis.range, [bottom, top] = layout.yaxis.range;
    const width = (right - left) / LABEL_COLUMNS * 0.8, height = (top - bottom) / LABEL_ROWS * 0.5;
    const taken = chosen === null ? [] : [chosen];
    for (const id of ids) {
      const [x, y] = points[id];
      const crowds = (other) => Math.abs(points[other][0] - x) < width && Math.abs(points[other][1] - y) < height;
      if (inView(id) && !taken.some(crowds)) taken.push(id);
    }
    return taken.filter((id) => id !== chosen);
  }

  function redraw() {
    const ringed = { size: 11, symbol: "circle-open", color: "#17233a" };
    const traces = [everyWord, trace(named(), { mode: "text", textfont: { size: 11 } }), trace(matches, { marker: ringed })];
    const pin = (id) => ({
      x: points[id][0], y: points[id][1], text: labels[id], ax: 0, ay: -30, arrowcolor: "#17233a",
      bgcolor: "#17233a", borderpad: 4, font: { color: "#fff", size: 13 },
    });
    layout.annotations = chosen === null ? [] : [pin(chosen)];
    return Plotly.react(map, traces, layout, { ...CONFIG, doubleClick: false, showTips: false });
  }

  function link(word) {
    if (!idOf.has(word)) return element("bdi", word);
    const button = element("button", word);
    button.addEventListener("click", () => choose(idOf.get(word)));
    return button;
  }

  function choose(id) {
    chosen = id;
    if (!inView(id)) zoomOut();
    byId("chosen").textContent = words[id];
    const columns = Object.entries(neighbours).map(([method, lists]) => {
      const items = lists[id]?.map(([word, cosine]) => element("li", link(word), element("data", cosine.toFixed(2))));
      return element("div", element("h3", method), items ? element("ol", ...items) : "It lacks this word.");
    });
    byId("neighbours").replaceChildren(...columns);
    return redraw();
  }

  byId("search").addEventListener("input", ({ target }) => {
    const key = (text) => text.trim().toLowerCase().replace(/\s+/g, "_");
    const typed = key(target.value);
    const closeness = (id) => (words[id] === target.value) + (key(words[id]) === typed) + key(words[id]).startsWith(typed);
    matches = typed ? ids.filter((id) => key(words[id]).includes(typed)) : [];
    matches = matches.sort((a, b) => closeness(b) - closeness(a)).slice(0, LISTED_MATCHES);
    const listed = matches.map((id) => link(words[id]));
    byId("matches").replaceChildren(...(typed && !listed.length ? ["No word on the map matches."] : listed));
    matches.length ? choose(matches[0]) : redraw();
  });

  zoomOut();
  // The very commonest words are articles and the like, whose neighbours say little.
  await choose(Math.floor(words.length / 10));
  map.on("plotly_click", (event) => choose(event.points[0].customdata));
  map.on("plotly_relayout", redraw);
  map.on("plotly_doubleclick", () => {
    zoomOut();
    redraw();
  });
}

const drawn = [...document.querySelectorAll(".chart")].map((chart) => {
  const { traces, layout } = JSON.parse(chart.firstChild.textContent);
  return Plotly.newPlot(chart, traces, { ...LAYOUT, ...layout }, CONFIG);
});
if (byId("words")) drawn.push(drawMap(JSON.parse(byId("words").textContent)));
Promise.all(drawn).then(() => document.body.classList.add("drawn"));
