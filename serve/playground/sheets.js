// Reading a sheet, in the same way for every kind of model.
//
// A row's `step` is a line of the outline, an event of a sketch, or a phrase with its `words` and any `line`.
// The writer's marks are `isKept` and `isPinned`. The server's verdicts are `isUntold` and `isPast`.
// `writtenFor` is the step, in words, that the text was written for.

export const upTo = (last) => Array.from({ length: last }, (_, index) => index + 1);
export const squeeze = (text) => text.replace(/\s+/g, " ").trim();
export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const newId = () => `${Date.now().toString(36)}-${Math.random().toString(36).slice(2)}`;

/** Whether the text is the story's first sentence, and not a title or a prompt. */
export function opens({ kind, model, form }) {
  return kind === "bpot" && (model.input === "any" ? form.input_kind : model.input) === "opening";
}

export const isOpening = (sheet, { id }) => id === 1 && opens(sheet);
export const hasText = ({ text }) => Boolean(text?.trim());
export const hasEvent = ({ step }) => /[\p{L}\p{N}]/u.test(step);
export const isWritten = ({ rows }) => rows.some(hasText);

/** The rows as they read. An opening is what the form says, and its event is then found again. */
export function rowsOf(sheet) {
  const text = sheet.form.text.trim();
  return sheet.rows.map((row) => (isOpening(sheet, row) && row.text !== text ? { id: 1, text } : row));
}

/** The sheet with what a job has written, by row. The rows of a sketch are counted from 1. */
export function overlaid(sheet, written) {
  const isCounted = sheet.kind !== "prose";
  const rows = (isCounted ? padded(sheet.rows, Math.max(0, ...written.keys())) : sheet.rows).map((row) =>
    written.get(row.id) === null ? { id: row.id } : { ...row, ...written.get(row.id) },
  );
  while (isCounted && rows.length > 0 && !written.get(rows.length) && !rows.at(-1).step && !rows.at(-1).text)
    rows.pop();
  return { ...sheet, rows };
}

export const padded = (rows, length) => upTo(Math.max(length, rows.length)).map((id) => rows[id - 1] ?? { id });

export function stepInWords({ step, words, line, isFlashback }, kind) {
  if (kind === "prose") return `${isFlashback ? "Flashback: " : ""}${squeeze(step)}`;
  if (kind === "bpot") return squeeze([step?.arg0, step?.verb, step?.arg1].join(" "));
  return line ?? phraseInWords(words ?? "");
}

export const phraseInWords = (words) => squeeze(words.replace(/[()]/g, " "));

/** Whether the row's event has been changed since its text was written. */
export const isStale = (row, kind) => hasText(row) && row.writtenFor !== stepInWords(row, kind);

export function textOf(sheet) {
  const texts = rowsOf(sheet).filter(hasText);
  return texts.map(({ text }) => text.trim()).join(sheet.kind === "prose" ? "\n\n" : " ");
}

/** All in it that a writer can have typed. */
export function wordsOf({ form, rows }) {
  const ofRows = rows.flatMap(({ step, text }) => [text, ...(step?.verb === undefined ? [step] : Object.values(step))]);
  return [form.text, form.system, form.banned_words, ...ofRows].map((text) => squeeze(text ?? "")).filter(Boolean);
}

/** What was asked of a sentence's time, beside what the server's labeller found in it. */
export function flashbackOf({ isFlashback, isPast }) {
  if (isFlashback && isPast) return { name: "delivered", label: "flashback" };
  if (isPast) return { name: "unasked", label: "flashback, not asked for" };
  if (!isFlashback) return null;
  if (isPast === false) return { name: "missed", label: "flashback asked for, not delivered" };
  return { name: "asked", label: "flashback asked for" };
}
