// The list of sensors, and the tables. Text enters the page only as text nodes.
"use strict";

const PAGE_SIZE = 8;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null));
  return made;
}

const listed = (words) => element("li", {}, words);
const fact = (name, value, aside) =>
  element("div", {}, element("dt", {}, name), element("dd", {}, value, aside ? element("small", {}, aside) : null));
const fixed = (value, digits, unit = "") => (value === null ? "-" : value.toFixed(digits) + unit);
const naturally = new Intl.Collator("en", { numeric: true }).compare;

const RANKS = { name: () => 0, error: (one) => one.rank ?? -1, drift: (one) => one.drift ?? -1 };

function ago(seconds) {
  const [name, length] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, s]) => seconds >= s) ?? ["s", 1];
  return `${Math.floor(seconds / length)} ${name} ago`;
}

function previewOf(preview) {
  const differs = preview.frozen_label !== null && preview.frozen_label !== preview.label;
  return element(
    "figure",
    { title: `${preview.id}: ${preview.label}${differs ? `. Frozen: ${preview.frozen_label}` : ""}` },
    preview.jpeg && element("img", { src: `data:image/jpeg;base64,${preview.jpeg}`, alt: `Frame ${preview.id}` }),
    element(
      "figcaption", {},
      element("b", {}, preview.label),
      element("span", { className: "quiet" }, fixed(100 * preview.confidence, 0, "% sure")),
      differs ? element("s", {}, preview.frozen_label) : element("span", {}, "\u00a0"),
    ),
  );
}

function drawChanges(changes) {
  byId("changes-card").hidden = !changes;
  if (!changes) return;
  byId("changes-count").textContent =
    `The latest ${changes.frames.length} of ${changes.count.toLocaleString("en")}, with the frozen answer struck out. The column changed in predictions.csv marks them all.`;
  byId("changes").replaceChildren(...changes.frames.map((frame) => {
    const figure = previewOf(frame);
    figure.lastChild.append(element("span", {}, frame.sensor), element("span", {}, frame.id));
    return figure;
  }));
}

function rowOf(sensor, sights, live) {
  const facts = [
    ...["Recent error", "Lifetime error", "Frozen, lifetime"].map((name, n) => fact(name, sensor.errors[n])),
    fact("Drift", fixed(sensor.drift, 3)),
    fact("Health", fixed(sensor.health, 2)),
    fact("Answered", sensor.answered.toLocaleString("en")),
    fact("Rollbacks", String(sensor.rollbacks)),
  ];
  if (sensor.level !== null) facts.push(fact("Level", sensor.level));
  if (sensor.frozen_weight !== null) facts.push(fact("Frozen weight", fixed(sensor.frozen_weight, 2)));
  if (sensor.condition !== null) facts.push(fact("Condition", String(sensor.condition)));
  if (live) {
    facts.push(fact("Lag", sensor.lag === null ? "-" : sensor.lag.toLocaleString("en")));
    if (sensor.silent !== null) facts.push(fact("Last answer", ago(sensor.silent)));
    if (sensor.unsaved !== null) facts.push(fact("Snapshot", ago(sensor.unsaved)));
  }
  const name = element("button", { className: "link", onclick: () => choose(sensor.sensor) }, sensor.sensor);
  const state = element("span", { className: `pill ${sensor.tone}` }, sensor.standing);
  const diagnosis = sensor.diagnosis && element("span", { className: "pill bad" }, sensor.diagnosis);
  return element(
    "article", { className: "sensor" },
    element("div", {}, element("h3", {}, name), state, " ", diagnosis),
    element("dl", {}, ...facts),
    element("div", { className: "sights" }, ...(sights ?? []).map(previewOf)),
  );
}

// The order is settled when it is asked for, so that no row moves while it is being read.
let order = { by: null, places: new Map() };
function inOrder(sensors) {
  const by = Object.hasOwn(RANKS, place("sort")) ? place("sort") : "name";
  if (by !== order.by || by === "name") order = { by, places: new Map() };
  const newcomers = sensors.filter((one) => !order.places.has(one.sensor));
  newcomers.sort((a, b) => RANKS[by](b) - RANKS[by](a) || naturally(a.sensor, b.sensor));
  for (const one of newcomers) order.places.set(one.sensor, order.places.size);
  for (const name of Object.keys(RANKS)) byId(`by-${name}`).ariaPressed = name === by;
  return [...sensors].sort((a, b) => order.places.get(a.sensor) - order.places.get(b.sensor));
}

// Returns the names on the page.
function drawSensors(content, chosen, live) {
  const wanted = (byId("filter").value = place("find") ?? "").toLowerCase();
  const found = inOrder(content.sensors)
    .filter((one) => (chosen === null ? one.sensor.toLowerCase().includes(wanted) : one.sensor === chosen));
  const size = printing ? Math.max(1, found.length) : PAGE_SIZE;
  const last = Math.max(1, Math.ceil(found.length / size));
  const number = Math.max(1, Math.min(parseInt(place("page")) || 1, last));
  const start = (number - 1) * size;
  const shown = found.slice(start, start + size);
  const sights = new Map(content.sights);
  const focused = byId("sensors").contains(document.activeElement) && document.activeElement.textContent;
  byId("sensors").replaceChildren(...shown.map((one) => rowOf(one, sights.get(one.sensor), live)));
  [...byId("sensors").querySelectorAll("button")].find((one) => one.textContent === focused)?.focus({ preventScroll: true });
  byId("sensors-card").hidden = !content.sensors.length;
  byId("order").hidden = chosen !== null || content.sensors.length < 2;
  byId("pager").hidden = chosen !== null || content.sensors.length <= PAGE_SIZE;
  byId("place").textContent = found.length ? `${start + 1}–${start + shown.length} of ${found.length}` : "None";
  Object.assign(byId("previous"), { disabled: number === 1, onclick: () => go({ page: number - 1 }) });
  Object.assign(byId("next"), { disabled: number === last, onclick: () => go({ page: number + 1 }) });
  return shown.map((one) => one.sensor);
}

byId("filter").oninput = (event) => go({ find: event.target.value, page: null });
for (const sort of Object.keys(RANKS)) {
  byId(`by-${sort}`).onclick = () => {
    order.by = null;
    go({ sort, page: null });
  };
}

function tableOf({ title, caption, headers, rows, footer, prose }) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const table = element(
    "table", { className: prose ? "prose" : "" },
    element("thead", {}, line("th", headers)),
    element("tbody", {}, ...rows.map((row) => line("td", row))),
    footer ? element("tfoot", {}, line("td", footer)) : null,
  );
  return element(
    "section", { className: "card" },
    element("h2", {}, title),
    element("div", { className: "scroll", tabIndex: 0 }, table),
    caption ? element("p", { className: "quiet" }, caption) : null,
  );
}

function drawTables(tables) {
  const boxes = () => [...byId("tables").querySelectorAll(".scroll")];
  const scrolled = boxes().map((box) => [box.scrollLeft, box.scrollTop]);
  byId("tables").replaceChildren(...tables.map(tableOf));
  boxes().forEach((box, n) => scrolled[n] && box.scrollTo(...scrolled[n]));
}
