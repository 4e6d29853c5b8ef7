// The actions that ask the server for something. Each says which rows are open, and never opens a kept one.

import { ask } from "../api.js";
import { Problem, check } from "../problems.js";
import { asGiven, eventRow, numberIn, requestFor, routeOf, sheetFor } from "../requests.js";
import { hasEvent, hasText, isOpening, isStale, isWritten, padded, rowsOf, stepInWords } from "../sheets.js";
import { blankSheet, changed, modelFor, modelsOf, openSheet, sheetWith, state } from "../state.js";
import { report, run } from "./jobs.js";
import { addDraft, open } from "./sheets.js";

export const ALTERNATIVES = 3;
const CONTINUATION = 2;
const BUSY = "A story is still being written. Wait for it, or press Stop.";

export function lengthAsked(sheet = openSheet()) {
  return sheet.form.length.trim() ? numberIn(sheet.form.length) : modelFor(sheet).length;
}

/** An action, from a function that says what to ask of the open sheet. */
function action(decide) {
  return function act(...given) {
    if (state.job) return changed({ notice: { message: BUSY } });
    try {
      const sheet = { ...openSheet(), model: modelFor(openSheet()) };
      check(sheet);
      const { rows, planOnly = false, n = 1, amend = (request) => request, ...rest } = decide(sheet, ...given);
      if (!planOnly && rows.length > 0 && rows.every((row) => row.text || isOpening(sheet, row))) {
        throw new Problem(null, "Everything here is kept. Release something to have it written again.");
      }
      const request = amend(requestFor(sheet, rows, planOnly));
      // Each alternative is a request of its own, so that its link and its command give just that story.
      const requests = Array.from({ length: n }, (_, at) =>
        "seed" in request ? { ...request, seed: request.seed + at } : request,
      );
      run({ sheet, asked: rows, route: routeOf(sheet.kind, planOnly), requests, retry: () => act(...given), ...rest });
    } catch (problem) {
      if (!(problem instanceof Problem)) throw problem;
      report(problem);
    }
  };
}

const isKept = (row) => row.isKept && hasText(row);

// Prose.

/** The events that have no passage yet, or one that was written for another event. */
export function changedEvents({ rows }) {
  return rows.filter(
    (row) => hasEvent(row) && !isKept(row) && (isStale(row, "prose") || !(hasText(row) || row.isUntold)),
  );
}

function events(sheet, isOpen) {
  return sheet.rows.filter(hasEvent).map((row) => (isOpen(row) && !isKept(row) ? { ...row, text: null } : row));
}

/** A few new passages take their length from the others. */
const likeTheRest = ({ words: _, ...request }) => request;

export const writeProse = action((sheet) => {
  const origin = isWritten(sheet) ? "Written again" : "New story";
  return { rows: events(sheet, () => true), origin, focus: "sheet" };
});

export const writeChanges = action((sheet) => {
  const stale = changedEvents(sheet);
  return {
    rows: events(sheet, (row) => stale.includes(row)),
    origin: "Outline changed",
    amend: likeTheRest,
    focus: "sheet",
  };
});

export const rewritePassage = action((sheet, id) => {
  const origin = `Passage ${sheet.rows.findIndex((row) => row.id === id) + 1} rewritten`;
  return { rows: events(sheet, (row) => row.id === id), origin, amend: likeTheRest };
});

export const suggestOutline = action((sheet) => {
  if (!sheet.form.text.trim()) throw new Problem("text", "Give a title or a premise to plan from.");
  return { rows: [], planOnly: true, origin: "Planned" };
});

/** A chain of events goes to the writer of prose, as its outline. */
export function writeAsProse() {
  const { form, rows } = openSheet();
  const blank = blankSheet("prose");
  const lines = rows.map((row) => row.text || stepInWords(row, "graphplan"));
  open(addDraft({ ...blank, form: { ...blank.form, text: form.text }, rows: lines.map(eventRow) }));
  writeProse();
}

// One sentence for each event.

/** `stepFor` gives an open row's step, or nothing if that is open too. */
function sentences(sheet, length, isOpen, stepFor = () => null) {
  return padded(rowsOf(sheet), length)
    .slice(0, length)
    .map((row) => {
      if (isKept(row) || (!isOpen(row) && (hasText(row) || row.step))) return asGiven(row);
      const step = row.isPinned ? row.step : stepFor(row);
      return { id: row.id, step, isFlashback: sheet.form.flashbacks.includes(row.id) };
    });
}

/** A plan that has no words yet is followed, as long as its title stands. */
export const write = action((sheet, { planOnly = false, n = 1 } = {}) => {
  const last = sheet.rows.findLast((row) => isKept(row) || row.isPinned);
  if (last?.id > lengthAsked(sheet)) {
    const [what, advice] = isKept(last) ? ["is kept", "release it"] : ["has a pinned event", "unpin it"];
    throw new Problem("length", `Sentence ${last.id} ${what}. Ask for at least ${last.id} sentences, or ${advice}.`);
  }
  const planned = sheetWith(sheet.from ?? sheet.id)?.request?.text === sheet.form.text.trim();
  const follows = planned && !planOnly && sheet.rows.every((row) => isKept(row) || !hasText(row));
  const rows = sentences(
    sheet,
    lengthAsked(sheet),
    () => true,
    ({ step }) => (follows ? step : null),
  );
  const origin = planOnly ? "Planned" : follows ? "Plan written" : planned ? "Written again" : "New story";
  return { rows, planOnly, n, origin, focus: "sheet" };
});

export const reword = action((sheet) => {
  const rows = sentences(
    sheet,
    sheet.rows.length,
    () => true,
    (row) => asGiven(row).step,
  );
  return { rows, origin: "Same events, new words", focus: "sheet" };
});

export const rewriteSentence = action((sheet, id) => {
  const rows = sentences(
    sheet,
    sheet.rows.length,
    (row) => row.id === id,
    ({ step }) => (sheet.kind === "bpot" ? null : step),
  );
  return { rows, origin: `Sentence ${id} rewritten` };
});

export const writeMore = action((sheet) => {
  const length = Math.min(sheet.rows.length + CONTINUATION, state.server.limits.length);
  return { rows: sentences(sheet, length, () => false), origin: "Continued", form: { length: String(length) } };
});

/** What comes before the branch stays. After it only kept words do, and their events are planned anew. */
export const branch = action((sheet, id, phrase) => {
  const rows = sentences(sheet, sheet.rows.length, (row) => row.id >= id).map((row) =>
    row.id < id ? row : { ...row, step: row.id === id ? phrase : null },
  );
  return { rows, origin: `Branched at ${id}`, planOnly: !isWritten(sheet) };
});

/** It only looks, so it is no job, and a story that is being written goes on. */
export async function openFork(id) {
  const sheet = openSheet();
  const phrases = sheet.rows.slice(0, id - 1).map(({ step }) => step);
  const request = { model: modelFor(sheet).name, text: sheet.form.text.trim(), phrases, length: sheet.rows.length };
  const fork = { id };
  changed({ fork, editing: null, problem: null });
  try {
    const { choices, excluded_words: excluded } = await ask("v1/graphplan/next", request);
    Object.assign(fork, { choices: choices.filter(({ phrase }) => phrase !== sheet.rows[id - 1].step), excluded });
    changed();
  } catch (error) {
    state.fork = null;
    report(error, () => openFork(id));
  }
}

/** Fill in a sheet from a link's request, and send that request as it is. */
export function followLink({ kind, planOnly, request }) {
  if (modelsOf(kind).length === 0)
    return report(new Problem(null, "This link is for a kind of model that this server does not have."));
  const sheet = addDraft(sheetFor(kind, request));
  open(sheet);
  if (state.job) return changed({ notice: { message: BUSY } });
  const retry = () => followLink({ kind, planOnly, request });
  run({ sheet, asked: sheet.rows, route: routeOf(kind, planOnly), requests: [request], origin: "From a link", retry });
}
