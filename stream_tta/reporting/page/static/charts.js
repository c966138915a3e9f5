// The charts. Plotly reads its labels as markup, so every name of a user's goes through `literal`.
"use strict";

const COLOURS = ["#1d63d8", "#c2570c", "#13744a", "#8b3fc7", "#b42323", "#0e8a9c", "#8a6d00", "#5b6777"];
const DASHES = ["solid", "dash", "dot"];
const MARKS = [
  { name: "Snapshot", colour: "#8793a3", symbol: "line-ns-open", takes: (m) => m.kind === "snapshot" },
  { name: "Guard rollback", colour: "#b42323", symbol: "triangle-up", takes: (m) => m.name === "guard_rollback" },
  {
    name: "Other event", colour: "#8b3fc7", symbol: "diamond",
    takes: (m) => m.kind === "event" && m.name !== "guard_rollback",
  },
];

const byId = (id) => document.getElementById(id);
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function plot(id, traces, layout) {
  const common = {
    font: { family: "system-ui, sans-serif", size: 12, color: "#5b6777" },
    margin: { l: 44, r: 8, t: 8, b: 40 },
    // A phone's swipe must scroll the page.
    dragmode: matchMedia("(pointer: fine)").matches ? "zoom" : false,
    showlegend: false,
  };
  return Plotly.react(id, traces, { ...common, ...layout }, { displayModeBar: false, responsive: true });
}

function shadeDomains(chart, width, named) {
  const number = (x) => (typeof x === "string" ? Date.parse(`${x.replace(" ", "T")}Z`) : x);
  const pixels = (from, to) => (width * (number(to) - number(from))) / (number(chart.range[1]) - number(chart.range[0]));
  const shapes = chart.bands.map((band, n) => ({
    type: "rect", layer: "below", line: { width: 0 }, yref: "paper", y0: 0, y1: 1, x0: band.from, x1: band.to,
    fillcolor: band.name === "clean" ? "#ffffff" : n % 2 ? "#e6ebf3" : "#f3f5f9",
  }));
  const legible = chart.bands.filter((band) => named && pixels(band.from, band.to) >= 13);
  const words = legible.map((band) => band.name.replaceAll("_", " ").slice(0, 22));
  const lines = words.map((text) => text.split(/ |(?<=\+)/));
  const room = legible.map((band, n) =>
    lines[n].length <= 2 && pixels(band.from, band.to) >= 6 * Math.max(...lines[n].map((line) => line.length)));
  const fits = room.filter(Boolean).length >= room.length / 2;
  const annotations = legible.map((band, n) => ({
    text: fits && room[n] ? lines[n].map(literal).join("<br>") : literal(words[n]),
    textangle: fits && room[n] ? 0 : -90, showarrow: false, font: { size: 10.5 },
    x: band.from, xshift: pixels(band.from, band.to) / 2, yref: "paper", y: 1, yanchor: "top", xanchor: "center",
  }));
  return { shapes, annotations, headroom: fits ? 1.15 : 1.4 };
}

function drawCurves(id, chart, { unit, main, revision }) {
  const curves = chart?.[id] ?? [];
  if (!curves.length) return null;
  const traces = curves.map((curve, n) => ({
    name: literal(curve.name), x: chart.x, y: curve.y,
    mode: curve.y.length < 20 || curve.y.includes(null) ? "lines+markers" : "lines", marker: { size: 4 },
    line: { width: 2.2, color: COLOURS[n % COLOURS.length], dash: DASHES[Math.floor(n / COLOURS.length) % 3] },
    hovertemplate: unit ? `%{y:.1f}${unit}` : "%{y:.3f}",
  }));
  const marks = MARKS.map(({ name, colour, symbol, takes }) => {
    const own = main ? chart.marks.filter(takes) : [];
    return {
      name, mode: "markers", yaxis: "y2", x: own.map((m) => m.x), y: own.map(() => 0.03), cliponaxis: false,
      text: own.map((m) => literal(m.message)), hoverinfo: "text", marker: { color: colour, symbol, size: 10 },
    };
  }).filter((trace) => trace.x.length);
  const { shapes, annotations, headroom } = shadeDomains(chart, byId(id).clientWidth - 52, main);
  const top = Math.max(unit ? 1 : 0.05, ...curves.flatMap((curve) => curve.y));
  return plot(id, [...traces, ...marks], {
    shapes, annotations, uirevision: revision, hovermode: "x", showlegend: main,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { title: { text: chart.axis, standoff: 6 }, range: [...chart.range], showgrid: false, zeroline: false, automargin: true },
    yaxis: {
      range: [0, top * (main ? headroom : 1.1)], ticksuffix: unit, gridcolor: "#dde3eb", fixedrange: true,
      labelalias: { "120%": "", "140%": "" },
    },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  });
}

// With no labels, the first chart that there is carries the domains' names and the marks.
function drawCharts(chart, revision) {
  const units = { error: "%", drift: "", changed: "%" };
  const first = Object.keys(units).find((id) => chart?.[id].length);
  for (const id of Object.keys(units)) byId(`${id}-card`).hidden = !chart?.[id].length;
  return Promise.all(
    Object.entries(units).map(([id, unit]) => drawCurves(id, chart, { unit, main: id === first, revision })),
  );
}

function drawBlocks(blocks) {
  const scored = blocks.some((block) => block.score !== null);
  const selected = blocks.filter((block) => block.selected).map((block) => block.name);
  byId("blocks-card").hidden = !blocks.length;
  byId("blocks").hidden = !scored;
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
