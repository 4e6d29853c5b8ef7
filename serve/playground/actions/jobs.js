// One job at a time, with its progress, its Stop and its failure.

import { ApiError, ask, hasKey, stream, useKey } from "../api.js";
import { OPTIONS, Problem, reworded } from "../problems.js";
import { eventRow, sentenceRows } from "../requests.js";
import { isSame, isWritten, overlaid, stepInWords, textOf } from "../sheets.js";
import { changed, openSheet, state } from "../state.js";
import { shownSheet } from "./editing.js";
import { addDraft, addVersion, goOnTo, open } from "./sheets.js";

/**
 * Send each of the `requests`, and make a version of each answer.
 *
 * `asked` are the rows that the requests speak of, in which a `text` that is missing is to be written.
 * `retry` does the writer's action again, on the sheet as it is then, and never just resends a request.
 */
export async function run({ sheet, asked, route, requests, origin, form = {}, retry, focus = null }) {
  const job = {
    sheet: structuredClone(sheet),
    asked: structuredClone(asked),
    written: requests.map(() => new Map()),
    taken: new Set(),
    isWatched: true,
    doing: "Planning…",
    controller: new AbortController(),
  };
  changed({ job, problem: null, notice: null, keyPrompt: null, fork: null, compared: [], focus });
  try {
    const answers = await Promise.all(requests.map((request, at) => fetchRated(job, job.written[at], route, request)));
    const ranked = answers.toSorted((one, other) => (other.story.critic ?? 0) - (one.story.critic ?? 0));
    const versions = ranked.map(({ written, ...answer }, rank) =>
      addVersion({
        ...overlaid(job.sheet, written),
        ...answer,
        route,
        form: { ...job.sheet.form, ...form },
        origin: ranked.length > 1 ? `Alternative ${rank + 1} of ${ranked.length}` : origin,
      }),
    );
    finish(job, versions);
  } catch (error) {
    const again = job.isWatched ? () => void ((state.kind = sheet.kind), retry()) : null;
    if (job.controller.signal.aborted) state.notice = { message: "Stopped.", offer: again && ["Try again", again] };
    else report(error, again);
    job.controller.abort();
  }
  changed({ job: null });
}

/** What the writer has changed meanwhile wins over what was written. */
function finish(job, versions) {
  const [version] = versions;
  const message = `Version ${version.number} is ready.`;
  if (!job.isWatched) return void (state.notice = { message, offer: ["Open it", () => open(version)] });
  state.notice = { message, spoken: textOf(version), isQuiet: true };
  if (versions.length > 1) return void (state.compared = versions.map(({ id }) => id));

  const shown = shownSheet(version.kind);
  const own = Object.entries(shown.form).filter(([name, value]) => !isSame(value, job.sheet.form[name]));
  const merged = { ...version, rows: shown.rows, form: { ...version.form, ...Object.fromEntries(own) } };
  goOnTo(isSame(merged, version) ? version : addDraft(merged));
  if (version.story.finish_reason === "error") state.problem = { message: version.story.warning };
  else if (isWritten(version) && textOf(version) === textOf(job.sheet) && job.asked.some(({ text }) => !text)) {
    const advice = version.form.seed.trim()
      ? "Clear the seed under Options"
      : "Try again, or raise a temperature under Options,";
    state.notice = { message: `This came out the same. ${advice} to get another.` };
  }
}

/** Alternatives are scored if the server's critic works, and are still written if it does not. */
async function fetchRated(job, written, route, request) {
  if (job.written.length === 1 || state.lacksCritic) return fetchStory(job, written, route, request);
  try {
    return await fetchStory(job, written, route, { ...request, best_of: 1 });
  } catch (error) {
    if (![422, 500].includes(error.status)) throw error;
    const answer = await fetchStory(job, written, route, request);
    state.lacksCritic = error.status === 422;
    return answer;
  }
}

async function fetchStory(job, written, route, request) {
  const { signal } = job.controller;
  const hear = (name, data) => {
    (job.sheet.kind === "prose" ? hearProse : hearSentences)(job, written, name, data);
    if (job.written.length > 1) job.doing = "Writing the alternatives…";
    changed();
  };
  const { plans, stories, seed } = await (route.endsWith("plan") ? ask : stream)(route, request, signal, hear);
  const [story] = stories ?? plans;
  hear(stories ? "story" : "plan", story);
  return { written, story, request: { ...request, seed } };
}

function hearSentences(job, written, name, data) {
  if (name === "sentence") written.set(data.number, { ...written.get(data.number), text: data.text });
  else {
    const rows = sentenceRows(data, job.sheet.kind);
    for (const { id } of job.sheet.rows) written.set(id, null);
    for (const row of rows) written.set(row.id, { ...row, text: row.text || (job.asked[row.id - 1]?.text ?? "") });
  }
  const count = [...written.values()].filter(Boolean).length;
  job.doing = `Writing sentence ${Math.min((data.number ?? 0) + 1, count)} of ${count}…`;
}

function hearProse(job, written, name, data) {
  if (name === "plan" && data.outline.length !== job.asked.length) takeOutline(job, data.outline.map(eventRow));
  job.asked.forEach((row, at) => {
    const writtenFor = stepInWords(row, "prose");
    if (name === "text" && data.number === at + 1 && !row.text) {
      written.set(row.id, {
        text: ((written.get(row.id)?.text ?? "") + data.text).trimStart(),
        writtenFor,
        isUntold: false,
      });
    } else if (name === "story") {
      const anew = row.text ? { writtenFor: row.writtenFor ?? writtenFor } : { text: written.get(row.id)?.text ?? "" };
      written.set(row.id, { writtenFor, ...anew, isUntold: data.unwritten.includes(at + 1) });
    }
  });
  const next = job.asked.findIndex(({ id, text }) => !text && !written.has(id));
  job.doing = next < 0 ? "Finishing…" : `Writing event ${next + 1} of ${job.asked.length}…`;
}

/** An outline that the model planned is the writer's to change at once, unless they have begun their own. */
function takeOutline(job, rows) {
  const sheet = openSheet("prose");
  job.isWatched &&= isSame(sheet.rows, job.sheet.rows);
  if (job.isWatched) goOnTo(addDraft({ ...sheet, rows }));
  Object.assign(job, { asked: rows, sheet: { ...job.sheet, rows } });
}

export function report(error, retry) {
  if (error.status === 401) return changed({ keyPrompt: { wasRefused: hasKey(), retry }, focus: "key" });
  // The same request would only be refused again.
  const isRefusal = error instanceof ApiError && error.status >= 400 && error.status < 429;
  const { place = null, row, message } = isRefusal ? reworded(error) : error;
  const isShown = !place || !state.job || (state.job.isWatched && state.job.sheet.kind === state.kind);
  state.problem = {
    place: isShown ? place : null,
    message,
    retry: isRefusal || error instanceof Problem ? null : retry,
  };
  state.showsOptions ||= OPTIONS.includes(place);
  changed({ focus: state.problem.place, ...(row && { editing: row, compared: [] }) });
}

export const stop = () => state.job?.controller.abort();
export const dismiss = () => changed({ problem: null, notice: null });

export function giveKey(key) {
  const { retry } = state.keyPrompt;
  useKey(key.trim());
  changed({ keyPrompt: null });
  retry?.();
}
