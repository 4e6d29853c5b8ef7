// The server's routes. Their URLs are relative, so that a proxy can put the page under any path.

let key = null; // In memory only: a reload forgets it.

export class ApiError extends Error {
  constructor(message, { field = null, status = null } = {}) {
    super(message);
    Object.assign(this, { field, status });
  }
}

export const hasKey = () => key !== null;

export function useKey(given) {
  key = given;
}

export async function ask(route, body, signal) {
  return (await send(route, body, signal)).json().catch(lost);
}

/** Ask for a story. `hear` gets each `plan` and `sentence`, and the whole answer is returned. */
export async function stream(route, body, signal, hear) {
  const response = await send(route, { ...body, stream: true }, signal);
  for await (const [name, data] of serverEvents(response.body)) {
    signal.throwIfAborted();
    if (name === "done") return data;
    if (name === "error") throw new ApiError(data.error.message, { status: 500 });
    hear(name, data);
  }
  broken();
}

/** The command that repeats a request, for a POSIX shell. */
export function curl(route, body) {
  // Invisible characters are spelled out, since a terminal might drop them or act on them.
  const json = JSON.stringify(body).replace(/[^\P{Z} ]|[\p{Cc}\p{Cf}]/gu, spelled);
  return [
    `curl -sS ${quoted(new URL(route, document.baseURI).href)}`,
    "-H 'Content-Type: application/json'",
    ...(hasKey() ? ['-H "Authorization: Bearer $ANALEPSIS_API_KEY"'] : []),
    `-d ${quoted(json)}`,
  ].join(" \\\n  ");
}

function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function spelled(character) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return character.split("").map(escape).join("");
}

async function send(route, body, signal) {
  const headers = hasKey() ? { Authorization: `Bearer ${key}` } : {};
  const request = body
    ? { method: "POST", headers: { ...headers, "Content-Type": "application/json" }, body: JSON.stringify(body) }
    : { headers };
  const response = await fetch(route, { ...request, signal }).catch(lost);
  if (response.ok) return response;

  // A proxy's error page is not JSON.
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? `The server answered with status ${response.status}.`;
  const seconds = Number(response.headers.get("Retry-After"));
  const wait = seconds ? ` It asks for a wait of ${seconds} second${seconds === 1 ? "" : "s"}.` : "";
  throw new ApiError(message + wait, { field: error?.field, status: response.status });
}

function lost() {
  throw new ApiError("The server cannot be reached. Check that it is still running.");
}

function broken() {
  throw new ApiError("The connection broke before the story was finished.");
}

/** EventSource can neither post nor send a key, so the stream is parsed here. */
async function* serverEvents(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const { value, done } = await reader.read().catch(broken);
    if (done) return;
    const blocks = (pending + value).split(/\r?\n\r?\n/);
    pending = blocks.pop();
    for (const block of blocks) {
      const values = (field) =>
        block
          .split(/\r?\n/)
          .filter((line) => line.startsWith(field))
          .map((line) => line.slice(field.length));
      const [[name], data] = [values("event:"), values("data:")];
      if (name && data.length) yield [name.trim(), JSON.parse(data.join("\n"))];
    }
  }
}
