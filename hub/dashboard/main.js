// Shows the page that the URL names, keeps it up to date, and says when it cannot.

import { clusterPage } from "./cluster.js";
import { fill } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { hasToken, keepToken, Refusal } from "./hub.js";
import { go, place } from "./place.js";
import { refreshTimes, time } from "./words.js";

const PAUSE_MS = 1500;
/** A hub that is slow to answer is asked less often, so that readers never hold up its work. */
const PAUSES_PER_ANSWER = 10;
const LONGEST_PAUSE_MS = 10_000;

const [main, filter, login, link, alert] = ["main", "#filter", "#login", "#link", "#alert"].map((selector) =>
  document.querySelector(selector),
);
let visit = new AbortController();

function open() {
  visit.abort();
  visit = new AbortController();
  const here = place();
  filter.selector.value = here.selector ?? "";
  document.title = [here.cluster, here.bundle, here.selector, "Atoll"].filter(Boolean).join(" · ");
  follow(here.cluster ? clusterPage(here) : fleetPage(here), visit.signal);
}

async function follow(page, signal) {
  let answered;
  while (!signal.aborted) {
    const began = performance.now();
    try {
      if (!document.hidden || !answered) {
        await page.refresh(signal);
        if (signal.aborted) return;
        if (!page.element.isConnected) fill(main, page.element);
        answered = new Date().toISOString();
        say("live", "Live");
      }
    } catch (error) {
      if (signal.aborted) return;
      if (!page.element.isConnected) fill(main);
      explain(error, answered);
      if (error.status === 401) return;
    }
    const pause = Math.max(PAUSE_MS, (performance.now() - began) * PAUSES_PER_ANSWER);
    await new Promise((resume) => setTimeout(resume, Math.min(pause, LONGEST_PAUSE_MS)));
  }
}

function explain(error, answered) {
  if (error.status === 401) {
    fill(main);
    say("locked", "Locked", hasToken() && ["That is not this hub’s token."]);
  } else if (error.status < 500) {
    fill(main);
    say("refused", "Live", [error.message]);
  } else {
    const cause = error instanceof Refusal ? error.message : "it does not answer";
    const age = answered && [" What you see is from ", time(answered), "."];
    say("lost", "Hub lost", [`Lost the hub: ${cause}.`, age, " Trying again."]);
  }
}

function say(state, word, message) {
  document.body.dataset.link = state;
  if (link.textContent !== word) link.textContent = word;
  login.hidden = state !== "locked";
  filter.hidden = state === "locked";
  alert.hidden = !message;
  fill(alert, message);
}

filter.addEventListener("submit", (submit) => {
  submit.preventDefault();
  go({ ...place(), cluster: "", selector: filter.selector.value.trim() });
});
filter.selector.addEventListener("input", () => {
  if (!filter.selector.value && place().selector) filter.requestSubmit();
});
login.addEventListener("submit", (submit) => {
  submit.preventDefault();
  keepToken(login.token.value);
  login.reset();
  open();
});
addEventListener("popstate", open);
setInterval(refreshTimes, 1000);
open();
