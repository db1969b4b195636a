// States, counts and times as the page shows them.

import { el } from "./dom.js";

/** Worst first, as the hub orders them. Each has a sign, so that the page also reads without colour. */
export const STATES = {
  ErrApplied: { sign: "E", tone: "bad" },
  Fallback: { sign: "F", tone: "fallback" },
  WaitApplied: { sign: "W", tone: "busy" },
  Modified: { sign: "M", tone: "warning" },
  NotReady: { sign: "N", tone: "warning" },
  Removing: { sign: "R", tone: "held" },
  Orphaned: { sign: "O", tone: "held" },
  OutOfSync: { sign: "S", tone: "held" },
  Offline: { sign: "?", tone: "silent" },
  Pending: { sign: "P", tone: "silent" },
  Ready: { sign: "✓", tone: "good" },
  Skipped: { sign: "–", tone: "none" },
};

export function mark(state, title = state) {
  const { sign, tone } = STATES[state];
  return el("span.mark", { "data-tone": tone, role: "img", title }, sign);
}

export function badge(state) {
  return el("span.badge", {}, mark(state), state);
}

export function pill(tone, text) {
  return el("span.pill", { "data-tone": tone }, text);
}

export function number(value) {
  return value.toLocaleString("en");
}

export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** Parts of a whole, each `[amount, tone, title]`. */
export function bar(parts) {
  const segment = ([amount, tone, title]) => {
    const element = el("span", { "data-tone": tone, title: `${number(amount)} ${title}` });
    element.style.flexGrow = amount;
    return element;
  };
  return el("div.bar", {}, parts.filter(([amount]) => amount > 0).map(segment));
}

export function time(moment) {
  return el("time", { datetime: moment, title: new Date(moment).toLocaleString() }, distance(moment));
}

export function refreshTimes() {
  for (const element of document.querySelectorAll("time")) {
    const text = distance(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}

function distance(moment) {
  const seconds = (Date.now() - Date.parse(moment)) / 1000;
  const units = Object.entries({ d: 86400, h: 3600, m: 60 });
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? ["s", 1];
  const length = `${Math.floor(Math.abs(seconds) / size)}${unit}`;
  if (Math.abs(seconds) < 5) return "just now";
  return seconds < 0 ? `in ${length}` : `${length} ago`;
}
