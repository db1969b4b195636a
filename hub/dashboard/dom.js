// Building the page. Strings become text nodes and attribute values, and are never parsed as markup.

/** An element from `tag.class.class`, its attributes and `on…` listeners, and children. False is left out. */
export function el(description, attributes = {}, ...children) {
  const [tag, ...classes] = description.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(3).filter(isPresent));
  return element;
}

function isPresent(value) {
  return value !== undefined && value !== null && value !== false;
}

/** Replaces an element's children. If the focus was on one with a `data-key`, its successor gets it. */
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(3).filter(isPresent));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** A part of the page that is drawn again only when its data changes, so that selected text stays selected. */
export function part(element, draw) {
  let drawn;
  const show = (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) fill(element, draw(data));
    drawn = text;
  };
  return { element, show };
}

export function heading(title, ...rest) {
  return el("div.heading", {}, el("h2", {}, title), rest);
}
