// Where the reader is. All of it is in the URL's query, so every view can be bookmarked and shared.

import { el } from "./dom.js";

export function place() {
  return Object.fromEntries(new URLSearchParams(location.search));
}

export function query(parameters) {
  return `?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))}`;
}

export function go(parameters) {
  history.pushState(null, "", query(parameters));
  dispatchEvent(new Event("popstate"));
}

export function link(description, parameters, ...children) {
  const href = query(parameters);
  const onclick = (click) => {
    if (click.ctrlKey || click.metaKey || click.shiftKey) return;
    click.preventDefault();
    go(parameters);
    scrollTo(0, 0);
  };
  return el(description, { href, onclick, "data-key": href }, children);
}

export function clusterLink(cluster) {
  return link("a", { cluster }, cluster);
}

export function bundleLink(workspace, bundle) {
  const { selector, group } = place();
  const name = workspace === "fleet-default" ? bundle : `${workspace}/${bundle}`;
  return link("a", { selector, group, workspace, bundle }, name);
}
