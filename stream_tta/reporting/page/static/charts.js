// The charts. Plotly reads its labels as markup, so every name of a user's goes through `literal`.
"use strict";

const COLOURS = ["#1d63d8", "#c2570c", "#13744a", "#8b3fc7", "#b42323", "#0e8a9c", "#8a6d00", "#5b6777"];
const DASHES = ["solid", "dash", "dot"];
const MARKS = [
  { name: "Snapshot", colour: "#8793a3", symbol: "line-ns-open", takes: (m) => m.kind === "snapshot" },
  { name: "Guard rollback", colour: "#b42323", symbol: "triangle-up", takes: (m) => m.name === "guard_rollback" },
  { name: "Wipe or repair", colour: "#13744a", symbol: "star", takes: (m) => m.name === "scenario" },
  { name: "Other event", colour: "#8b3fc7", symbol: "diamond", takes: () => true },
];
const PAPER_WIDTH = 660;
let printing = false;

const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const widthOf = (id) => (printing ? PAPER_WIDTH : byId(id).parentElement.clientWidth - 32);

function plot(id, traces, layout) {
  const common = {
    font: { family: "system-ui, sans-serif", size: 12, color: "#5b6777" },
    margin: { l: 44, r: 8, t: 8, b: 40 },
    width: widthOf(id),
    // A phone's swipe must scroll the page.
    dragmode: matchMedia("(pointer: fine)").matches ? "zoom" : false,
    showlegend: false,
  };
  return Plotly.react(id, traces, { ...common, ...layout }, { displayModeBar: false, doubleClick: false, showTips: false });
}

function shadeDomains(chart, width, named) {
  const [first, last] = shownRange();
  const bands = chart.bands.map((band, n) => {
    const [from, to] = [Math.max(first, asNumber(band.from)), Math.min(last, asNumber(band.to))];
    return { name: band.name, from, to, odd: n % 2, pixels: (width * (to - from)) / (last - first) };
  }).filter((band) => band.pixels > 0);
  const shapes = bands.map((band) => ({
    type: "rect", layer: "below", line: { width: 0 }, yref: "paper", y0: 0, y1: 1, x0: onAxis(chart, band.from), x1: onAxis(chart, band.to),
    fillcolor: band.name === "clean" ? "#ffffff" : band.odd ? "#e6ebf3" : "#f3f5f9",
  }));
  const legible = bands.filter((band) => named && band.pixels >= 13);
  const words = legible.map((band) => band.name.replaceAll("_", " ").slice(0, 22));
  const lines = words.map((text) => text.split(/ |(?<=\+)/));
  const room = legible.map((band, n) =>
    lines[n].length <= 2 && band.pixels >= 6 * Math.max(...lines[n].map((line) => line.length)));
  const fits = room.filter(Boolean).length >= room.length / 2;
  const annotations = legible.map((band, n) => ({
    text: fits && room[n] ? lines[n].map(literal).join("<br>") : literal(words[n]),
    textangle: fits && room[n] ? 0 : -90, showarrow: false, font: { size: 10.5 },
    x: onAxis(chart, (band.from + band.to) / 2), yref: "paper", y: 1, yanchor: "top", xanchor: "center",
  }));
  return { shapes, annotations, headroom: fits ? 1.15 : 1.4 };
}

const onAxis = (chart, x) => (typeof chart.range[0] === "string" ? new Date(x).toISOString().slice(0, -1) : x);

function drawCurves(id, chart, { unit, main }) {
  const curves = chart?.[id] ?? [];
  if (!curves.length) return null;
  const traces = curves.map((curve, n) => ({
    name: literal(curve.name), x: chart.x, y: curve.y,
    mode: curve.y.length < 20 || curve.y.includes(null) ? "lines+markers" : "lines", marker: { size: 4 },
    line: {
      width: curves[0].y.length > 120 ? 1.6 : 2.2, color: COLOURS[(curve.colour ?? n) % COLOURS.length],
      dash: curve.estimated ? "dot" : DASHES[Math.floor(n / COLOURS.length) % 3],
    },
    hovertemplate: unit ? `%{y:.1f}${unit}` : "%{y:.3f}",
  }));
  const limit = chart.limits?.[id];
  if (limit) {
    const line = { width: 1.2, color: "#b42323", dash: "dash" };
    traces.push({ name: "Limit", x: chart.range, y: [limit, limit], mode: "lines", line, hoverinfo: "skip" });
  }
  const marks = MARKS.map((sort) => {
    const own = main ? chart.marks.filter((m) => MARKS.find(({ takes }) => takes(m)) === sort) : [];
    return {
      name: sort.name, mode: "markers", yaxis: "y2", x: own.map((m) => m.x), y: own.map(() => 0.03),
      text: own.map((m) => literal(m.message)), hoverinfo: "text", marker: { color: sort.colour, symbol: sort.symbol, size: 11 },
    };
  }).filter((trace) => trace.x.length);
  const { shapes, annotations, headroom } = shadeDomains(chart, widthOf(id) - 52, main);
  const top = Math.max(unit ? 1 : 0.05, ...traces.flatMap((trace) => trace.y));
  return plot(id, [...traces, ...marks], {
    shapes, annotations, hovermode: "x", showlegend: main,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", uirevision: true },
    xaxis: {
      title: { text: chart.axis, standoff: 6 }, range: shownRange().map((x) => onAxis(chart, x)),
      showgrid: false, zeroline: false, automargin: true,
    },
    yaxis: {
      range: [0, top * (main ? headroom : 1.1)], ticksuffix: unit, gridcolor: "#dde3eb", fixedrange: true,
      labelalias: { "120%": "", "140%": "" },
    },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  }).then((drawn) => {
    followDrags(drawn);
    drawn.removeListener("plotly_afterplot", drawn.reachLegend ?? (() => {}));
    drawn.on("plotly_afterplot", (drawn.reachLegend = () => reachLegend(drawn)));
    reachLegend(drawn);
  });
}

// Plotly's legend knows only the mouse.
function reachLegend(drawn) {
  for (const toggle of drawn.querySelectorAll(".legendtoggle")) {
    Object.assign(toggle, { tabIndex: 0, role: "button", ariaLabel: `Show or hide ${toggle.parentElement.textContent}` });
    toggle.onkeydown = (event) => {
      if (!["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      for (const type of ["mousedown", "mouseup"]) toggle.dispatchEvent(new MouseEvent(type));
    };
  }
}

// The first chart that there is carries the domains' names and the marks.
function drawCharts(chart) {
  const units = { error: "%", drift: "", changed: "%" };
  const first = CHARTS.find((id) => chart?.[id].length);
  for (const id of CHARTS) byId(`${id}-card`).hidden = !chart?.[id].length;
  byId("zoom").hidden = !first;
  wholeRange = chart?.range.map(asNumber) ?? wholeRange;
  return Promise.all(CHARTS.map((id) => drawCurves(id, chart, { unit: units[id], main: id === first })));
}

function drawBlocks(blocks) {
  const scored = blocks.some((block) => block.score !== null);
  const selected = blocks.filter((block) => block.selected).map((block) => block.name);
  byId("blocks-card").hidden = !blocks.length;
  byId("blocks").hidden = byId("save-blocks").hidden = !scored;
  byId("unscored").textContent = scored ? "" : `This bundle's blocks were not scored. Selected: ${selected.join(", ")}.`;
  if (!scored) return null;
  const bars = {
    type: "bar", x: blocks.map((block) => literal(block.name)), y: blocks.map((block) => block.score),
    marker: { color: blocks.map((block) => (block.selected ? COLOURS[0] : "#b7c0cd")) },
    texttemplate: "%{y:.2f}", textposition: "outside", hoverinfo: "x+y",
  };
  return plot("blocks", [bars], {
    dragmode: false, xaxis: { type: "category", automargin: true }, yaxis: { range: [0, 1.15], gridcolor: "#dde3eb" },
  });
}

// On the page, a card's heading names the chart. A file has only what is drawn.
function withTitles(id) {
  const { data, layout } = byId(id);
  const measure = { error: "Error", drift: "Drift", changed: "Answers changed", blocks: "Score" }[id];
  const heading = byId(`${id}-card`).querySelector("h2").firstChild.textContent.trim();
  return {
    data,
    layout: {
      ...layout, height: byId(id).clientHeight + 60, margin: { l: 64, r: 16, t: 84, b: 48 },
      title: { text: literal(`${heading}: ${byId("title").textContent}`), y: 0.97, yanchor: "top" },
      xaxis: { title: { text: "Block" }, ...layout.xaxis }, yaxis: { ...layout.yaxis, title: { text: measure } },
    },
  };
}

for (const id of [...CHARTS, "blocks"]) {
  byId(`save-${id}`).onclick = () => Plotly.downloadImage(withTitles(id), { format: "png", filename: id, width: null, height: null, scale: 2 });
}
