// Building the page. Strings only ever become text nodes or attribute values, never markup.

export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** `key` names the button across redraws. */
export function button(key, text, onclick, attributes = {}) {
  return html("button", { type: "button", class: "link", "data-key": key, onclick, ...attributes }, text);
}

/** Replace a container's content. Focus and open details stay with their `data-key`. */
export function redraw(container, build) {
  const focused = container.contains(document.activeElement) ? document.activeElement : null;
  const open = [...container.querySelectorAll("details[open] > summary")];
  container.replaceChildren(...present(build()));
  for (const summary of open) {
    const again = find(container, summary.dataset.key);
    if (again) again.parentElement.open = true;
  }
  if (focused) (find(container, focused.dataset.key) ?? container).focus({ preventScroll: true });
}

export function find(container, key) {
  return container.querySelector(`[data-key="${CSS.escape(key)}"]`);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** So that a child can be written as `condition && child`. */
function present(children) {
  return children.flat(Infinity).filter(Boolean);
}
