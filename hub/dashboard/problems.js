// Root causes, as `atoll why` gives them.

import { el, heading, part } from "./dom.js";
import { bundleLink, clusterLink } from "./place.js";
import { count, mark, number, pill, STATES, time } from "./words.js";

const CAUSES_AT_FIRST = 4;
const NAMED = 6;

export function problems() {
  let [latest, isWhole] = [undefined, false];
  const section = part(el("section", { id: "problems" }), ({ causes, more }) => {
    const shown = isWhole ? causes : causes.slice(0, CAUSES_AT_FIRST);
    const hidden = causes.length - shown.length;
    const onclick = () => {
      isWhole = true;
      show(latest);
    };
    return [
      heading("Problems", causes.length > 0 && pill("none", `${causes.length}${more ? "+" : ""}`)),
      causes.length === 0 && el("p.card.quiet", {}, mark("Ready"), "Nothing needs attention."),
      el("div.cards", {}, shown.map(card)),
      hidden > 0 && el("button.more", { type: "button", onclick }, `Show ${hidden} more`),
      isWhole && more && el("p.faint", {}, "There are more. Filter by labels, or run atoll why."),
    ];
  });
  const show = (data) => {
    latest = data;
    section.show({ ...data, isWhole });
  };
  return { element: section.element, show };
}

function card(cause) {
  const { state, since, message, advice, command, clusters = [], blocks = [], running = [] } = cause;
  const total = clusters.length + (cause.moreClusters ?? 0);
  const fact = (name, value) => value && [el("dt", {}, name), el("dd", {}, value)];
  return el(
    "article.card.cause",
    { "data-tone": STATES[state]?.tone ?? "bad" },
    el("div.heading", {}, state && mark(state), el("h3", {}, title(cause, total)), since && time(since)),
    el("p.message", {}, message),
    el(
      "dl",
      {},
      fact("Where", total > 0 && some(clusters.map(clusterLink), total)),
      fact("Running", running.length > 0 && `release ${running.join(", ")}`),
      fact(
        "Holds up",
        blocks.length > 0 &&
          some(
            blocks.map((name) => el("span", {}, name)),
            blocks.length,
          ),
      ),
      fact("Next", [advice, command && el("code.command", {}, command)]),
    ),
  );
}

function title({ workspace, bundle, state }, total) {
  if (!bundle)
    return state
      ? `${count(total, "cluster")} ${total === 1 ? "is" : "are"} ${state}`
      : "A source is failing";
  return [
    bundleLink(workspace, bundle),
    state ? ` is ${state} on ${count(total, "cluster")}` : " is rolled back",
  ];
}

function some(names, total) {
  const named = names.slice(0, NAMED).flatMap((name, at) => (at > 0 ? [", ", name] : [name]));
  return [...named, total > NAMED && ` and ${number(total - NAMED)} more`];
}
