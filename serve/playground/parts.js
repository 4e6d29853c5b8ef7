// Pieces of a result that both planners show.

import { button, html } from "./dom.js";

export function sentence(text) {
  return html("span", { class: "sentence", dir: "auto" }, text);
}

export function warning(text) {
  return text && html("p", { class: "warning" }, text);
}

/** Keeps the first `count` sentences. There is none where the story could not grow. */
export function keepButton(panel, count, act) {
  const label = { "aria-label": `Keep to here and continue, sentence ${count}` };
  return count < panel.limits.length && button(`keep-${count}`, "Keep to here and continue", act, label);
}

export function command(key, text, seed = null) {
  if (!text) return null;
  const code = html("pre", {}, text);
  const copy = button(`copy-${key}`, "Copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      // There is no clipboard over plain HTTP to another machine.
      getSelection().selectAllChildren(code);
      copy.textContent = "Selected: copy it with the keyboard";
    }
  });
  const summary = seed === null ? "The curl command" : `The curl command, with seed ${seed}`;
  return html("details", { class: "command" }, html("summary", { "data-key": key }, summary), code, copy);
}
