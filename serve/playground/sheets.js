// Reading a sheet, in the same way for both planners.
// A row is one sentence with its `step` of the plan: an event for BPOT, or a phrase for GraphPlan.

const SAME_OPENING = 0.7;

export const upTo = (last) => Array.from({ length: last }, (_, index) => index + 1);
export const numbersIn = (marks) => Object.keys(marks).map(Number);
export const noMarks = () => ({ kept: {}, pins: {} });

/** Whether the text is the story's first sentence, and not a title or a prompt. */
export function opens({ model, form }) {
  return (model.input === "any" ? form.input_kind : model.input) === "opening";
}

export const isOpening = (sheet, number) => number === 1 && opens(sheet);

export function lengthOf({ story }) {
  return Math.max(story.sentences.length, (story.events ?? story.phrases ?? []).length);
}

export function rowOf({ story }, number) {
  return {
    sentence: story.sentences[number - 1] ?? null,
    step: (story.events ?? story.phrases)?.[number - 1] ?? null,
    flashback: story.order?.[number - 2] === "after",
  };
}

export const rowsOf = (sheet) => upTo(lengthOf(sheet)).map((number) => rowOf(sheet, number));
export const isWritten = ({ story }) => story.sentences.length > 0;
export const textOf = ({ story }) => story.sentences.join(" ");

export function stepInWords({ story }, number) {
  const [event, words] = [story.events?.[number - 1], story.words?.[number - 1]];
  return event ? eventInWords(event) : phraseInWords(words ?? "");
}

export const eventInWords = ({ arg0, verb, arg1 }) => squeeze(`${arg0} ${verb} ${arg1}`);
export const phraseInWords = (words) => squeeze(words.replace(/[()]/g, " "));
export const squeeze = (text) => text.replace(/\s+/g, " ").trim();

export function isSameEvent(one, other) {
  return Boolean(one && other) && ["arg0", "verb", "arg1"].every((part) => one[part] === other[part]);
}

/** What was asked of a sentence's time, beside what the server's labeller found in it. */
export function flashbackOf({ story }, number) {
  const [asked, found] = [story.order, story.delivered_order].map((order) => order?.[number - 2] === "after");
  if (asked && found) return { name: "delivered", label: "flashback" };
  if (found) return { name: "unasked", label: "flashback, not asked for" };
  if (!asked) return null;
  if (story.delivered_order) return { name: "missed", label: "flashback asked for, not delivered" };
  return { name: "asked", label: "flashback asked for" };
}

/** Whether one text reads as a correction of the other, by the pairs of letters that they share. */
export function isCorrection(one, other) {
  const pairsOf = (text) => new Set(upTo(text.length).map((end) => ` ${text}`.slice(end - 1, end + 1)));
  const [first, second] = [one, other].map((text) => pairsOf(squeeze(text).toLowerCase()));
  const shared = [...first].filter((pair) => second.has(pair)).length;
  return 2 * shared >= SAME_OPENING * (first.size + second.size);
}
