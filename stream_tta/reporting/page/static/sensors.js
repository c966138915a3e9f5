// The list of sensors, and the tables. Text enters the page only as text nodes.
"use strict";

const PAGE_SIZE = 8;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null));
  return made;
}

const fact = (name, value) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
const fixed = (value, digits, unit = "") => (value === null ? "-" : value.toFixed(digits) + unit);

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

function rowOf(sensor, sights, live) {
  const facts = [
    fact("Error", fixed(sensor.error, 1, "%")),
    fact("Frozen", fixed(sensor.frozen_error, 1, "%")),
    fact("Drift", fixed(sensor.drift, 3)),
    fact("Health", fixed(sensor.health, 2)),
    fact("Answered", sensor.answered.toLocaleString("en")),
    fact("Rollbacks", String(sensor.rollbacks)),
  ];
  if (sensor.frozen_weight !== null) facts.push(fact("Frozen weight", fixed(sensor.frozen_weight, 2)));
  if (sensor.condition !== null) facts.push(fact("Condition", String(sensor.condition)));
  if (live) {
    facts.push(fact("Lag", sensor.lag === null ? "-" : sensor.lag.toLocaleString("en")));
    if (sensor.silent !== null) facts.push(fact("Last answer", ago(sensor.silent)));
    if (sensor.unsaved !== null) facts.push(fact("Snapshot", ago(sensor.unsaved)));
  }
  const state = element("span", { className: sensor.state === "adapting" ? "pill good" : "pill" }, sensor.state.replace(/^frozen$/, "paused"));
  return element(
    "article", { className: "sensor" },
    element("div", {}, element("h3", {}, sensor.sensor), state),
    element("dl", {}, ...facts),
    element("div", { className: "sights" }, ...(sights ?? []).map(previewOf)),
  );
}

// Returns the names on the page, and the page's number, which it keeps within bounds.
function drawSensors(content, page, live) {
  const wanted = byId("filter").value.toLowerCase();
  const found = content.sensors
    .filter((one) => one.sensor.toLowerCase().includes(wanted))
    .sort((a, b) => b.drift - a.drift);
  const last = Math.max(0, Math.ceil(found.length / PAGE_SIZE) - 1);
  const number = Math.max(0, Math.min(page, last));
  const start = number * PAGE_SIZE;
  const shown = found.slice(start, start + PAGE_SIZE);
  const sights = new Map(content.sights);
  byId("sensors").replaceChildren(...shown.map((one) => rowOf(one, sights.get(one.sensor), live)));
  byId("sensors-card").hidden = !content.sensors.length;
  byId("pager").hidden = content.sensors.length <= PAGE_SIZE;
  byId("place").textContent = found.length ? `${start + 1}–${start + shown.length} of ${found.length}` : "None";
  byId("previous").disabled = number === 0;
  byId("next").disabled = number === last;
  return [shown.map((one) => one.sensor), number];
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
