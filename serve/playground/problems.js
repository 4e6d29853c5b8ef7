// What is wrong, in a writer's words, and the place on the page where it belongs.

import { numberIn, wordsIn } from "./requests.js";
import { hasEvent, hasText, isOpening, opens } from "./sheets.js";
import { BLANK_FORM, state } from "./state.js";

export const OPTIONS = ["system", "banned_words", "seed", "temperature", "story_temperature", "guided"];
export const EVENT_PARTS = { arg0: "Who", verb: "Did", arg1: "What" };

/** A place is a field's id, in the editor of `row` if that is given. With none, the status bar shows it. */
export class Problem extends Error {
  constructor(place, message, row = null) {
    super(message);
    Object.assign(this, { place, row });
  }
}

const REWORDINGS = [
  [/at most (\d+) characters/, (most) => `One of these is too long. Keep each to ${most} characters.`],
  [/at most (\d+) items/, (most) => `There are too many. Give at most ${most}.`],
  [/less than or equal to (\d+)/, (most) => `This can be ${most} at most.`],
  [/\(greedy\) or at least ([\d.]*\d)/, (least) => `Give 0, or a number from ${least} up.`],
  [/text is empty/, () => "This needs at least one word."],
  [/the outline do not fit/, () => "The title and the outline are more than the model can read. Shorten them."],
  [/did not plan/, () => "The model found no outline for this. Try again, or type the events yourself."],
  [/do(?:es)? not fit/, () => "This is more than the model can read. Shorten it, or ask for fewer sentences.", "text"],
  [/No graph has a path of/, () => "The model knows no chain of events this long. Ask for fewer sentences."],
  [/No graph has a path/, () => "The model knows no way to lead these events on to a story of this length."],
  [/temperature cannot be 0/, () => "With a plot temperature of 0 there is only one plan to choose from."],
  [/No model of this kind/, () => "This server does not have the model that wrote this story."],
];

/** The server speaks to programmers, of fields such as `events.1.arg1`. */
export function reworded({ message, field }) {
  const [name, index] = (field ?? "").split(".");
  const isRow = ["sentences", "events", "phrases"].includes(name) && index;
  const isShown = name in BLANK_FORM && !["model", "input_kind", "planner"].includes(name);
  const [place, where] = [isShown ? name : null, isRow ? `Sentence ${Number(index) + 1}: ` : ""];
  for (const [pattern, reword, ownPlace] of REWORDINGS) {
    const found = pattern.exec(message);
    if (found) return new Problem(ownPlace ?? place, where + reword(found[1]));
  }
  return new Problem(place, message.replace(`${field}: `, where));
}

export function check(sheet) {
  const { form } = sheet;
  (sheet.kind === "prose" ? checkOutline : checkSentences)(sheet, state.server.limits);
  if (!Number.isSafeInteger(numberIn(form.seed))) {
    throw new Problem("seed", "Give a whole number of up to 15 digits, or leave this empty.");
  }
  for (const name of ["temperature", "story_temperature"]) {
    const value = numberIn(form[name]);
    if (!(value >= 0 && value < Infinity)) throw new Problem(name, "Give a number such as 0.7, or leave this empty.");
  }
}

function checkOutline({ form, rows }, limits) {
  if (!form.text.trim() && !rows.some(hasEvent)) throw new Problem("text", "Give a title or some events first.");
  checkSize("text", form.text, limits.text);
  for (const row of rows) {
    checkSize(`event-${row.id}`, row.step, limits.event);
    if (hasText(row) && !hasEvent(row)) throw new Problem(`event-${row.id}`, "Say what happens here, or remove it.");
    if (/^[^\p{L}\p{N}]*(?:\d{1,3}|flashback)[^\p{L}\p{N}]*$/iu.test(row.step))
      throw new Problem(`event-${row.id}`, "Say what happens here.");
  }
  const words = wordsIn(form.words);
  if (form.words.trim() && !(Number.isInteger(words) && words > 0 && words <= limits.words)) {
    throw new Problem("words", `Give a number up to ${limits.words.toLocaleString("en")}, or leave this empty.`);
  }
}

function checkSentences(sheet, limits) {
  const { form } = sheet;
  if (!form.text.trim())
    throw new Problem("text", `Write ${opens(sheet) ? "an opening sentence" : "a few words"} first.`);
  checkSize("text", form.text, limits.text);
  const [length, least] = [numberIn(form.length), opens(sheet) ? 2 : 1];
  if (form.length.trim() && !(Number.isInteger(length) && length >= least && length <= limits.length)) {
    throw new Problem("length", `A story can have from ${least} to ${limits.length} sentences.`);
  }
  for (const { id, text, step, isPinned } of sheet.rows.filter((row) => !isOpening(sheet, row))) {
    checkSize("edit-text", text ?? "", limits.text, id);
    if (!isPinned || sheet.kind !== "bpot" || !step) continue;
    for (const part of Object.keys(EVENT_PARTS)) checkSize(`edit-${part}`, step[part], limits.event_part, id);
    if (!step.verb.trim()) throw new Problem("edit-verb", "Say what was done, such as “had lost”.", id);
  }
}

function checkSize(place, text, most, row = null) {
  const [size, limit] = [[...text].length, most].map((count) => count.toLocaleString("en"));
  if ([...text].length > most) throw new Problem(place, `This has ${size} characters. Shorten it to ${limit}.`, row);
}
