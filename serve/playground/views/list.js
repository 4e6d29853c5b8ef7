// The list of versions and drafts.

import { open, remove, toggleCompared, toggleStar, undelete } from "../actions/sheets.js";
import { h } from "../dom.js";
import { hasText, isOpening, stepInWords, wordsOf } from "../sheets.js";
import { changed, latestFirst, modelsOf, openSheet, sheetWith, state } from "../state.js";
import { button, hint, iconButton } from "./controls.js";

const LATEST = 12;

export function list() {
  const isStarredOnly = state.listed === "starred";
  const kept = [...state.sheets, ...state.deleted].filter((sheet) => wordsOf(sheet).length > 0);
  const all = latestFirst(kept).filter(({ isStarred }) => isStarred || !isStarredOnly);
  const shown = state.listed === "latest" ? all.slice(0, LATEST) : all;
  const listing = (listed) => () => changed({ listed });
  return h(
    "section",
    { id: "versions", "aria-label": "Versions" },
    h(
      "div",
      { class: "heading" },
      h("h2", {}, "Versions"),
      kept.length > 0 &&
        button("Starred only", listing(isStarredOnly ? "latest" : "starred"), {
          class: "tool",
          "aria-pressed": isStarredOnly,
        }),
    ),
    state.isUnsaved &&
      h(
        "p",
        { class: "problem", role: "alert" },
        "This browser’s storage is full or blocked, so new work will not survive a reload. Download it, or delete old versions.",
      ),
    h("ol", {}, shown.map(item)),
    all.length === 0 &&
      hint(isStarredOnly ? "No version has a star." : "All that you write is saved here, in this browser."),
    shown.length < all.length && button(`Show all ${all.length}`, listing("all"), { class: "link" }),
  );
}

export const nameOf = ({ isDraft, number }) => (isDraft ? "Draft" : `Version ${number}`);
const originOf = ({ isDraft, origin, from }) =>
  isDraft ? sheetWith(from) && `from version ${sheetWith(from).number}` : origin;

export function caption(sheet) {
  if (!sheet.id) return "";
  const date = new Date(sheet.created);
  const isToday = date.toDateString() === new Date().toDateString();
  const time = date.toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "medium" });
  return [nameOf(sheet), originOf(sheet), sheet.model.name, time].filter(Boolean).join(" · ");
}

export function starButton(version, label) {
  return iconButton("star", label, () => toggleStar(version), { "aria-pressed": version.isStarred });
}

/** A deleted sheet keeps its place, so that no other one moves under the pointer. */
function item(sheet) {
  const { id, kind, number, isDraft } = sheet;
  const [isOpen, isCompared, isDeleted] = [
    id === openSheet().id,
    state.compared.includes(id),
    state.deleted.includes(sheet),
  ];
  const name = nameOf(sheet).toLowerCase();
  // Without a model of its kind there is no form for a sheet, but it can still be read.
  const show = () => (modelsOf(kind).length > 0 ? open(sheet) : changed({ compared: [id], focus: "sheet" }));
  const summary = [
    h(
      "span",
      { class: "name" },
      h("b", {}, isDraft ? "Draft" : String(number)),
      ` ${isDeleted ? "is deleted" : originOf(sheet) || ""}`,
    ),
    h("span", { class: "start", dir: "auto" }, sheet.form.text || "Untitled"),
    h("span", { class: "rest", dir: "auto" }, preview(sheet)),
  ];
  const tools = [
    !isDraft && starButton(sheet, `Star ${name}`),
    iconButton("compare", `Compare ${name}`, () => toggleCompared(sheet), {
      "aria-pressed": isCompared,
      isOff: !isCompared && (isOpen || !openSheet().id),
    }),
    iconButton("delete", `Delete ${name}`, () => remove(sheet), { once: true }),
  ];
  const undo = button("Undo", () => undelete(sheet), {
    class: "link undo",
    label: `Undo deleting ${name}`,
    once: true,
  });
  return h(
    "li",
    { key: id, class: isDeleted ? "deleted" : isOpen ? "open" : null },
    button(summary, show, { id: `sheet-${id}`, class: "version", "aria-current": isOpen || null, isOff: isDeleted }),
    h("div", { class: "tools" }, isDeleted ? undo : tools),
  );
}

/** Versions of one story share what was kept, so this starts where the model began to write. */
function preview(sheet) {
  const { rows, kind, request } = sheet;
  const first = Math.max((request?.sentences ?? request?.passages ?? []).indexOf(null), 0);
  const written = rows.slice(first).filter((row) => hasText(row) && !isOpening(sheet, row));
  const parts = written.length > 0 ? written.map(({ text }) => text) : rows.map((row) => stepInWords(row, kind));
  return (
    parts
      .filter(Boolean)
      .join(written.length > 0 ? " " : ", ")
      .slice(0, 200) || " "
  );
}
