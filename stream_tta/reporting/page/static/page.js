// Fills the page: once from a report's own data, or again and again from the server.
"use strict";

const POLL_MS = 2000;
const PATIENCE_MS = 12000;
const SHOWN_BANNERS = 5;
const report = byId("data") && JSON.parse(byId("data").textContent);

let content = report;
let onPage = [];
let asked = 0;
let askedFor;
let timer;

// A part is drawn again only if it has changed, so that a selection or an open list survives.
const drawn = new Map();
function ifChanged(part, value, drawPart) {
  const text = JSON.stringify(value);
  if (drawn.get(part) === text) return null;
  drawn.set(part, text);
  return drawPart(value);
}

// The figures name their own sensor, so that no name can stand over another's curves.
const shownScope = () => new Map(content.scopes).get(place("sensor")) ?? content;

function drawChoice(names) {
  const options = [...names].sort(naturally).map((name) => new Option(name, name));
  byId("sensor").replaceChildren(new Option("all sensors", ""), ...options);
  byId("choice").hidden = names.length < 2;
}

function drawBanners([troubles, firing, warnings, narrow]) {
  const banners = [
    ...[...troubles, ...firing].map((words) => element("p", { className: "alert", role: "alert" }, words)),
    ...warnings.map((words) => element("p", { className: "warning" }, words)),
  ];
  const rest = banners.splice(narrow ? 1 : SHOWN_BANNERS);
  const open = Boolean(byId("warnings").querySelector("details")?.open);
  const more = element("details", { open }, element("summary", {}, `And ${rest.length} more`), ...rest);
  byId("warnings").replaceChildren(...banners, ...(rest.length ? [more] : []));
}

function drawWords(scope) {
  document.title = `${content.title} · stream-tta`;
  byId("title").textContent = scope.sensor === null ? content.title : `${content.title}: ${scope.sensor}`;
  byId("about").textContent = content.about;
  ifChanged("banners", [content.troubles, scope.firing, scope.warnings, innerWidth < 600], drawBanners);
  Object.assign(byId("ended"), { hidden: !content.report, textContent: `This run has ended. Its report is ${content.report}` });
  byId("range").hidden = Boolean(report || content.finished);
  ifChanged("changes", scope.changes ?? null, drawChanges);
  ifChanged("empty", content.empty ?? [], (steps) => byId("why-empty").replaceChildren(...steps.map(listed)));
  byId("empty").hidden = !content.empty;
  byId("content").hidden = Boolean(content.empty);
  Object.assign(byId("verdict"), { textContent: scope.verdict, className: scope.tone });
  byId("tiles").replaceChildren(...scope.tiles.map((tile) => fact(...tile)));
  byId("notes").replaceChildren(...scope.notes.map(listed));
  ifChanged("choice", content.sensors.map((one) => one.sensor), drawChoice);
  byId("sensor").value = scope.sensor ?? "";
  byId("recent").checked = place("recent") !== null;
  byId("repeat").hidden = !content.command;
  ifChanged("command", content.command, (it) => (byId("command").textContent = it));
  ifChanged("tables", scope.tables, drawTables);
  ifChanged("manifest", content.manifest, (it) => (byId("manifest").textContent = JSON.stringify(it, null, 2)));
  onPage = drawSensors(content, scope.sensor, !report);
}

// It starts all of its drawing before it waits for any, since a printer does not wait.
async function draw() {
  if (!content) return;
  const scope = shownScope();
  drawWords(scope);
  if (!window.Plotly) return;
  const room = [innerWidth, printing];
  await Promise.all(content.empty || touching ? [] : [
    ifChanged("charts", [scope.chart, place("from"), place("to"), room], () => drawCharts(scope.chart)),
    ifChanged("blocks", [content.blocks, room], () => drawBlocks(content.blocks)),
  ]);
  document.body.dataset.drawn = "";
}

function connection(words, tone, fault) {
  Object.assign(byId("connection"), { textContent: words, className: `pill ${tone}` });
  Object.assign(byId("fault"), { textContent: fault, hidden: !fault });
  byId("content").classList.toggle("stale", Boolean(fault));
}

function question() {
  const query = new URLSearchParams(onPage.map((name) => ["sight", name]));
  for (const name of ["sensor", "recent"]) if (place(name) !== null) query.set(name, place(name));
  return `state?${query}`;
}

async function ask() {
  try {
    const response = await fetch((askedFor = question()), { signal: AbortSignal.timeout(PATIENCE_MS) });
    return await response.json();
  } catch {
    return { fault: "The dashboard's server does not answer" };
  }
}

async function poll() {
  clearTimeout(timer);
  const turn = ++asked;
  const answer = await ask();
  if (turn !== asked || (answer.fault && content?.finished)) return;
  if (!answer.finished) timer = setTimeout(poll, POLL_MS);
  if (answer.fault) {
    const since = content ? "These figures are the last that came. " : "";
    connection("Disconnected", "bad", `${answer.fault.replace(/\.$/, "")}. ${since}Trying again.`);
    return;
  }
  content = answer;
  if (content.troubles.length) connection("Interrupted", "bad");
  else connection(content.finished ? "Finished" : content.empty ? "Waiting" : "Live", content.finished || content.empty ? "" : "good");
  refresh();
}

function refresh() {
  draw();
  if (!report && !content?.finished && question() !== askedFor) poll();
}

function forPrint(on) {
  printing = on;
  for (const part of document.querySelectorAll("details")) part.open = on;
  draw();
}

byId("sensor").onchange = (event) => choose(event.target.value);
byId("recent").onchange = (event) => go({ recent: event.target.checked ? "1" : null, from: null, to: null });
for (const name of ["moved", "resize", "DOMContentLoaded"]) addEventListener(name, refresh);
addEventListener("beforeprint", () => forPrint(true));
addEventListener("afterprint", () => forPrint(false));
if (report) connection("Report", "");
refresh();
