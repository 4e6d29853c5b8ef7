// One passage of prose, with its tools.

import { closeEditor, openEditor, release, take, typeText } from "../actions/editing.js";
import { rewritePassage } from "../actions/writing.js";
import { h } from "../dom.js";
import { hasText, isStale } from "../sheets.js";
import { state } from "../state.js";
import { button, field, hint, tool } from "./controls.js";
import { pointing } from "./outline.js";

export function passage(row, number, isWaiting) {
  const { id, text = "", isKept = false } = row;
  const isEditing = state.editing === id;
  if (!(hasText(row) || row.isUntold || isEditing || isWaiting)) return null;
  const classes = [
    isKept && "kept",
    row.isFlashback && "back",
    (isWaiting || (isStale(row, "prose") && !isKept)) && "stale",
  ];
  const again = () => (state.job || release([id]), rewritePassage(id));
  return h(
    "li",
    { key: id, id: `passage-${id}`, tabindex: -1, class: classes.filter(Boolean).join(" "), ...pointing(id) },
    isEditing ? editor(row, number) : h("div", { class: "passage" }, paragraphs(text)),
    row.isUntold &&
      h("p", { class: "untold" }, `Event ${number} does not seem to be told here: `, h("q", { dir: "auto" }, row.step)),
    h(
      "div",
      { class: "tools" },
      tool("keep", isKept ? "Kept" : "Keep", `Keep passage ${number}`, () => take(id, { isKept: !isKept }), {
        "aria-pressed": isKept,
        isOff: !hasText(row),
      }),
      tool("rewrite", "Rewrite", `Rewrite passage ${number}`, again, {
        title: "Write this passage again, and leave the others",
      }),
      tool("edit", "Edit", `Edit passage ${number}`, () => (isEditing ? closeEditor() : openEditor(id)), {
        id: `edit-row-${id}`,
        "aria-expanded": isEditing,
      }),
    ),
  );
}

export function paragraphs(text) {
  return text
    .trim()
    .split(/\s*\n\s*/)
    .map((own) => h("p", { class: "prose", dir: "auto" }, own));
}

function editor({ id, text = "" }, number) {
  const input = { tag: "textarea", class: "prose", rows: 6, hidesLabel: true, onkeydown: null };
  return h(
    "div",
    { key: "editor", class: "passage-editor" },
    field("edit-text", `Passage ${number}`, text, (typed) => typeText(id, typed), input),
    h(
      "div",
      { class: "heading" },
      hint("Your words are saved as you type, and kept when the rest is written again."),
      button("Done", closeEditor),
    ),
  );
}
