// The writer's own changes. Each goes at once into a draft, which is made if a version is open.

import { eventRow } from "../requests.js";
import { hasText, overlaid, padded } from "../sheets.js";
import { changed, modelFor, openSheet, state, watchedJob } from "../state.js";
import { store } from "../storage.js";
import { addDraft, goOnTo } from "./sheets.js";

/** The open sheet as it is shown, with what is being written on it. */
export function shownSheet(kind = state.kind) {
  const job = watchedJob(kind);
  if (job?.written.length !== 1) return openSheet(kind);
  return overlaid(openSheet(kind), new Map([...job.written[0]].filter(([id]) => !job.taken.has(id))));
}

function edit(change, changes = {}) {
  const draft = openSheet().isDraft ? openSheet() : addDraft(openSheet());
  change(draft);
  draft.model = modelFor(draft);
  state.opened[draft.kind] = draft.id;
  store(draft);
  changed({ ...(state.problem?.place && { problem: null }), ...changes });
}

export const setField = (name, value) => edit(({ form }) => (form[name] = value));

export function toggleFlashback(number) {
  const { flashbacks } = openSheet().form;
  const others = flashbacks.filter((other) => other !== number);
  setField("flashbacks", flashbacks.includes(number) ? others : [...others, number]);
}

/** Change a row as it is shown. It is then the writer's, and a job under way leaves it alone. */
export function take(id, changes) {
  const shown = shownSheet().rows.find((row) => row.id === id);
  watchedJob()?.taken.add(id);
  // New words may be shown over ones that only this draft has.
  const under = openSheet().rows.find((row) => row.id === id);
  if (under && hasText(under) && under.text !== shown?.text) state.opened[state.kind] = addDraft(openSheet()).id;
  edit((draft) => {
    const rows = draft.kind === "prose" ? draft.rows : padded(draft.rows, id);
    draft.rows = rows.map((row) => (row.id === id ? { ...shown, ...changes } : row));
  });
}

/** The verdicts on this row were about other words. Those on the other rows still hold. */
export function typeText(id, text) {
  take(id, { text, isKept: true, isTyped: state.kind === "bpot", isPast: undefined, isUntold: undefined });
}

export function typeEventPart(row, part, words) {
  const step = { arg0: "", verb: "", arg1: "", ...row.step, [part]: words };
  take(row.id, { step, isPinned: true, isUntold: undefined });
}

export function release(ids) {
  const released = (row) => (ids.includes(row.id) ? { ...row, isKept: false } : row);
  if (openSheet().rows.some(({ id, isKept }) => isKept && ids.includes(id)))
    edit((draft) => (draft.rows = draft.rows.map(released)));
}

export function releaseAll() {
  edit((draft) => (draft.rows = draft.rows.map((row) => ({ ...row, isKept: false, isPinned: false }))));
}

export const openEditor = (id) => changed({ editing: id, fork: null, focus: "edit-text" });
export const closeEditor = () => changed({ editing: null, problem: null, focus: `edit-row-${state.editing}` });

// The outline of prose.

const placeOf = (id) => openSheet().rows.findIndex((row) => row.id === id);

export const changeEvent = (id, changes) => edit(({ rows }) => Object.assign(rows[placeOf(id)], changes));

/** A line break, typed or pasted, begins another event. */
export function typeEvent(id, typed) {
  const lines = typed.split(/\s*\n\s*/);
  if (lines.length === 1) return changeEvent(id, { step: typed });
  const [{ step, isFlashback }, ...added] = lines.map(eventRow);
  edit(
    ({ rows }) => {
      const place = placeOf(id);
      Object.assign(rows[place], { step }, isFlashback && { isFlashback });
      // They take the place of the empty rows that follow.
      const empty = [...rows.slice(place + 1, place + 1 + added.length), { step: "." }].findIndex(
        (row) => row.step || row.text,
      );
      rows.splice(place + 1, empty, ...added);
    },
    { focus: `event-${added.at(-1).id}` },
  );
}

export function addEvent() {
  const row = eventRow("");
  edit(({ rows }) => rows.push(row), { focus: `event-${row.id}` });
}

export function moveEvent(id, by) {
  const place = placeOf(id);
  edit(({ rows }) => rows.splice(place + by, 0, ...rows.splice(place, 1)));
}

/** A passage that the writer has typed stays in the list, in the draft as it was. */
export function removeEvent(id) {
  const [sheet, place] = [openSheet(), placeOf(id)];
  const [row, rows] = [sheet.rows[place], sheet.rows.toSpliced(place, 1)];
  const undo = () => {
    state.kind = sheet.kind;
    edit((draft) => draft.rows.splice(place, 0, structuredClone(row)), { notice: null, focus: `event-${id}` });
  };
  const notice = row.step || row.text ? { message: `Event ${place + 1} is removed.`, offer: ["Undo", undo] } : null;
  if (hasText(row)) goOnTo(addDraft({ ...sheet, rows }));
  const next = rows[place] ?? rows.at(-1);
  edit((draft) => (draft.rows = structuredClone(rows)), { notice, focus: next ? `move-${next.id}` : "add-event" });
}

export const point = (id) => state.pointed !== id && changed({ pointed: id });
