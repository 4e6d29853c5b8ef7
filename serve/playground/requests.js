// Between a form with its rows and the body of a request.

import { opens } from "./sheets.js";
import { BLANK_FORM, state } from "./state.js";

const NUMBERS = ["seed", "temperature", "story_temperature"];
const WORDING_TEMPERATURE = 0.7;

export function routeOf(model, planOnly) {
  return `v1/${model.kind}/${planOnly ? "plan" : "story"}`;
}

/** In a row, a `sentence` or a `step` that is missing is left to the model. */
export function requestFor({ model, form }, rows, planOnly) {
  const text = form.text.trim();
  const request = { model: model.name, text, length: rows.length };
  const first = Number(opens({ model, form }));
  const steps = rows.map(({ step }) => (step && isSendable(step) ? step : null));
  const sentences = rows.map(({ sentence }, index) => (index < first ? text : (sentence ?? null)));

  if (model.input === "any") request.input_kind = form.input_kind;
  if (model.ordered) request.flashbacks = rows.flatMap(({ flashback }, index) => (flashback ? [index + 1] : []));
  if (model.plans && steps.some(Boolean)) request[model.kind === "bpot" ? "events" : "phrases"] = steps;
  if (form.guided && canGuide(model)) request.guided = true;
  for (const name of NUMBERS) if (form[name].trim()) request[name] = numberIn(form[name]);
  if (planOnly) {
    delete request.story_temperature;
    return request;
  }

  if (sentences.slice(first).some(Boolean)) request.sentences = sentences;
  const banned = form.banned_words
    .split(",")
    .map((word) => word.trim())
    .filter(Boolean);
  if (banned.length > 0) request.banned_words = banned;
  // Wording is greedy by default, so unless several events are sampled, seeds would give one text.
  const open = steps.filter((step, index) => !step && !sentences[index]);
  if (model.kind !== "bpot" || !model.plans || open.length < 2) request.story_temperature ??= WORDING_TEMPERATURE;
  return request;
}

/** The form that a request came from. The request may be anything, as it comes from a link. */
export function formFor(request) {
  const list = (items) => (Array.isArray(items) ? items : []);
  const typed = ["model", "text", "length", ...NUMBERS].map((name) => [name, String(request[name] ?? "")]);
  return {
    ...BLANK_FORM,
    ...Object.fromEntries(typed),
    input_kind: (request.input_kind ?? "opening") === "opening" ? "opening" : "title",
    flashbacks: list(request.flashbacks).filter(Number.isInteger),
    banned_words: list(request.banned_words).join(", "),
    guided: request.guided === true,
  };
}

export function canGuide(model) {
  return model.kind === "bpot" && model.plans && state.server.models.some(({ kind }) => kind === "graphplan");
}

export const numberIn = (typed) => Number(typed.trim().replace(/^(\d+),(\d\d?)$/, "$1.$2"));

/** The event that the server finds in a long sentence can be longer than it takes back. */
function isSendable(step) {
  return Object.values(step).every((part) => [...part].length <= state.server.limits.event_part);
}
