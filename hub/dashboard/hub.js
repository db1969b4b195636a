// Asking the hub.

import { query } from "./place.js";

const ANSWER_TIME_MS = 10_000;

/** The hub answered, and said no. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function hasToken() {
  return sessionStorage.getItem("token") !== null;
}

export function keepToken(token) {
  // No token holds what a header cannot, and fetch would throw on it.
  sessionStorage.setItem("token", token.replace(/[^!-~]/g, ""));
}

export async function ask(question, parameters, signal) {
  const response = await fetch(`dashboard/data/${question}${query(parameters)}`, {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem("token")}` } : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(ANSWER_TIME_MS)]),
  });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response.json();
}
