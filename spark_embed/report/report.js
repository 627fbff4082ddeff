// Words reach the document only as text nodes, and reach plotly only escaped.
"use strict";

const CONFIG = { responsive: true, displayModeBar: false, doubleClick: false };
const LAYOUT = {
  margin: { l: 56, r: 12, t: 16, b: 44 },
  font: { family: "system-ui, sans-serif", size: 12, color: "#46536a" },
  colorway: ["#2f6fdb"],
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  hovermode: "closest",
  showlegend: false,
  dragmode: false, // or a chart would take a swipe that is meant to scroll the page
};
const LISTED_MATCHES = 8;

const byId = (id) => document.getElementById(id);

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

function explore(content) {
  const { words, points, listed, neighbours, command, scope } = content;
  const ids = words.slice(0, listed).map((_, id) => id);
  const key = (text) => text.trim().toLowerCase().replace(/\s+/g, "_");
  const keys = ids.map((id) => key(words[id]));
  const pin = wordMap(byId("map"), content, follow);

  // Scrolls no further than it takes to show the first neighbours and, above them, `top`.
  function reveal(top) {
    const last = byId("neighbours").querySelector("li:nth-child(5)") ?? byId("about");
    for (const part of [last, top]) part.scrollIntoView({ block: "nearest" });
  }

  function lookUp(word) {
    const quoted = /^[\p{L}\p{N}_]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
    return element("code", `${command} ${word.startsWith("-") ? "-- " : ""}${quoted}`);
  }

  function link(id) {
    const button = element("button", words[id]);
    button.addEventListener("click", () => follow(id));
    return button;
  }

  function column(model, near) {
    const items = (near ?? []).flatMap((other, at) =>
      at % 2 ? [] : [element("li", link(other), element("data", (near[at + 1] / 100).toFixed(2)))]);
    const absence = near === null ? "It lacks this word." : "Listed only for words on the map.";
    return element("div", element("h3", model), near ? element("ol", ...items) : absence);
  }

  function show(word, id, ...about) {
    pin(id !== null && id < points.length ? id : null);
    byId("chosen").textContent = word;
    byId("about").replaceChildren(...about);
    const models = id === null ? [] : Object.entries(neighbours);
    byId("neighbours").replaceChildren(...models.map(([model, lists]) => column(model, lists[id])));
  }

  const showAbsent = (word) =>
    show(word, null, "This word is not on the map, nor among this report's words. To look it up in the store:", lookUp(word));

  function choose(id) {
    if (id >= listed) return showAbsent(words[id]);
    if (id < points.length) return show(words[id], id, `Its neighbours by cosine, among ${scope} words.`);
    const about = `This word is not on the map. These are its neighbours among the report's ${listed.toLocaleString("en")} words. To search all:`;
    show(words[id], id, about, lookUp(words[id]));
  }

  function follow(id) {
    byId("search").value = "";
    byId("matches").replaceChildren();
    choose(id);
    reveal(byId("chosen"));
  }

  // Only the word that was typed is chosen. Words that merely contain it are offered.
  byId("search").addEventListener("input", ({ target }) => {
    const typed = key(target.value);
    const closeness = (id) => (words[id] === target.value.trim()) + (keys[id] === typed) + keys[id].startsWith(typed);
    const matches = typed ? ids.filter((id) => keys[id].includes(typed)).sort((a, b) => closeness(b) - closeness(a)) : [];
    if (keys[matches[0]] === typed) choose(matches.shift());
    else if (typed) showAbsent(target.value.trim());
    byId("matches").replaceChildren(...(matches.length ? ["Other words: "] : []), ...matches.slice(0, LISTED_MATCHES).map(link));
    reveal(target);
  });

  // The very commonest words are articles and the like, whose neighbours say little.
  choose(Math.floor(points.length / 10));
}

const drawn = [...document.querySelectorAll(".chart")].map((chart) => {
  const { traces, layout } = JSON.parse(chart.firstChild.textContent);
  return Plotly.newPlot(chart, traces, { ...LAYOUT, ...layout }, CONFIG);
});
if (byId("words")) explore(JSON.parse(byId("words").textContent));
Promise.all(drawn).then(() => document.body.classList.add("drawn"));
