// The writer's own changes: the form, kept sentences, pins, and the editor of one row.

import { Problem, checkSize } from "../problems.js";
import { requestFor } from "../requests.js";
import { isOpening, isSameEvent, noMarks, rowOf, rowsOf, squeeze } from "../sheets.js";
import { changed, currentForm, currentSheet, openVersion, state, streamingSheets } from "../state.js";
import { store } from "../storage.js";
import { checked } from "./jobs.js";
import { addVersion, show } from "./versions.js";

export const EVENT_PARTS = { arg0: "Who", verb: "Did", arg1: "What" };

export function setField(name, value) {
  currentForm()[name] = value;
  changed(state.problem?.place ? { problem: null } : {});
}

export function toggleFlashback(number) {
  const { flashbacks } = currentForm();
  const others = flashbacks.filter((other) => other !== number);
  setField("flashbacks", flashbacks.includes(number) ? others : [...others, number]);
}

export const toggleKept = (number) => toggle("kept", number, rowOf(currentSheet(), number));
export const togglePin = (number) => toggle("pins", number, rowOf(currentSheet(), number).step);

export function release(numbers) {
  changeMarks(({ kept }) => numbers.forEach((number) => delete kept[number]));
}

export function releaseAll() {
  changeMarks((marks) => Object.assign(marks, noMarks()));
}

/** A job that goes on from the open version shares its marks, so they outlast a Stop. */
export function changeMarks(change) {
  change(currentSheet().marks);
  if (openVersion()) store(openVersion());
  changed(state.problem?.place ? { problem: null } : {});
}

function toggle(name, number, value) {
  changeMarks((marks) => {
    if (marks[name][number]) delete marks[name][number];
    else marks[name][number] = value;
  });
}

export function openEditor(number) {
  if (!saveEditor()) return;
  const sheet = currentSheet();
  const { sentence, step } = sheet.marks.kept[number] ?? rowOf(sheet, number);
  const hasEvent = sheet.model.kind === "bpot" && sheet.model.plans && !isOpening(sheet, number);
  const event = hasEvent && { arg0: "", verb: "", arg1: "", ...(sheet.marks.pins[number] ?? step) };
  const before = { sentence: sentence ?? "", ...event };
  changed({ editor: { number, hasEvent, before, typed: { ...before } }, fork: null });
}

export function type(name, value) {
  state.editor.typed[name] = value;
  changed({ problem: null });
}

export function closeEditor() {
  changed({ editor: null, problem: null });
}

/** The editor's new sentence and new event. Each is null if it has not changed. */
export function editorChanges() {
  const { before, typed, hasEvent } = state.editor;
  const event = hasEvent && Object.fromEntries(Object.keys(EVENT_PARTS).map((part) => [part, squeeze(typed[part])]));
  return {
    sentence: typed.sentence === before.sentence ? null : squeeze(typed.sentence),
    event: event && !isSameEvent(event, before) ? event : null,
  };
}

/** Every action that would take the editor away calls this first, so that no typing is lost. */
export const saveEditor = checked(() => {
  const sheet = currentSheet();
  if (state.editor && sheet) {
    const { number } = state.editor;
    const { sentence, event } = editorChanges();
    checkEdit(sentence, event);
    if (sentence) replaceSentence(sheet, number, sentence, event);
    else if (event) {
      changeMarks(({ kept, pins }) => {
        pins[number] = event;
        delete kept[number];
      });
    }
  }
  state.editor = null;
});

function checkEdit(sentence, event) {
  const { limits } = state.server;
  if (sentence === "") throw new Problem("edit-sentence", "A sentence needs at least one word.");
  checkSize("edit-sentence", sentence ?? "", limits.text);
  if (!event) return;
  for (const part of Object.keys(EVENT_PARTS)) checkSize(`edit-${part}`, event[part], limits.event_part);
  if (!event.verb) throw new Problem("edit-verb", "Say what was done, such as “had lost”.");
}

/** The writer's own words are kept, and make a version unless a story is still being written. */
function replaceSentence(sheet, number, sentence, event) {
  const old = rowOf(sheet, number);
  // Without an event, the server finds the one in the new words.
  const row = { ...old, sentence, step: sheet.model.kind === "bpot" ? event : old.step };
  const isText = isOpening(sheet, number);
  const keep = ({ kept, pins }) => {
    if (!isText) kept[number] = row;
    delete pins[number];
  };
  if (isText) currentForm().text = sentence;
  if (streamingSheets().length > 0) return changeMarks(keep);

  const rows = rowsOf(sheet).with(number - 1, row);
  const form = isText ? { ...sheet.form, text: sentence } : sheet.form;
  const { events, order, phrases, words } = sheet.story;
  const story = { sentences: rows.map((each) => each.sentence), order, phrases, words };
  if (events) story.events = rows.map(({ step }) => step);
  const request = { ...requestFor({ ...sheet, form }, rows), seed: sheet.request.seed };
  const marks = structuredClone(sheet.marks);
  keep(marks);
  show(addVersion({ ...sheet, form, story, request, marks, origin: `Sentence ${number} edited`, index: 0 }));
}
