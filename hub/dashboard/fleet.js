// The fleet's page: figures, problems, rollouts, the map and events.

import { el, part } from "./dom.js";
import { feed } from "./feed.js";
import { ask } from "./hub.js";
import { fleetMap } from "./map.js";
import { link } from "./place.js";
import { problems } from "./problems.js";
import { rollouts } from "./rollouts.js";
import { bar, count, mark, number, STATES } from "./words.js";

export function fleetPage(here) {
  const { selector, workspace, bundle, group } = here;
  const [figures, causes, progress, map] = [
    part(el("section", { id: "figures" }), (data) => drawFigures(data, here)),
    problems(),
    rollouts(),
    fleetMap(here),
  ];
  const events = feed("Events", { selector, workspace, bundle });
  const body = el("div.column", {}, causes.element, progress.element, map.element);
  const refresh = async (signal) => {
    const [fleet] = await Promise.all([
      ask("fleet", { selector, workspace, bundle, group }, signal),
      events.refresh(signal),
    ]);
    figures.show(fleet.figures);
    causes.show(fleet.problems);
    progress.show(fleet.rollouts);
    map.show(fleet.map);
  };
  return { element: el("div.page", {}, figures.element, body, events.element), refresh };
}

function drawFigures({ clusters, offline, bundles, states }, { selector, group, bundle }) {
  const present = Object.keys(STATES).filter((state) => states[state]);
  const counted = present.filter((state) => state !== "Skipped");
  const desired = counted.reduce((sum, state) => sum + states[state], 0);
  const facts = [
    count(clusters, "cluster"),
    offline > 0 && `${number(offline)} offline`,
    count(bundles, "bundle"),
  ];
  const title = desired
    ? `${number(states.Ready ?? 0)} of ${count(desired, "deployment")} Ready`
    : "Nothing is deployed";
  return [
    bundle && el("nav", {}, link("a", { selector, group }, "Fleet"), ` / ${bundle}`),
    el("div.heading", {}, el("h1", {}, title), el("span.faint", {}, facts.filter(Boolean).join(" · "))),
    desired > 0 && bar(counted.toReversed().map((state) => [states[state], STATES[state].tone, state])),
    el(
      "div.legend",
      {},
      present.map((state) => el("span.badge", {}, mark(state), el("b", {}, number(states[state])), state)),
    ),
  ];
}
