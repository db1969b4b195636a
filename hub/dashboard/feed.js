// The latest events, newest first.

import { el, heading, part } from "./dom.js";
import { ask } from "./hub.js";
import { clusterLink } from "./place.js";
import { pill, time } from "./words.js";

const KEPT = 100;
const TONES = {
  good: ["ready", "recovered", "healed", "completed", "partition-done", "online", "joined"],
  bad: ["failed", "halted", "rolled-back"],
  fallback: ["fallback"],
  warning: ["drifted", "held", "awaiting-approval"],
  busy: ["started"],
};

export function feed(title, filter) {
  let [events, after] = [[], undefined];
  const section = part(el("section", { id: "events" }), (events) => [
    heading(title),
    events.length === 0
      ? el("p.card.quiet", {}, "No recent events.")
      : el("ol.card.feed", {}, events.map(entry)),
  ]);
  const entry = ({ type, summary, time: moment, data }) => {
    const [, noun, verb] = type.split(".");
    const tone = Object.keys(TONES).find((tone) => TONES[tone].includes(verb)) ?? "none";
    const cluster = data.cluster && !filter.cluster && clusterLink(data.cluster);
    return el(
      "li",
      {},
      el("div.heading", {}, pill(tone, `${noun}.${verb}`), cluster, time(moment)),
      el("p", {}, summary),
    );
  };
  const refresh = async (signal) => {
    const news = await ask("events", { ...filter, after }, signal);
    const byId = new Map([...news.events.toReversed(), ...events].map((it) => [`${it.source} ${it.id}`, it]));
    [events, after] = [[...byId.values()].slice(0, KEPT), news.last];
    section.show(events);
  };
  return { element: section.element, refresh };
}
