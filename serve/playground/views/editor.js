// The editor of one sentence and its event.

import { EVENT_PARTS, closeEditor, editorChanges, saveEditor, type } from "../actions/editing.js";
import { h } from "../dom.js";
import { isOpening } from "../sheets.js";
import { state } from "../state.js";
import { button, field, hint, submitting } from "./controls.js";

export function editor(sheet) {
  const { number, hasEvent, typed } = state.editor;
  const input = (name, label, attributes) =>
    field(`edit-${name}`, label, typed[name], (value) => type(name, value), attributes);
  const [consequence, action] = outcome(sheet);
  return h(
    "form",
    { class: "editor", "aria-label": `Sentence ${number}`, autocomplete: "off", onsubmit: submitting(saveEditor) },
    input("sentence", "The sentence", { tag: "textarea", class: "prose", rows: 2, wide: true }),
    hasEvent && Object.entries(EVENT_PARTS).map(([part, label]) => input(part, label)),
    hint(consequence),
    h("div", { class: "buttons wide" }, h("button", { class: "primary" }, action), button("Cancel", closeEditor)),
  );
}

/** What saving would do, and the name of the button that does it. */
function outcome(sheet) {
  const { number, hasEvent } = state.editor;
  const { sentence, event } = editorChanges();
  if (isOpening(sheet, number)) return ["The other sentences stay as they are.", "Save"];
  if (sentence !== null || !hasEvent) return ["Your words are kept until you release them.", "Save"];
  if (!event) return ["Put the sentence in your own words, or change its event for the model to write.", "Save"];
  if (sheet.marks.kept[number])
    return ["This sentence is kept, so it must be released to follow a new event.", "Release and pin"];
  return ["The event will be pinned. Rewrite the sentence, or write again, to see it followed.", "Pin"];
}
