// What else could happen at one place of a GraphPlan story.

import { release } from "../actions/editing.js";
import { branch } from "../actions/writing.js";
import { h } from "../dom.js";
import { phraseInWords } from "../sheets.js";
import { state } from "../state.js";
import { button, hint } from "./controls.js";

const IN_SIGHT = 10;

export function fork() {
  const content = state.fork.choices ? choices() : hint("Looking for what else could happen…");
  return h("div", { class: "fork", role: "group", "aria-label": `Choices for event ${state.fork.id}` }, content);
}

function choices() {
  const { id, choices: others, excluded } = state.fork;
  const choose = (phrase) => (state.job || release([id]), branch(id, phrase));
  const offered = others.map(({ phrase, words }) =>
    button(phraseInWords(words), () => choose(phrase), { class: "branch" }),
  );
  return [
    hint(
      offered.length > 0
        ? "What else could happen here, best first:"
        : "Nothing else can happen here. Try an earlier event.",
    ),
    h("div", { class: "chips" }, offered.slice(0, IN_SIGHT)),
    folded("more", offered.slice(IN_SIGHT)),
    folded(
      "ruled out by an earlier event",
      excluded.map((words) => h("s", {}, phraseInWords(words))),
    ),
  ];
}

function folded(what, items) {
  return (
    items.length > 0 &&
    h("details", {}, h("summary", {}, `${items.length} ${what}`), h("div", { class: "chips" }, items))
  );
}
