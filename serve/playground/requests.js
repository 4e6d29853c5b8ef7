// From a sheet to the body of a request, and back.

import { hasEvent, hasText, isOpening, newId, opens, rowsOf, stepInWords, upTo } from "./sheets.js";
import { BLANK_FORM, modelFor, modelsOf, state } from "./state.js";

const NUMBERS = ["seed", "temperature", "story_temperature"];
const [WORDING_TEMPERATURE, PROSE_TEMPERATURE, USUAL_WORDS] = [0.7, 0.6, 200];
const LIST_MARK = /^\s*(?:[-*•]|\d{1,3}[.)])\s+/;
const FLASHBACK = /^\s*flashback:\s*/i;

export const routeOf = (kind, planOnly) => `v1/${kind}/${planOnly ? "plan" : "story"}`;

/** In a row, a `text` or a `step` that is missing is left to the model. */
export function requestFor(sheet, rows, planOnly) {
  const { model, form } = sheet;
  const request = { model: model.name, text: form.text.trim() };
  for (const name of NUMBERS) if (form[name].trim()) request[name] = numberIn(form[name]);
  const banned = form.banned_words
    .split(",")
    .map((word) => word.trim())
    .filter(Boolean);
  if (planOnly) delete request.story_temperature;
  else if (banned.length > 0) Object.assign(request, { banned_words: banned, ban_forms: true });
  return (sheet.kind === "prose" ? forProse : forSentences)(request, sheet, rows, planOnly);
}

function forProse(request, { form }, rows, planOnly) {
  if (form.system.trim()) request.system = form.system.trim();
  if (form.words.trim()) request.words = wordsIn(form.words);
  if (rows.length > 0) request.outline = rows.map((row) => stepInWords(row, "prose"));
  else {
    // Without a length, a model that never learned outlines would only chat.
    request.words ??= USUAL_WORDS;
    if (planners().some(({ name }) => name === form.planner)) request.planner = form.planner;
  }
  if ("temperature" in request && !planOnly) request.story_temperature ??= PROSE_TEMPERATURE;
  if (rows.some(hasText)) request.passages = rows.map((row) => (hasText(row) ? row.text : null));
  return request;
}

function forSentences(request, sheet, rows, planOnly) {
  const { model, form, kind } = sheet;
  const steps = rows.map(({ step }) => (step && isSendable(step) ? step : null));
  const sentences = rows.map((row, index) => (index === 0 && opens(sheet) ? request.text : row.text?.trim() || null));

  request.length = rows.length;
  if (model.input === "any") request.input_kind = form.input_kind;
  if (model.ordered) request.flashbacks = rows.flatMap(({ isFlashback }, index) => (isFlashback ? [index + 1] : []));
  if (model.plans && steps.some(Boolean)) request[kind === "bpot" ? "events" : "phrases"] = steps;
  if (form.guided && canGuide(model)) request.guided = true;
  if (planOnly) return request;

  if (sentences.slice(Number(opens(sheet))).some(Boolean)) request.sentences = sentences;
  // Wording is greedy by default, so unless several events are sampled, seeds would give one text.
  const open = steps.filter((step, index) => !step && !sentences[index]);
  if (kind !== "bpot" || !model.plans || open.length < 2) request.story_temperature ??= WORDING_TEMPERATURE;
  return request;
}

/** A row as it stands. The server finds the event in a sentence that the writer has typed. */
export const asGiven = (row) => (row.isTyped && !row.isPinned ? { ...row, step: null } : row);

/** The route and the request that give this sheet's story. A draft's gives all its text. */
export function repeating(sheet) {
  if (!sheet.isDraft) return sheet;
  const rows = sheet.kind === "prose" ? sheet.rows.filter(hasEvent) : rowsOf(sheet).map(asGiven);
  const planOnly = !sheet.model.writes;
  return { route: routeOf(sheet.kind, planOnly), request: requestFor(sheet, rows, planOnly) };
}

/** The sheet that a request came from. The request may be anything, as it comes from a link. */
export function sheetFor(kind, request) {
  const list = (items) => (Array.isArray(items) ? items : []);
  const text = (value) => (typeof value === "string" ? value : undefined);
  const names = ["model", "text", "length", "words", "planner", "system", ...NUMBERS];
  const form = {
    ...BLANK_FORM,
    ...Object.fromEntries(names.map((name) => [name, String(request[name] ?? "")])),
    input_kind: (request.input_kind ?? "opening") === "opening" ? "opening" : "title",
    flashbacks: list(request.flashbacks).filter(Number.isInteger),
    banned_words: list(request.banned_words).join(", "),
    guided: request.guided === true,
  };
  const sheet = { kind, form, model: modelFor({ kind, form }) };
  const kept = (given) => text(given) && { text: given, isKept: true };
  if (kind === "prose") {
    const rows = list(request.outline).map((line, at) => ({
      ...eventRow(String(line)),
      ...kept(request.passages?.[at]),
    }));
    return { ...sheet, rows };
  }
  const [sentences, steps] = [list(request.sentences), list(request.events ?? request.phrases)];
  const rows = upTo(Math.max(sentences.length, steps.length)).map((id) =>
    isOpening(sheet, { id }) ? { id } : { id, ...(kept(sentences[id - 1]) || (steps[id - 1] && { isPinned: true })) },
  );
  return { ...sheet, rows };
}

/** A row for one line of an outline that was planned or pasted. */
export function eventRow(line) {
  const unmarked = line.replace(LIST_MARK, "");
  return { id: newId(), step: unmarked.replace(FLASHBACK, ""), isFlashback: FLASHBACK.test(unmarked) };
}

/** What a plan or a story of the server's says of each of its sentences. */
export function sentenceRows(story, kind) {
  const steps = story.events ?? story.phrases ?? [];
  return upTo(Math.max(steps.length, story.sentences?.length ?? 0)).map((id) => {
    const row = { id, step: steps[id - 1] ?? null, words: story.words?.[id - 1], line: story.outline?.[id - 1] };
    return {
      ...row,
      text: story.sentences?.[id - 1] ?? "",
      writtenFor: stepInWords(row, kind),
      isTyped: false,
      isFlashback: story.order?.[id - 2] === "after",
      isPast: story.delivered_order && story.delivered_order[id - 2] === "after",
      isUntold: story.unwritten?.includes(id),
    };
  });
}

export const canGuide = (model) => model.kind === "bpot" && model.plans && modelsOf("graphplan").length > 0;
export const planners = () => state.server.models.filter(({ kind, plans }) => kind !== "prose" && plans);

export const numberIn = (typed) => Number(typed.trim().replace(/^(\d+),(\d\d?)$/, "$1.$2"));
export const wordsIn = (typed) => Number(typed.trim().replace(/[,. ](?=\d{3}$)/, ""));

/** The event that the server finds in a long sentence can be longer than it takes back. */
function isSendable(step) {
  return Object.values(step).every((part) => [...part].length <= state.server.limits.event_part);
}
