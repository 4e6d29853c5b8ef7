// A sheet in the forms in which it leaves the page: text, Markdown, JSON and a link.

import { repeating } from "./requests.js";
import { flashbackOf, hasEvent, isWritten, opens, rowsOf, squeeze, stepInWords, textOf } from "./sheets.js";
import { KINDS } from "./state.js";

const planned = (sheet) => (sheet.kind === "prose" ? sheet.rows.filter(hasEvent) : rowsOf(sheet));
const titleOf = (sheet) => (opens(sheet) ? "" : sheet.form.text.trim());

export function asText(sheet) {
  const steps = planned(sheet).map((row) => stepInWords(row, sheet.kind));
  return [titleOf(sheet), isWritten(sheet) ? textOf(sheet) : steps.join("\n")].filter(Boolean).join("\n\n");
}

export function asMarkdown(sheet) {
  const { kind, model, isDraft, request } = sheet;
  const steps = planned(sheet).map((row, index) => {
    const flashback = kind === "bpot" && flashbackOf(row);
    return `${index + 1}. ${escaped(stepInWords(row, kind)) || "…"}${flashback ? ` (${flashback.label})` : ""}`;
  });
  const blocks = [
    titleOf(sheet) && `# ${escaped(titleOf(sheet))}`,
    ...textOf(sheet).split("\n").map(escaped),
    (model.plans || kind === "prose") && `## ${kind === "prose" ? "Outline" : "Plan"}\n\n${steps.join("\n")}`,
    `Model: ${escaped(model.name)}.${isDraft ? "" : ` Seed: ${request.seed}.`}`,
  ];
  return `${blocks.filter(Boolean).join("\n\n")}\n`;
}

/** Like the server's answer, which `--plan` and `--revise` read, with the request beside it. */
export function asJson(sheet) {
  const { route, request } = repeating(sheet);
  const { outline, events, phrases, sentences, flashbacks, length } = request;
  const order =
    flashbacks && Array.from({ length: length - 1 }, (_, at) => (flashbacks.includes(at + 2) ? "after" : "before"));
  const story = { ...(sheet.story ?? { outline, events, order, phrases, sentences }), text: textOf(sheet) };
  const named = sheet.kind === "prose" && request.text ? { title: request.text, ...story } : story;
  return `${JSON.stringify({ stories: [named], seed: request.seed, route, request }, null, 2)}\n`;
}

export function fileName({ form, number }, extension) {
  const words = form.text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["story"];
  return `${words.slice(0, 5).join("-").slice(0, 60)}-${number ?? "draft"}.${extension}`;
}

/** The request is in the fragment, which a browser sends to no server or log. */
export function asLink(sheet) {
  const [url, { route, request }] = [new URL(location.href), repeating(sheet)];
  url.hash = new URLSearchParams({ route, request: JSON.stringify(request) }).toString();
  return url.href;
}

/** The request in a link's fragment, without what the page cannot show, or null if it is damaged. */
export function readLink(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const [, kind, action] = /^v1\/(\w+)\/(plan|story)$/.exec(fields.get("route")) ?? [];
  try {
    const request = JSON.parse(fields.get("request"));
    for (const name of ["n", "one_pass", "revise", "max_tokens", "stop"]) delete request[name];
    return KINDS.includes(kind) && typeof (request.text ?? request.outline[0]) === "string"
      ? { kind, planOnly: action === "plan", request }
      : null;
  } catch {
    return null;
  }
}

/** Nothing that a writer types may become a link, a tag, a list or a heading. */
function escaped(text) {
  return squeeze(text)
    .replace(/[\\`*_[\]<>#|&~$]|^[-+=]/g, "\\$&")
    .replace(/^(\d+)([.)])/, "$1\\$2");
}
