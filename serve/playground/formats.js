// A version in the forms in which it leaves the page: text, Markdown, JSON and a link.

import { flashbackOf, isWritten, lengthOf, opens, squeeze, stepInWords, textOf, upTo } from "./sheets.js";
import { KINDS } from "./state.js";

export function asText(version) {
  const steps = upTo(lengthOf(version)).map((number) => stepInWords(version, number));
  const body = isWritten(version) ? textOf(version) : steps.join("\n");
  return opens(version) ? body : `${version.request.text}\n\n${body}`;
}

export function asMarkdown(version) {
  const { model, request } = version;
  const steps = upTo(lengthOf(version)).map((number) => {
    const flashback = flashbackOf(version, number);
    return `${number}. ${escaped(stepInWords(version, number)) || "…"}${flashback ? ` (${flashback.label})` : ""}`;
  });
  const blocks = [
    !opens(version) && `# ${escaped(request.text)}`,
    escaped(textOf(version)),
    model.plans && `## Plan\n\n${steps.join("\n")}`,
    `Model: ${escaped(model.name)}. Seed: ${request.seed}.`,
  ];
  return `${blocks.filter(Boolean).join("\n\n")}\n`;
}

/** Like the server's answer, so `analepsis generate --plan` reads it, with the request beside it. */
export function asJson(version) {
  const { story, route, request, index } = version;
  const answer = { stories: [{ ...story, text: textOf(version) }], seed: request.seed };
  return `${JSON.stringify({ ...answer, route, request, index }, null, 2)}\n`;
}

export function fileName({ request, number }, extension) {
  const words = request.text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["story"];
  return `${words.slice(0, 5).join("-").slice(0, 60)}-${number}.${extension}`;
}

/** The request is in the fragment, which a browser sends to no server or log. */
export function asLink({ route, request }) {
  const url = new URL(location.href);
  url.hash = new URLSearchParams({ route, request: JSON.stringify(request) }).toString();
  return url.href;
}

/** The request in a link's fragment, or null if that is damaged. */
export function readLink(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const [, kind, action] = /^v1\/(\w+)\/(plan|story)$/.exec(fields.get("route")) ?? [];
  try {
    const request = JSON.parse(fields.get("request"));
    return KINDS.includes(kind) && typeof request.text === "string"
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
