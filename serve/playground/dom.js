// Describing the page, and bringing the document in line with a description.
// Strings only ever become text nodes or attribute values, never markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = ["value", "checked", "open"];
const described = new WeakMap();

/** An element. A child may be a list, or `condition && child`. `key` names one of a list. */
export function h(tag, attributes, ...children) {
  return { tag, attributes, children };
}

/** Elements that stay are neither replaced nor moved, so they keep their focus and their caret. */
export function patch(parent, children) {
  const wanted = keyed(children);
  const old = new Map();
  for (const node of [...parent.childNodes]) {
    const key = described.get(node)?.key;
    if (wanted.has(key)) old.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = old.get(key) ?? create(parent, child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (child.tag) patchElement(node, child);
    else if (node.data !== child) node.data = child;
    described.set(node, { key, attributes: child.attributes });
  }
}

/** An absent child keeps its place in the count, so that its siblings' keys do not shift. */
function keyed(children, path = "", found = new Map()) {
  children.forEach((child, place) => {
    if (Array.isArray(child)) keyed(child, `${path}${place}.`, found);
    else if (child) found.set(`${path}${child.attributes?.key ?? place} ${child.tag}`, child);
  });
  return found;
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  return document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag);
}

function patchElement(element, { attributes, children }) {
  const before = described.get(element)?.attributes ?? {};
  patch(element, children); // First, since a select takes only the value of one of its options.
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (name.startsWith("on")) element.addEventListener(name.slice(2), dispatch);
    else if (PROPERTIES.includes(name)) {
      if (element[name] !== value) element[name] = value;
    } else if (name !== "key" && value !== before[name]) {
      if (value == null || (value === false && !name.startsWith("aria-"))) element.removeAttribute(name);
      else element.setAttribute(name, value);
    }
  }
}

/** One listener serves every event, and calls the handler of the latest description. */
function dispatch(event) {
  described.get(event.currentTarget)?.attributes[`on${event.type}`]?.(event);
}
