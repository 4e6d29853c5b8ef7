// Buttons, fields and notes, as all the views draw them.

import { h } from "../dom.js";
import { state } from "../state.js";

const ICONS = {
  back: "M8 9h7a5 5 0 0 1 0 10h-5M11 5L7 9l4 4",
  branch: "M6 21V4M3 7l3-3 3 3M6 16c0-5 12-1 12-9M15 10l3-3 3 3",
  compare: "M4 5h6v14H4zM14 5h6v14h-6z",
  delete: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  down: "M12 5v14M6 13l6 6 6-6",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  keep: "M6 11h12v9H6zM9 11V8a3 3 0 0 1 6 0v3",
  pin: "M8 4h8M10 4v6l-3 5h10l-3-5V4M12 15v6",
  remove: "M6 6l12 12M18 6L6 18",
  rewrite: "M20 12a8 8 0 1 1-2.5-5.8M18.5 2.5v4.5H14",
  star: "M12 3.5l2.6 5.6 6 .7-4.4 4.1 1.2 6-5.4-3-5.4 3 1.2-6L3.4 9.8l6-.7z",
  up: "M12 19V5M6 11l6-6 6 6",
};

export function icon(name) {
  return h("svg", { class: `icon ${name}`, viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: ICONS[name] }));
}

/**
 * A button that is off is not `disabled`, since that would drop the keyboard's focus.
 * One that acts `once` ignores the second half of a double click, which may have been aimed at another.
 */
export function button(content, act, { isOff = false, once = false, label, ...attributes } = {}) {
  const onclick = ({ detail }) => void (isOff || (once && detail > 1) || act());
  return h(
    "button",
    { type: "button", onclick, "aria-label": label, "aria-disabled": isOff || null, ...attributes },
    content,
  );
}

export const tool = (name, text, label, act, attributes) =>
  button([icon(name), h("span", {}, text)], act, { label, class: "tool", ...attributes });

export const iconButton = (name, label, act, attributes) =>
  button(icon(name), act, { class: "icon-only", label, title: label, ...attributes });

/** A labelled input, with what is wrong with it underneath. By default, Enter sends a textarea's form too. */
export function field(id, label, value, set, { tag = "input", wide = false, hidesLabel = false, ...attributes } = {}) {
  const isWrong = state.problem?.place === id;
  const onkeydown = (press) => {
    if (press.key !== "Enter" || press.isComposing) return;
    press.preventDefault();
    press.target.form.requestSubmit();
  };
  const control = { id, value, dir: "auto", oninput: ({ target }) => set(target.value), onkeydown, ...attributes };
  return h(
    "div",
    { class: wide ? "field wide" : "field" },
    h("label", { for: id, class: hidesLabel ? "unseen" : null }, label),
    h(tag, { ...control, "aria-invalid": isWrong || null, "aria-describedby": isWrong ? "problem" : null }),
    problemAt(id),
  );
}

/** `options` are pairs of a value and its text. */
export function select(id, label, value, options, set, about = null) {
  const items = options.map(([own, text]) => h("option", { value: own }, text));
  const control = h("select", { id, value, onchange: ({ target }) => set(target.value) }, items);
  return h("div", { class: "field wide" }, h("label", { for: id }, label), control, about && hint(about));
}

export function choice(type, text, checked, onchange, attributes = {}) {
  return h("label", { class: "choice" }, h("input", { type, checked, onchange, ...attributes }), h("span", {}, text));
}

export function problemAt(place) {
  return (
    state.problem?.place === place && h("p", { id: "problem", class: "problem", role: "alert" }, state.problem.message)
  );
}

export const hint = (...content) => h("p", { class: "hint" }, content);
export const note = (text, ...controls) => h("div", { class: "note" }, h("p", {}, text), controls);

export function submitting(act) {
  return (event) => {
    event.preventDefault();
    act();
  };
}

export const listed = (items) => new Intl.ListFormat("en-GB").format(items.map(String));
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** "Sentence 3 is" or "Sentences 3 and 4 are". */
export function sentencesAre(numbers) {
  return numbers.length === 1 ? `Sentence ${numbers[0]} is` : `Sentences ${listed(numbers)} are`;
}
