// What is wrong, in a writer's words, and the place on the page where it belongs.

import { numberIn } from "./requests.js";
import { opens } from "./sheets.js";
import { BLANK_FORM, state } from "./state.js";

export const OPTIONS = ["banned_words", "seed", "temperature", "story_temperature", "guided"];

/** A place is a field's id. A problem without one is shown in the status bar. */
export class Problem extends Error {
  constructor(place, message) {
    super(message);
    this.place = place;
  }
}

const REWORDINGS = [
  [/at most (\d+) characters/, (most) => `One of these is too long. Keep each to ${most} characters.`],
  [/at most (\d+) items/, (most) => `There are too many. Give at most ${most}.`],
  [/less than or equal to (\d+)/, (most) => `This can be ${most} at most.`],
  [/\(greedy\) or at least ([\d.]*\d)/, (least) => `Give 0, or a number from ${least} up.`],
  [/text is empty/, () => "This needs at least one word."],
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
  const isShown = name in BLANK_FORM && !["model", "input_kind"].includes(name);
  const [place, where] = [isShown ? name : null, isRow ? `Sentence ${Number(index) + 1}: ` : ""];
  for (const [pattern, reword, ownPlace] of REWORDINGS) {
    const found = pattern.exec(message);
    if (found) return new Problem(ownPlace ?? place, where + reword(found[1]));
  }
  return new Problem(place, message.replace(`${field}: `, where));
}

export function checkForm({ model, form }) {
  const { limits } = state.server;
  const isOpening = opens({ model, form });
  if (!form.text.trim()) throw new Problem("text", `Write ${isOpening ? "an opening sentence" : "a few words"} first.`);
  checkSize("text", form.text, limits.text);
  const [length, least] = [numberIn(form.length), isOpening ? 2 : 1];
  if (form.length.trim() && !(Number.isInteger(length) && length >= least && length <= limits.length)) {
    throw new Problem("length", `A story can have from ${least} to ${limits.length} sentences.`);
  }
  if (!Number.isSafeInteger(numberIn(form.seed))) {
    throw new Problem("seed", "Give a whole number of up to 15 digits, or leave this empty.");
  }
  for (const name of ["temperature", "story_temperature"]) {
    const value = numberIn(form[name]);
    if (!(value >= 0 && value < Infinity)) throw new Problem(name, "Give a number such as 0.7, or leave this empty.");
  }
}

export function checkSize(place, text, most) {
  const [size, limit] = [[...text].length, most].map((count) => count.toLocaleString("en"));
  if ([...text].length > most) throw new Problem(place, `This has ${size} characters. Shorten it to ${limit}.`);
}
