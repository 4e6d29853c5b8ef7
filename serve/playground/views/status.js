// Progress, notices and errors that belong to no field, and the prompt for an API key.

import { dismiss, giveKey, stop } from "../actions/jobs.js";
import { h } from "../dom.js";
import { state } from "../state.js";
import { button, hint, submitting } from "./controls.js";

/** The live regions are always there, since a screen reader ignores one that appears with its text. */
export function status() {
  const { job, notice } = state;
  const problem = state.problem?.place ? null : state.problem;
  const name = problem ? "failed" : job ? "busy" : notice && !notice.isQuiet ? "notice" : "idle";
  const offer = problem ? problem.retry && ["Try again", problem.retry] : notice?.offer;
  return h(
    "div",
    { id: "status", "data-state": name },
    h(
      "p",
      { role: "status" },
      !problem && (notice?.message ?? job?.doing),
      notice?.spoken && h("span", { class: "unseen" }, ` ${notice.spoken}`),
    ),
    h("p", { id: "error", role: "alert" }, problem?.message),
    offer && button(...offer, { once: true }),
    job && button("Stop", stop, { "aria-keyshortcuts": "Escape" }),
    (problem || (notice && !notice.isQuiet)) && button("Dismiss", dismiss, { class: "link" }),
  );
}

export function keyPrompt() {
  const onsubmit = submitting(() => giveKey(document.getElementById("key").value));
  const title = "Letters, digits and punctuation, without accents";
  return h(
    "form",
    { class: "key", onsubmit },
    h(
      "div",
      { class: "field" },
      h("label", { for: "key" }, "API key"),
      h("input", { id: "key", type: "password", required: true, pattern: "[ -~]+", title, autocomplete: "off" }),
      state.keyPrompt.wasRefused
        ? h("p", { class: "problem", role: "alert" }, "The server did not accept that key.")
        : hint("This server asks for a key. The page forgets it when you leave."),
    ),
    h("button", { class: "primary" }, "Use this key"),
  );
}
