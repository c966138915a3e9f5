// Fills the page: once from a report's own data, or again and again from the server.
"use strict";

const POLL_MS = 2000;
const PATIENCE_MS = 12000;
const report = byId("data") && JSON.parse(byId("data").textContent);

const plotlyLoaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

let content = report;
let page = 0;
let onPage = [];
let asked = 0;
let timer;

const chosenSensor = () => (byId("sensor").selectedIndex > 0 ? byId("sensor").value : null);

// A part is drawn again only if it has changed, so that a selection or an open list survives.
const drawn = new Map();
function ifChanged(part, value, drawPart) {
  const text = JSON.stringify(value);
  if (drawn.get(part) === text) return null;
  drawn.set(part, text);
  return drawPart(value);
}

function drawChoice(names) {
  const chosen = chosenSensor();
  const options = names.map((name) => new Option(name, name, false, name === chosen));
  byId("sensor").replaceChildren(new Option("all sensors", ""), ...options);
  byId("choice").hidden = names.length < 2;
}

async function draw() {
  document.title = `${content.title} · stream-tta`;
  byId("title").textContent = content.title;
  byId("about").textContent = content.about;
  byId("warnings").replaceChildren(...content.warnings.map((words) => element("p", { className: "warning" }, words)));
  byId("why-empty").textContent = content.empty;
  byId("empty").hidden = !content.empty;
  byId("content").hidden = Boolean(content.empty);
  if (!content.empty) {
    Object.assign(byId("verdict"), { textContent: content.verdict, className: content.tone });
    byId("tiles").replaceChildren(...content.tiles.map((tile) => fact(...tile)));
    byId("notes").replaceChildren(...content.notes.map((note) => element("li", {}, note)));
    ifChanged("choice", content.sensors.map((one) => one.sensor), drawChoice);
    ifChanged("tables", content.tables, drawTables);
    ifChanged("manifest", content.manifest, (it) => (byId("manifest").textContent = JSON.stringify(it, null, 2)));
    [onPage, page] = drawSensors(content, page, !report);
    await plotlyLoaded;
    const chart = new Map(content.charts).get(chosenSensor()) ?? content.chart;
    const revision = `${chosenSensor()} ${byId("recent").checked}`;
    await ifChanged("charts", [chart, innerWidth], () => drawCharts(chart, revision));
    await ifChanged("blocks", content.blocks, drawBlocks);
  }
  document.body.dataset.drawn = "";
}

function connection(words, tone, fault) {
  Object.assign(byId("connection"), { textContent: words, className: `pill ${tone}` });
  Object.assign(byId("fault"), { textContent: fault, hidden: !fault });
  byId("content").classList.toggle("stale", Boolean(fault));
}

async function ask() {
  const query = new URLSearchParams(onPage.map((name) => ["sight", name]));
  if (chosenSensor() !== null) query.set("sensor", chosenSensor());
  if (byId("recent").checked) query.set("recent", "");
  try {
    const response = await fetch(`state?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return await response.json();
  } catch {
    return { fault: "The dashboard's server does not answer" };
  }
}

async function poll() {
  clearTimeout(timer);
  const [turn, wanted] = [++asked, onPage];
  const answer = await ask();
  if (turn !== asked) return;
  if (answer.fault && content?.finished) {
    await draw();
    return;
  }
  if (!answer.finished) timer = setTimeout(poll, POLL_MS);
  if (answer.fault) {
    const since = content ? "These figures are the last that came. " : "";
    connection("Disconnected", "bad", `${answer.fault.replace(/\.$/, "")}. ${since}Trying again.`);
    return;
  }
  content = answer;
  connection(content.finished ? "Finished" : "Live", content.finished ? "" : "good");
  await draw();
  if (turn === asked && onPage.some((name) => !wanted.includes(name))) {
    clearTimeout(timer);
    timer = setTimeout(poll, wanted.length ? POLL_MS / 4 : 0);  // for their frames
  }
}

function refresh() {
  if (!content) return;
  [onPage, page] = drawSensors(content, page, !report);
  if (report) draw();
  else poll();
}

function turnTo(number) {
  page = number;
  refresh();
}

byId("sensor").onchange = byId("recent").onchange = refresh;
byId("filter").oninput = () => turnTo(0);
byId("previous").onclick = () => turnTo(page - 1);
byId("next").onclick = () => turnTo(page + 1);
addEventListener("resize", () => content && draw());
byId("range").hidden = Boolean(report);
if (report) connection("Report", "");
(report ? draw : poll)();
