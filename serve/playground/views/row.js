// One sentence with its event, its marks and its tools.

import { closeEditor, openEditor, toggleKept, togglePin } from "../actions/editing.js";
import { openFork, rewrite } from "../actions/writing.js";
import { h } from "../dom.js";
import { eventInWords, flashbackOf, isOpening, isSameEvent, rowOf, stepInWords } from "../sheets.js";
import { changed, state } from "../state.js";
import { button, icon } from "./controls.js";
import { editor } from "./editor.js";
import { fork } from "./fork.js";

export function row(sheet, number, isBusy) {
  const { sentence, step } = rowOf(sheet, number);
  const [kept, pin] = [sheet.marks.kept[number], sheet.marks.pins[number]];
  const isKept = kept?.sentence === sentence;
  const isPlanOnly = !sentence && !isBusy;
  const classes = [flashbackOf(sheet, number)?.name, isKept && "kept", isPlanOnly && "planned"];
  return h(
    "li",
    { class: classes.filter(Boolean).join(" ") },
    !isPlanOnly && prose(sheet, number),
    h("div", { class: "under" }, stepOf(sheet, number), h("div", { class: "tools" }, tools(sheet, number, isBusy))),
    // A mark that this story did not follow is shown apart from what was written.
    kept && !isKept && pending("keep", "Kept for next time", kept.sentence),
    pin &&
      !isSameEvent(pin, step) &&
      pending("pin", kept ? "Pinned for when it is released" : "Pinned for next time", eventInWords(pin)),
    state.editor?.number === number && editor(sheet),
    state.fork?.number === number && fork(),
  );
}

export function prose(sheet, number) {
  const flashback = flashbackOf(sheet, number);
  return h(
    "p",
    { class: "prose" },
    h("span", { class: "sentence", dir: "auto" }, rowOf(sheet, number).sentence),
    flashback && [" ", h("mark", {}, flashback.label)],
  );
}

export function stepOf(sheet, number) {
  const event = sheet.story.events?.[number - 1];
  const words = event
    ? [event.arg0, " ", h("b", {}, event.verb), " ", event.arg1]
    : h("b", {}, stepInWords(sheet, number));
  const isUnwritten = sheet.story.unwritten?.includes(number);
  return h("p", { class: "event", dir: "auto" }, words, isUnwritten && [" ", h("em", {}, "(not written)")]);
}

function pending(name, label, text) {
  return h("p", { class: "pending" }, icon(name), h("span", {}, `${label}: `, h("q", { dir: "auto" }, text)));
}

function tools(sheet, number, isBusy) {
  const { model, marks } = sheet;
  const { sentence, step } = rowOf(sheet, number);
  const [isKept, isPinned] = [marks.kept, marks.pins].map((own) => number in own);
  const [isEditing, isForking] = [state.editor, state.fork].map((open) => open?.number === number);
  const isModels = !isOpening(sheet, number);
  const hasEvent = isModels && model.kind === "bpot" && Boolean(step || isPinned);
  const tool = (name, text, label, act, attributes) =>
    button([icon(name), text], act, { label: `${label} ${number}`, class: "tool", ...attributes });
  return [
    isModels &&
      (sentence || isKept) &&
      tool("keep", isKept ? "Kept" : "Keep", "Keep sentence", () => toggleKept(number), { "aria-pressed": isKept }),
    hasEvent &&
      tool("pin", isPinned ? "Pinned" : "Pin", "Pin event", () => togglePin(number), {
        "aria-pressed": isPinned,
        title: "Keep what happens here, but not its words",
      }),
    model.kind === "graphplan" &&
      tool("branch", "Branch", "Branch at event", () => (isForking ? changed({ fork: null }) : openFork(number)), {
        "aria-expanded": isForking,
        isOff: isBusy,
      }),
    isModels &&
      (sentence || isBusy) &&
      tool("rewrite", "Rewrite", "Rewrite sentence", () => rewrite(number), {
        isOff: isBusy || isKept,
        title: isKept ? "Release this sentence first" : "Write this sentence again, and leave the others",
      }),
    (sentence || hasEvent) &&
      tool("edit", "Edit", "Edit sentence", () => (isEditing ? closeEditor() : openEditor(number)), {
        "aria-expanded": isEditing,
      }),
  ];
}
