// One request at a time, with its progress, its Stop button and its error.

import { hasKey, useKey } from "./api.js";

const [bar, progress, error, stop, retry, dismiss, keyForm, keyHint] = [
  "status", "progress", "error", "stop", "retry", "dismiss", "key", "key-hint",
].map((id) => document.getElementById(id));

let running = null;
let again = null;
let origin = null;

/**
 * Do `work(signal)` in place of whatever is under way. It returns what to announce at its end.
 * No control is disabled meanwhile, since that would drop the keyboard's focus.
 */
export async function run(doing, work, blame = () => {}) {
  running?.abort();
  const own = (running = new AbortController());
  if (!isOurs(document.activeElement)) origin = document.activeElement;
  again = () => run(doing, work, blame);
  show("busy", doing);
  try {
    const done = await work(own.signal);
    if (running === own) show("idle", done);
  } catch (problem) {
    if (running !== own) return;
    if (own.signal.aborted) show("stopped", "Stopped.");
    else if (problem.status === 401) askForKey();
    else {
      // The same request would be refused again, unless the fault was the server's.
      show("failed", problem.message, !problem.field && !(problem.status >= 400 && problem.status < 429));
      blame(problem.field);
    }
  } finally {
    if (running === own) running = null;
  }
}

export function tell(doing) {
  progress.textContent = doing;
}

function show(state, message, retriable = state === "stopped") {
  const focused = document.activeElement;
  bar.dataset.state = state;
  progress.textContent = state === "failed" ? "" : message;
  error.textContent = state === "failed" ? message : "";
  stop.hidden = state !== "busy";
  retry.hidden = !retriable;
  dismiss.hidden = state === "busy" || state === "idle";
  keyForm.hidden = true;
  if (isOurs(focused) && focused.closest("[hidden]")) giveFocusBack();
}

function isOurs(element) {
  return bar.contains(element) || keyForm.contains(element);
}

/** To the control that made the request, or to the one that a redraw has put in its place. */
function giveFocusBack() {
  const twin = `.panel:not([hidden]) [data-key="${CSS.escape(origin?.dataset.key)}"]`;
  for (const element of [origin, document.querySelector(twin), document.querySelector("main")]) {
    element?.focus({ preventScroll: true });
    if (element !== document.body && element === document.activeElement) return;
  }
}

function askForKey() {
  show("idle", "");
  keyHint.textContent = hasKey()
    ? "The server did not accept that key."
    : "This server asks for a key. The page forgets it when you leave.";
  keyForm.hidden = false;
  keyForm.elements.key.focus();
}

keyForm.addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(keyForm.elements.key.value.trim());
  keyForm.reset();
  again();
});
stop.addEventListener("click", () => running?.abort());
retry.addEventListener("click", () => again());
dismiss.addEventListener("click", () => show("idle", ""));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.defaultPrevented && !event.isComposing) running?.abort();
});
