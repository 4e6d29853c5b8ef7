// One request at a time, with its progress, its Stop and its failure.

import { ApiError, ask, hasKey, stream, useKey } from "../api.js";
import { OPTIONS, Problem, reworded } from "../problems.js";
import { lengthOf } from "../sheets.js";
import { changed, currentSheet, openVersion, state } from "../state.js";

/** An action that may throw a `Problem`, which is then shown. It returns whether it went well. */
export function checked(action) {
  return (...given) => {
    state.problem = null;
    try {
      action(...given);
    } catch (problem) {
      if (!(problem instanceof Problem)) throw problem;
      report(problem);
    }
    changed();
    return !state.problem;
  };
}

/** Do `work(job)` in place of whatever is under way. */
export async function run(doing, work) {
  state.job?.controller.abort();
  const job = { doing, controller: new AbortController(), sheets: [], isWatched: true };
  const retry = () => run(doing, work);
  changed({ job, problem: null, notice: null, keyPrompt: null });
  try {
    await work(job);
  } catch (error) {
    if (state.job !== job) return;
    if (state.editor && !isEditingOpenVersion()) state.editor = null;
    if (job.controller.signal.aborted) state.notice = { message: "Stopped.", retry };
    else if (error.status === 401) state.keyPrompt = { wasRefused: hasKey(), retry };
    else if (!(error instanceof ApiError)) report({ message: error.message });
    else if (isRefusal(error)) report(reworded(error));
    else report({ message: error.message, retry });
  }
  if (state.job === job) changed({ job: null });
}

/** Send a request, fill the job's sheets as its stories arrive, and return the answer. */
export async function fetchStories(job, route, request) {
  const { signal } = job.controller;
  if (route.endsWith("plan")) {
    const { plans, seed } = await ask(route, request, signal);
    return { stories: plans.map((plan) => ({ ...plan, sentences: [] })), seed };
  }
  return stream(route, request, signal, (name, { index, number, text, ...plan }) => {
    const sheet = job.sheets[index];
    if (name === "plan")
      Object.assign(sheet, { story: { ...plan, sentences: [...(request.sentences ?? [])] }, isStale: false });
    else sheet.story.sentences[number - 1] = text;
    const next = Math.min((number ?? 0) + 1, lengthOf(sheet));
    job.doing = job.sheets.length > 1 ? "Writing the alternatives…" : `Writing sentence ${next} of ${lengthOf(sheet)}…`;
    changed();
  });
}

export function stop() {
  state.job?.controller.abort();
}

export function dismiss() {
  changed({ problem: null, notice: null });
}

export function giveKey(key) {
  useKey(key.trim());
  state.keyPrompt.retry();
}

/** Otherwise the editor is on a row that goes with the unfinished story. */
function isEditingOpenVersion() {
  const version = openVersion();
  return version && currentSheet().marks === version.marks && state.editor.number <= lengthOf(version);
}

function report({ place = null, message, retry }) {
  state.problem = { place, message, retry };
  state.showsOptions ||= OPTIONS.includes(place);
}

/** The same request would only be refused again. */
function isRefusal({ status }) {
  return status >= 400 && status < 429;
}
