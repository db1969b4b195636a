// Clusters by bundles. A large fleet starts as one row for each group, which shows the worst in each column,
// and its few worst clusters. So the size of the page does not follow the size of the fleet.

import { el, fill, heading } from "./dom.js";
import { bundleLink, clusterLink, go, link } from "./place.js";
import { count, mark, number, STATES } from "./words.js";

/** The hub writes a state as the letter at its rank, and no deployment as `z`. */
const NAMES = Object.keys(STATES);
const stateOf = (letter) => NAMES[letter.charCodeAt(0) - "a".charCodeAt(0)];
const isWell = (letter) => [undefined, "Ready", "Skipped"].includes(stateOf(letter));

const CELLS_AT_FIRST = 5000;
const SMALL_FLEET = 40;
const TROUBLED_AT_FIRST = 3;
const GROUPS_AT_ONCE = 30;
const ROWS_AT_ONCE = 50;
const UPRIGHT_HEADINGS = 6;
const UPRIGHT_HEADING_PX = 140;

export function fleetMap(here) {
  const view = { name: "", groups: GROUPS_AT_ONCE, rows: new Map() };
  let map, drawn;
  const change = (how) => {
    how(view);
    draw();
  };
  const grouping = el("select", { onchange: () => go({ ...here, group: grouping.value }) });
  const search = el("input", {
    type: "search",
    placeholder: "Find a cluster",
    "aria-label": "Find a cluster",
    oninput: () => change((view) => Object.assign(view, { name: search.value.trim().toLowerCase() })),
  });
  const body = el("div.card.scroll");
  const draw = () => fill(body, table(map, view, change, here));
  const show = (data) => {
    const text = JSON.stringify(data);
    if (text === drawn) return;
    if (String(data.labels) !== String(map?.labels)) {
      fill(
        grouping,
        data.labels.map((key) => el("option", { selected: key === data.groupedBy && "" }, key)),
      );
    }
    [map, drawn] = [data, text];
    grouping.parentNode.hidden = map.labels.length === 0;
    draw();
  };
  const controls = el("div.controls", {}, el("label.faint", {}, "Group by ", grouping), search);
  return { element: el("section", { id: "map" }, heading("Map", controls), body), show };
}

function table(map, view, change, here) {
  const groups = map.groups
    .map((group) => ({
      ...group,
      clusters: group.clusters.filter(([name]) => name.toLowerCase().includes(view.name)),
    }))
    .filter((group) => group.clusters.length > 0);
  if (groups.length === 0) {
    const isFiltered = view.name || here.selector;
    return el(
      "p.quiet",
      {},
      isFiltered
        ? "No cluster matches."
        : ["No clusters yet. Add one with ", el("code", {}, "atoll cluster add")],
    );
  }
  const total = groups.reduce((sum, group) => sum + group.clusters.length, 0);
  const room = Math.ceil(CELLS_AT_FIRST / Math.max(map.bundles.length, 1));
  const isTroubled = map.patterns.map((pattern) => ![...pattern].every(isWell));
  const shown = groups.slice(0, view.groups);
  const atFirst = ({ clusters }) => {
    if (total <= Math.min(SMALL_FLEET, room)) return total;
    const troubled = clusters.filter(([, pattern]) => isTroubled[pattern]).length;
    const share = Math.floor(Math.min(SMALL_FLEET, room) / shown.length);
    return Math.min(
      troubled,
      room > shown.length * TROUBLED_AT_FIRST ? Math.max(share, TROUBLED_AT_FIRST) : share,
    );
  };
  const columns = map.bundles.map(({ workspace, name }) =>
    el("th", { scope: "col" }, bundleLink(workspace, name)),
  );
  const moreGroups = () => change((view) => Object.assign(view, { groups: view.groups + GROUPS_AT_ONCE }));
  return el(
    columns.length > Math.min(UPRIGHT_HEADINGS, innerWidth / UPRIGHT_HEADING_PX)
      ? "table.map.dense"
      : "table.map",
    {},
    el("thead", {}, el("tr", {}, el("td"), columns, el("td"))),
    shown.map((group) => {
      const setRows = (rows) => change((view) => view.rows.set(group.value, rows));
      return block(map, group, view.rows.get(group.value) ?? atFirst(group), setRows, here);
    }),
    groups.length > shown.length &&
      el("tbody", {}, more("groups", count(groups.length - shown.length, "more group"), moreGroups)),
  );
}

function block(map, { value, clusters }, rows, setRows, here) {
  const term = value === null ? `!${map.groupedBy}` : `${map.groupedBy}=${value}`;
  const title = value === null ? (map.groupedBy ? `no ${map.groupedBy}` : "All clusters") : term;
  const toggle = el("button.toggle", {
    type: "button",
    "aria-label": `Clusters of ${title}`,
    "aria-expanded": String(rows > 0),
    "data-key": `toggle ${term}`,
    onclick: () => setRows(rows > 0 ? 0 : ROWS_AT_ONCE),
  });
  const terms = here.selector?.split(",").includes(term) ? [here.selector] : [here.selector, term];
  const name = map.groupedBy
    ? link("a", { ...here, selector: terms.filter(Boolean).join(",") }, title)
    : title;
  const head = [toggle, name, " ", el("span.faint", {}, number(clusters.length))];
  const rest = clusters.length - rows;
  return el(
    "tbody",
    {},
    row("tr.group", head, worst(map, clusters)),
    clusters.slice(0, rows).map(([cluster, pattern]) => {
      const cell = (letter, at) =>
        stateOf(letter) && mark(stateOf(letter), `${map.bundles[at].name} on ${cluster}: ${stateOf(letter)}`);
      return row("tr.cluster", clusterLink(cluster), [...map.patterns[pattern]].map(cell));
    }),
    rows > 0 && rest > 0 && more(term, `${number(rest)} more`, () => setRows(rows + ROWS_AT_ONCE)),
  );
}

/** For each bundle, the worst state among the clusters. */
function worst({ bundles, patterns }, clusters) {
  const uses = [...Map.groupBy(clusters, ([, pattern]) => patterns[pattern])];
  return bundles.map(({ name }, at) => {
    const letter = uses.reduce((least, [pattern]) => (pattern[at] < least ? pattern[at] : least), "z");
    const total = uses.reduce(
      (sum, [pattern, members]) => sum + (pattern[at] === letter ? members.length : 0),
      0,
    );
    return (
      stateOf(letter) && mark(stateOf(letter), `${name}: ${stateOf(letter)} on ${count(total, "cluster")}`)
    );
  });
}

function row(description, head, cells) {
  const data = cells.map((cell) => el("td", {}, cell));
  return el(description, {}, el("th", { scope: "row" }, head), data, el("td"));
}

function more(key, text, onclick) {
  return el(
    "tr",
    {},
    el("th", {}, el("button.more", { type: "button", "data-key": `more ${key}`, onclick }, text)),
  );
}
