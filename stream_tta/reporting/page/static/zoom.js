// The span of time that the charts show: by dragging, pinching or the buttons.
"use strict";

const CHARTS = ["error", "drift", "changed"];
let wholeRange = [0, 1];
let touching = false;

const asNumber = (x) => (typeof x === "string" ? Date.parse(`${x.replace(" ", "T")}Z`) : x);

// As numbers. Once zoomed, it stays put while frames arrive.
function shownRange() {
  const [from, to] = ["from", "to"].map((name) => parseFloat(place(name)));
  return from < to ? [from, to] : wholeRange;
}

function zoom(factor, shift = 0, [from, to] = shownRange()) {
  const [first, last] = wholeRange;
  const length = Math.max((to - from) * factor, (last - first) / 1000);
  if (length >= last - first) return go({ from: null, to: null });
  const start = Math.max(first, Math.min(last - length, (from + to - length) / 2 + shift * length));
  return go({ from: start, to: start + length });
}

function followDrags(box) {
  box.removeAllListeners("plotly_relayout");
  box.on("plotly_relayout", (change) => {
    const ends = [0, 1].map((n) => change[`xaxis.range[${n}]`]);
    if (ends.some((end) => end !== undefined)) zoom(1, 0, box.layout.xaxis.range.map(asNumber));
  });
}

function followPinches(box) {
  let start = null;
  const spread = ({ touches: [a, b] }) => Math.max(10, Math.abs(a.clientX - b.clientX));
  box.addEventListener("touchstart", (event) => {
    start = event.touches.length === 2 ? { spread: spread(event), range: shownRange(), factor: 1 } : null;
  }, true);
  box.addEventListener("touchmove", (event) => {
    if (start && event.touches.length === 2) start.factor = start.spread / spread(event);
  }, true);
  box.addEventListener("touchend", () => {
    if (start) zoom(start.factor, 0, start.range);
    start = null;
  }, true);
}

for (const box of CHARTS.map(byId)) {
  followPinches(box);
  box.addEventListener("pointerdown", () => (touching = true), true);
}
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (touching = false), true);
const MOVES = { "zoom-in": [0.5], "zoom-out": [2], earlier: [1, -0.5], later: [1, 0.5], "zoom-all": [Infinity] };
for (const [id, move] of Object.entries(MOVES)) byId(id).onclick = () => zoom(...move);
