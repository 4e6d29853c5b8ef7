// What else could happen at one place of a GraphPlan story.

import { release } from "../actions/editing.js";
import { branch, openFork } from "../actions/writing.js";
import { h } from "../dom.js";
import { phraseInWords } from "../sheets.js";
import { state } from "../state.js";
import { button, hint, note, sentencesAre } from "./controls.js";

const IN_SIGHT = 10;

export function fork() {
  const { number, kept } = state.fork;
  const label = `Choices for event ${number}`;
  return h("div", { class: "fork", role: "group", "aria-label": label }, kept.length > 0 ? blocked() : choices());
}

function blocked() {
  const { number, kept } = state.fork;
  const goOn = () => {
    release(kept);
    openFork(number);
  };
  return note(
    `${sentencesAre(kept)} kept, and a branch replaces everything from here on.`,
    button("Release and branch", goOn, { class: "link" }),
  );
}

function choices() {
  const { number, choices: others, excluded } = state.fork;
  const offered = others.map(({ phrase, words }) =>
    button(phraseInWords(words), () => branch(number, phrase), { class: "branch" }),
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
