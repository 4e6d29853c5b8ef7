// Storage format 1 had versions with their `marks` beside them, and one form for each kind of model.

import { sentenceRows } from "./requests.js";
import { wordsOf } from "./sheets.js";
import { BLANK_FORM } from "./state.js";

const [WORKSPACE, VERSION] = ["analepsis.1.workspace", "analepsis.1.version."];

/** For each old key, the sheets that take its place; and what was open. */
export function migrated(keys, read) {
  const sheets = new Map();
  for (const key of keys.filter((each) => each.startsWith(VERSION))) {
    const old = read(key);
    if (old?.model && old.form && old.marks && Array.isArray(old.story?.sentences)) sheets.set(key, ofVersion(old));
  }
  const { kind, forms = {}, opened = {}, compared } = read(WORKSPACE) ?? {};
  const drafts = Object.entries(forms).flatMap(([own, typed]) => {
    const open = sheets.get(VERSION + opened[own])?.at(-1);
    const model = { name: typed.model, kind: own, input: "any", plans: true };
    const base = open ?? { id: own, kind: own, model, rows: [], created: Date.now() };
    const draft = draftOf(base, "form", { form: { ...BLANK_FORM, ...typed } });
    const isNew = wordsOf(draft).some((words) => !open || !wordsOf(open).includes(words));
    opened[own] = (isNew ? draft : open)?.id;
    return isNew ? [draft] : [];
  });
  if (keys.includes(WORKSPACE)) sheets.set(WORKSPACE, drafts);
  return { sheets, workspace: { kind, opened, compared } };
}

/** The version, and a draft of it if its marks hold words that the story lacks. */
function ofVersion({ marks, index: _, ...old }) {
  const { kind } = old.model;
  const version = { ...old, kind, form: { ...BLANK_FORM, ...old.form }, rows: sentenceRows(old.story, kind) };
  const rows = version.rows.map((row) => {
    const [kept, pin] = [marks.kept[row.id], marks.pins[row.id]];
    const text = kept && { isKept: true, text: kept.sentence, isTyped: kind === "bpot" && !kept.step };
    return { ...row, ...text, ...(pin && { isPinned: true, step: pin }) };
  });
  const known = wordsOf(version);
  const isSameStory = wordsOf({ ...version, rows }).every((words) => known.includes(words));
  return isSameStory ? [{ ...version, rows }] : [version, draftOf(version, "marks", { rows })];
}

function draftOf({ id, kind, model, form, rows, created }, suffix, changes) {
  return { id: `${id}-${suffix}`, isDraft: true, from: id, kind, model, form, rows, created: created + 1, ...changes };
}
