// One cluster's page: what it should run against what it does, its problems by object, and its history.

import { el, heading, part } from "./dom.js";
import { feed } from "./feed.js";
import { ask } from "./hub.js";
import { bundleLink, link } from "./place.js";
import { problems } from "./problems.js";
import { badge, count, number, pill, STATES, time } from "./words.js";

const REASONS = {
  HealFailed: ["bad", "cannot be healed"],
  NotOwned: ["warning", "not owned by us"],
  Missing: ["warning", "missing"],
  Modified: ["warning", "modified"],
  NotReady: ["warning", "not ready"],
};

export function clusterPage({ cluster }) {
  const [figures, causes, objects, bundles] = [
    part(el("section", { id: "figures" }), drawFigures),
    problems(),
    part(el("section", { id: "objects" }), drawObjects),
    part(el("section", { id: "deployments" }), drawDeployments),
  ];
  const events = feed("History", { cluster });
  const body = el("div.column", {}, causes.element, objects.element, bundles.element);
  const refresh = async (signal) => {
    const [site] = await Promise.all([ask("cluster", { cluster }, signal), events.refresh(signal)]);
    figures.show(site.cluster);
    causes.show(site.problems);
    objects.show(site.deployments);
    bundles.show(site.deployments);
  };
  return { element: el("div.page", {}, figures.element, body, events.element), refresh };
}

function drawFigures({ name, state, ready, desired, paused, airGapped, asOf, labels = {} }) {
  const terms = Object.entries(labels).map((label) => label.join("="));
  return [
    el("nav", {}, link("a", {}, "Fleet"), ` / ${name}`),
    el(
      "div.heading",
      {},
      el("h1", {}, name),
      badge(state),
      paused && pill("held", "Paused"),
      airGapped && pill("none", "Air-gapped"),
      el(
        "span.faint",
        {},
        `${number(ready)} of ${count(desired, "bundle")} Ready`,
        asOf && [" · receipt from ", time(asOf)],
      ),
    ),
    el(
      "div.legend",
      {},
      terms.map((selector) => link("a.label", { selector }, selector)),
    ),
  ];
}

function drawDeployments(deployments) {
  const rank = ({ state }) => Object.keys(STATES).indexOf(state);
  const rows = deployments
    .toSorted((a, b) => rank(a) - rank(b))
    .map(({ workspace, bundle, state, lastState, wanted, running, chart, message }) => [
      bundleLink(workspace, bundle),
      [badge(state), lastState && el("div.faint", {}, `was ${lastState}`)],
      wanted ? `release ${wanted}` : "–",
      [
        el(wanted === running ? "span" : "b", {}, running ? `release ${running}` : "–"),
        chart && el("div.faint", {}, `${chart.name} ${chart.version}`),
      ],
      message,
    ]);
  const none = el("p.card.quiet", {}, "No bundle targets this cluster.");
  return [
    heading("Bundles"),
    rows.length > 0 ? list(["Bundle", "State", "Wanted", "Running", "Details"], rows) : none,
  ];
}

function drawObjects(deployments) {
  const rows = deployments.flatMap(({ workspace, bundle, problems = [] }) =>
    problems.map(({ reason, kind, namespace, name, owner, message }) => [
      [el("span.faint", {}, `${kind} `), namespace ? `${namespace}/${name}` : name],
      pill(...REASONS[reason]),
      bundleLink(workspace, bundle),
      [owner && `It belongs to ${owner}. `, message],
    ]),
  );
  const more = deployments.reduce((sum, { moreProblems = 0 }) => sum + moreProblems, 0);
  return (
    rows.length > 0 && [
      heading("Objects"),
      list(["Object", "Problem", "Bundle", "Details"], rows),
      more > 0 && el("p.faint", {}, `The agent has found ${number(more)} more.`),
    ]
  );
}

function list(titles, rows) {
  const head = titles.map((title) => el("th", { scope: "col" }, title));
  const cell = (content, at) => el("td", { "data-title": titles[at] }, content);
  const body = rows.map((cells) => el("tr", {}, cells.map(cell)));
  return el(
    "div.card.scroll",
    {},
    el("table.list", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, body)),
  );
}
