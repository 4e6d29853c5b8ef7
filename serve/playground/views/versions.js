// The list of versions.

import { saveEditor } from "../actions/editing.js";
import { latestFirst, remove, reopen, toggleCompared, toggleStar } from "../actions/versions.js";
import { h } from "../dom.js";
import { isWritten, lengthOf, opens, stepInWords, upTo } from "../sheets.js";
import { changed, modelsOf, openVersion, state } from "../state.js";
import { button, hint, icon } from "./controls.js";

const LATEST = 12;

export function versions() {
  const isStarredOnly = state.listed === "starred";
  const all = latestFirst(state.versions).filter(({ isStarred }) => isStarred || !isStarredOnly);
  const shown = state.listed === "latest" ? all.slice(0, LATEST) : all;
  const list = (listed) => () => changed({ listed });
  return h(
    "section",
    { id: "versions", "aria-label": "Versions" },
    h(
      "div",
      { class: "heading" },
      h("h2", {}, "Versions"),
      state.versions.length > 0 &&
        button("Starred only", list(isStarredOnly ? "latest" : "starred"), {
          class: "tool",
          "aria-pressed": isStarredOnly,
        }),
    ),
    state.isUnsaved &&
      h(
        "p",
        { class: "problem", role: "alert" },
        "This browser’s storage is full or blocked, so new versions will not survive a reload. Download them, or delete old ones.",
      ),
    h("ol", {}, shown.map(item)),
    all.length === 0 &&
      hint(isStarredOnly ? "No version has a star." : "Every story that you write is saved here, in this browser."),
    shown.length < all.length && button(`Show all ${all.length}`, list("all"), { class: "link" }),
  );
}

export function caption({ number, origin, model, created }) {
  const isToday = new Date(created).toDateString() === new Date().toDateString();
  const time = new Date(created).toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "medium" });
  return [`Version ${number}`, origin, model.name, time].join(" · ");
}

export function starButton(version, label) {
  return iconButton("star", label, () => toggleStar(version), { "aria-pressed": version.isStarred });
}

function iconButton(name, label, act, attributes) {
  return button(icon(name), act, { class: "icon-only", label, title: label, ...attributes });
}

function item(version) {
  const { id, number, origin, model, request } = version;
  const isOpen = id === openVersion()?.id;
  const isCompared = state.compared.includes(id);
  const canOpen = modelsOf(model.kind).length > 0;
  // Without a model of its kind there is no form for a version, but it can still be read.
  const open = () => saveEditor() && (canOpen ? reopen(version) : changed({ compared: [id] }));
  const summary = [
    h("span", { class: "name" }, h("b", {}, String(number)), ` ${origin}`),
    h("span", { class: "start", dir: "auto" }, request.text),
    h("span", { class: "rest", dir: "auto" }, preview(version)),
  ];
  return h(
    "li",
    { key: id, class: isOpen ? "open" : null },
    button(summary, open, { class: "version", "aria-current": isOpen || null }),
    h(
      "div",
      { class: "tools" },
      starButton(version, `Star version ${number}`),
      iconButton("compare", `Compare version ${number}`, () => saveEditor() && toggleCompared(version), {
        "aria-pressed": isCompared,
        isOff: !isCompared && (isOpen || !openVersion()),
      }),
      iconButton("delete", `Delete version ${number}`, () => remove(version)),
    ),
  );
}

/** Versions of one story share what was kept, so this starts where the model began to write. */
function preview(version) {
  if (!isWritten(version))
    return upTo(lengthOf(version))
      .map((number) => stepInWords(version, number))
      .join(", ");
  const first = Math.max(version.request.sentences?.indexOf(null) ?? 0, Number(opens(version)));
  return version.story.sentences.slice(first).join(" ").slice(0, 200);
}
