// Adding, opening, starring, comparing and deleting sheets.
// Only `remove`, which the writer asks for, can drop words that no other sheet has.

import { isSame, newId, wordsOf } from "../sheets.js";
import { blankSheet, changed, latestOf, modelFor, openSheet, sheetWith, state, watchedJob } from "../state.js";
import { store, unstore } from "../storage.js";

export function addVersion({ kind, model, form, rows, route, request, story, origin }) {
  const last = Math.max(0, ...[...state.sheets, ...state.deleted].map(({ number }) => number ?? 0));
  return add({ number: last + 1, isStarred: false, kind, model, form, rows, route, request, story, origin });
}

export function addDraft({ id, isDraft, from, kind, model, form, rows }) {
  return add({ isDraft: true, from: isDraft ? from : id, kind, model: modelFor({ kind, model, form }), form, rows });
}

function add(fields) {
  const created = Math.max(Date.now(), ...state.sheets.map((sheet) => sheet.created + 1));
  const sheet = { ...structuredClone(fields), id: newId(), created };
  state.sheets.push(sheet);
  store(sheet);
  return sheet;
}

function discard(sheet) {
  state.sheets = state.sheets.filter(({ id }) => id !== sheet.id);
  unstore(sheet);
}

/** Open what has become of the open sheet. A draft that it has all the words of is no longer needed. */
export function goOnTo(next) {
  const old = openSheet(next.kind);
  const known = [next, sheetWith(old.from)].filter(Boolean).flatMap(wordsOf);
  if (old.isDraft && !old.isStarred && wordsOf(old).every((words) => known.includes(words))) discard(old);
  state.opened[next.kind] = next.id;
}

/** Turn to another sheet. A story that is being written goes on, and joins the list when it is done. */
export function open(sheet, focus = "sheet") {
  const old = openSheet(sheet.kind);
  if (old.id !== sheet.id) {
    const { form, rows } = sheetWith(old.from) ?? {};
    if (old.isDraft && (wordsOf(old).length === 0 || isSame([old.form, old.rows], [form, rows]))) discard(old);
    if (watchedJob(sheet.kind)) state.job.isWatched = false;
    Object.assign(state, { editing: null, fork: null, problem: null, notice: null });
  }
  state.opened[sheet.kind] = sheet.id;
  changed({ kind: sheet.kind, compared: [], focus });
}

export function startAfresh() {
  const [blank, { model }] = [blankSheet(state.kind), openSheet().form];
  open(model ? addDraft({ ...blank, form: { ...blank.form, model } }) : blank, "text");
}

export function toggleStar(sheet) {
  sheet.isStarred = !sheet.isStarred;
  store(sheet);
  changed();
}

export function toggleCompared({ id }) {
  const ids = state.compared.length > 0 ? state.compared : [openSheet().id];
  const toggled = ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id];
  const compared = toggled.filter(sheetWith);
  changed({ compared: compared.length > 1 ? compared : [], focus: "sheet" });
}

export function remove(sheet) {
  const { kind, id } = sheet;
  const wasOpen = state.opened[kind] === id;
  discard(sheet);
  state.deleted.push({ ...sheet, wasOpen });
  if (wasOpen) {
    if (watchedJob(kind)) state.job.isWatched = false;
    state.opened[kind] = latestOf(kind)?.id;
    Object.assign(state, { editing: null, fork: null, problem: null, notice: null });
  }
  changed({ focus: `sheet-${id}` });
}

export function undelete({ wasOpen, ...sheet }) {
  state.deleted = state.deleted.filter(({ id }) => id !== sheet.id);
  state.sheets.push(sheet);
  store(sheet);
  if (wasOpen && sheet.kind === state.kind) open(sheet, `sheet-${sheet.id}`);
  else changed({ focus: `sheet-${sheet.id}` });
}
