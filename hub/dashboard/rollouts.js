// Each rollout's progress by partition.

import { el, heading, part } from "./dom.js";
import { bundleLink } from "./place.js";
import { bar, number, pill, time } from "./words.js";

const PHASES = {
  Progressing: ["busy", "Progressing"],
  Paused: ["held", "Paused"],
  AwaitingApproval: ["warning", "Needs approval"],
  Halted: ["bad", "Halted"],
  RolledBack: ["bad", "Rolled back"],
  Completed: ["good", "Completed"],
};
const STEPS = {
  Waiting: "waiting",
  AwaitingApproval: "needs approval",
  Updating: "updating",
  Soaking: "soaking",
  Done: "done",
};
const CLUSTERS = [
  ["ready", "good", "ready"],
  ["failed", "bad", "failed"],
  ["unreachable", "fallback", "cannot fetch"],
  ["updating", "busy", "updating"],
  ["offline", "silent", "offline"],
  ["paused", "held", "paused"],
  ["waiting", "none", "waiting"],
];

export function rollouts() {
  return part(
    el("section", { id: "rollouts" }),
    ({ shown, more }) =>
      shown.length > 0 && [
        heading("Rollouts"),
        el("div.cards", {}, shown.map(card)),
        more > 0 &&
          el("p.faint", {}, `${number(more)} more are under way. Choose a bundle in the map to see its own.`),
      ],
  );
}

function card({ workspace, bundle, release, phase, message, partitions }) {
  return el(
    "article.card.rollout",
    {},
    el(
      "div.heading",
      {},
      el("h3", {}, bundleLink(workspace, bundle), ` release ${release}`),
      pill(...PHASES[phase]),
    ),
    el("p.faint", {}, message),
    el("ol", {}, partitions.map(step)),
  );
}

function step(partition) {
  const { name, phase, soakUntil } = partition;
  const parts = CLUSTERS.map(([key, tone, word]) => [partition[key], tone, word]).filter(
    ([amount]) => amount > 0,
  );
  return el(
    "li",
    {},
    el(
      "span",
      {},
      el("b", {}, name),
      " ",
      el("span.faint", {}, STEPS[phase], soakUntil && [", ends ", time(soakUntil)]),
    ),
    el("span.faint", {}, parts.map(([amount, , word]) => `${number(amount)} ${word}`).join(", ")),
    bar(parts),
  );
}
