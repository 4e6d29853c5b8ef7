// The actions that ask the server for something. Each says which rows are given and which are open.

import { ask } from "../api.js";
import { Problem, checkForm } from "../problems.js";
import { formFor, numberIn, requestFor, routeOf } from "../requests.js";
import {
  isCorrection,
  isOpening,
  isWritten,
  lengthOf,
  noMarks,
  numbersIn,
  opens,
  rowOf,
  textOf,
  upTo,
} from "../sheets.js";
import { changed, currentForm, currentModel, currentSheet, modelsOf, openVersion, state } from "../state.js";
import { changeMarks, saveEditor } from "./editing.js";
import { checked, fetchStories, run } from "./jobs.js";
import { addVersion, show } from "./versions.js";

export const ALTERNATIVES = 3;
const CONTINUATION = 2;

const typedDraft = () => ({ model: currentModel(), form: currentForm() });

/** Whether the form still describes this story, so that its kept sentences and pins apply. */
export function isSameStory(sheet) {
  if (!sheet || opens(sheet) !== opens(typedDraft())) return false;
  const { text } = currentForm();
  return text.trim() === sheet.request.text || (state.carries ?? isCorrection(text, sheet.request.text));
}

export function lengthAsked() {
  return currentForm().length.trim() ? numberIn(currentForm().length) : currentModel().length;
}

const action =
  (act) =>
  (...given) =>
    saveEditor() && checked(act)(...given);

/** Write from the form. */
export const write = action(({ planOnly = false, n = 1 } = {}) => {
  const draft = typedDraft();
  checkForm(draft);
  const base = isSameStory(currentSheet()) ? currentSheet() : null;
  const { kept, pins } = base?.marks ?? noMarks();
  const last = Math.max(...numbersIn(kept), ...numbersIn(pins));
  if (last > lengthAsked()) {
    const [what, advice] = kept[last] ? ["is kept", "release it"] : ["has a pinned event", "unpin it"];
    throw new Problem("length", `Sentence ${last} ${what}. Ask for at least ${last} sentences, or ${advice}.`);
  }
  const rows = upTo(lengthAsked()).map((number) => kept[number] ?? openRow(draft, number, pins[number]));
  const origin = planOnly ? "Planned" : base ? "Written again" : "New story";
  start({ ...draft, rows, base, origin, planOnly, n });
});

/** Write GraphPlan's plan in new words. */
export const writePlan = action(() => {
  const [base, draft] = goingOn();
  const rows = givenRows(base, draft).map((row, index) => base.marks.kept[index + 1] ?? { step: row.step });
  start({ ...draft, rows, base, origin: isWritten(base) ? "Same plan, new words" : "Plan written" });
});

export const rewrite = action((number) => {
  const [base, draft] = goingOn();
  const step = base.model.kind === "bpot" ? base.marks.pins[number] : rowOf(base, number).step;
  const rows = givenRows(base, draft).with(number - 1, openRow(draft, number, step));
  start({ ...draft, rows, base, origin: `Sentence ${number} rewritten` });
});

export const writeMore = action(() => {
  const [base, draft] = goingOn();
  const given = givenRows(base, draft);
  const length = Math.min(given.length + CONTINUATION, state.server.limits.length);
  const rows = upTo(length).map((number) => given[number - 1] ?? openRow(draft, number));
  changeMarks(({ kept }) => given.forEach((row, index) => isOpening(base, index + 1) || (kept[index + 1] = row)));
  if (isSameStory(base)) currentForm().length = String(length);
  start({ ...draft, rows, base, origin: "Continued" });
});

export const openFork = action((number) => {
  const [base, { model, form }] = goingOn();
  const kept = numbersIn(base.marks.kept).filter((other) => other >= number);
  state.fork = { number, kept };
  if (kept.length > 0) return;
  const phrases = base.story.phrases.slice(0, number - 1);
  const request = { model: model.name, text: form.text.trim(), phrases, length: lengthOf(base) };
  state.fork = null;
  run("Looking for what else could happen…", async ({ controller }) => {
    const { choices, excluded_words: excluded } = await ask("v1/graphplan/next", request, controller.signal);
    const others = choices.filter(({ phrase }) => phrase !== rowOf(base, number).step);
    if (currentSheet()?.id === base.id) state.fork = { number, kept, choices: others, excluded };
  });
});

/** What comes before the branch stays, sentences and all. */
export const branch = action((number, phrase) => {
  const [base, draft] = goingOn();
  const rows = givenRows(base, draft).map((row, index) =>
    index < number - 1 ? row : (base.marks.kept[index + 1] ?? {}),
  );
  rows[number - 1] = { step: phrase };
  start({ ...draft, rows, base, origin: `Branched at ${number}`, planOnly: !isWritten(base) });
});

/** Fill in the form from a link's request, and send that request as it is. */
export const followLink = action(({ kind, planOnly, request }) => {
  const [usual] = modelsOf(kind);
  if (!usual) throw new Problem(null, "This link is for a kind of model that this server does not have.");
  const form = formFor(request);
  Object.assign(state, { kind, forms: { ...state.forms, [kind]: structuredClone(form) } });
  const count = Number.isInteger(request.n) ? Math.min(Math.max(request.n, 1), state.server.limits.n) : 1;
  const sheet = { model: currentModel(), form, route: routeOf(usual, planOnly), request, origin: "From a link" };
  send({ ...sheet, marks: noMarks() }, null, count, markGiven);
});

/** The open version, and what to go on with: the form, unless that has turned to another story. */
function goingOn() {
  const base = openVersion();
  const { text, input_kind, length, flashbacks } = base.form;
  const own = {
    model: base.model,
    form: { ...currentForm(), model: base.model.name, text, input_kind, length, flashbacks },
  };
  const draft = isSameStory(base) ? typedDraft() : own;
  checkForm(draft);
  return [base, draft];
}

function openRow({ form }, number, step = null) {
  return { step, flashback: form.flashbacks.includes(number) };
}

/** Every row as it stands. The event of an opening that has been corrected is found again. */
function givenRows(base, { form }) {
  const rows = upTo(lengthOf(base)).map((number) => base.marks.kept[number] ?? rowOf(base, number));
  return opens(base) && form.text.trim() !== base.request.text ? rows.with(0, {}) : rows;
}

function start({ model, form, rows, base, origin, planOnly = false, n = 1 }) {
  if (!planOnly && rows.every(({ sentence }, index) => sentence || isOpening({ model, form }, index + 1))) {
    throw new Problem(null, "Every sentence is kept. Release one to have it written again, or press Continue.");
  }
  const request = { ...requestFor({ model, form }, rows, planOnly), ...(n > 1 && { n }) };
  const asked = { ...form, model: model.name, length: String(rows.length), flashbacks: request.flashbacks ?? [] };
  const marks = base?.marks ?? noMarks();
  send({ model, form: asked, route: routeOf(model, planOnly), request, marks, origin }, base, n);
}

function send(sheet, base, count, finish = () => {}) {
  Object.assign(state, { fork: null, compared: [] });
  run("Planning…", async (job) => {
    // The story that it goes on from stays in sight until the new plan arrives.
    const story = (count === 1 && base?.story) || { sentences: [] };
    job.sheets = upTo(count).map(() => ({ ...sheet, story, isStale: true }));
    changed({ turns: state.turns + 1 });
    const { stories, seed, request } = await fetchRanked(job, sheet);
    const written = stories.map((each, index) => ({ ...sheet, story: each, index, request: { ...request, seed } }));
    written.sort((one, other) => (other.story.critic ?? 0) - (one.story.critic ?? 0));
    const versions = written.map((each, rank) => {
      finish(each);
      return addVersion(count > 1 ? { ...each, origin: `Alternative ${rank + 1} of ${count}` } : each);
    });
    announce(versions, base, job.isWatched && sheet.model.kind === state.kind);
  });
}

/** Alternatives are scored if the server's critic works, and are still written if it does not. */
async function fetchRanked(job, { route, request }) {
  const { best_of: bestOf = 1, ...plain } = request;
  const post = async (body) => ({ ...(await fetchStories(job, route, body)), request: body });
  if (job.sheets.length === 1 || route.endsWith("plan")) return post(request);
  if (state.lacksCritic) return post(plain);
  try {
    return await post({ ...plain, best_of: bestOf });
  } catch (error) {
    if (![422, 500].includes(error.status)) throw error;
    const answer = await post(plain);
    state.lacksCritic = error.status === 422;
    return answer;
  }
}

function announce(versions, base, isWatched) {
  const [first] = versions;
  if (isWatched) show(first);
  if (isWatched && versions.length > 1) state.compared = versions.map(({ id }) => id);
  const isRepeat = versions.length === 1 && isWritten(first) && base && textOf(base) === textOf(first);
  const why = first.form.seed.trim()
    ? "Clear the seed under Options"
    : "Try again, or raise a temperature under Options,";
  if (isRepeat) state.notice = { message: `This came out the same. ${why} to get another.` };
  else state.notice = { message: `Version ${first.number} is ready.`, spoken: textOf(first), isQuiet: isWatched };
}

/** What a link's request gave is kept or pinned, so that writing again goes on from it. */
function markGiven(sheet) {
  for (const number of upTo(lengthOf(sheet)).filter((each) => !isOpening(sheet, each))) {
    const row = rowOf(sheet, number);
    if (sheet.request.sentences?.[number - 1]) sheet.marks.kept[number] = row;
    else if (sheet.request.events?.[number - 1]) sheet.marks.pins[number] = row.step;
  }
}
