// What the reader is looking at. It lives in the address, so that a reload, Back or a link keeps it.
"use strict";

const byId = (id) => document.getElementById(id);
const place = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

// A `step` is something that Back undoes.
function go(changes, step = false) {
  const next = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === "") next.delete(name);
    else next.set(name, value);
  }
  history[step ? "pushState" : "replaceState"](null, "", `#${next}`);
  dispatchEvent(new Event("moved"));
}

const choose = (sensor) => go({ sensor, from: null, to: null }, true);

addEventListener("hashchange", () => dispatchEvent(new Event("moved")));
