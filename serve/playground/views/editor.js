// The editor of one sentence and its event.

import { closeEditor, typeEventPart, typeText } from "../actions/editing.js";
import { h } from "../dom.js";
import { EVENT_PARTS } from "../problems.js";
import { button, field, hint, submitting } from "./controls.js";

export function editor({ kind, model }, row) {
  const hasEvent = kind === "bpot" && model.plans;
  const part = ([name, label]) =>
    field(`edit-${name}`, label, row.step?.[name] ?? "", (typed) => typeEventPart(row, name, typed));
  const input = { tag: "textarea", class: "prose", rows: 2, wide: true };
  return h(
    "form",
    { class: "editor", "aria-label": `Sentence ${row.id}`, autocomplete: "off", onsubmit: submitting(closeEditor) },
    field("edit-text", "The sentence", row.text ?? "", (typed) => typeText(row.id, typed), input),
    hasEvent && Object.entries(EVENT_PARTS).map(part),
    hint(
      "A sentence that you change is kept.",
      hasEvent && " An event that you change is pinned, for Rewrite to follow.",
    ),
    h("div", { class: "buttons wide" }, button("Done", closeEditor)),
  );
}
