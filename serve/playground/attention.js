// Where the focus and the scroll go after a change. It is all that the state does not describe.

import { state } from "./state.js";

const REMEMBERED = 20;
let focused = [];
let before = { ...state };

addEventListener("focusin", ({ target }) => (focused = [target, ...focused].slice(0, REMEMBERED)));

export function guideAttention(draw) {
  const active = document.activeElement;
  draw();
  if (!active.isConnected) {
    const heir = focused.find((element) => element.isConnected) ?? document.querySelector("main");
    heir.focus({ preventScroll: true });
  }

  const { problem, editor, keyPrompt, turns } = state;
  if (keyPrompt && keyPrompt !== before.keyPrompt) focus("key");
  else if (problem?.place && problem !== before.problem) focus(problem.place);
  else if (editor && editor !== before.editor) focus("edit-sentence");
  else if (turns !== before.turns) reveal();
  before = { problem, editor, keyPrompt, turns };
}

function focus(id) {
  document.getElementById(id)?.focus();
  document.getElementById("problem")?.scrollIntoView({ block: "nearest" });
}

/** On a phone, the story lies between the form and the versions, and may be out of sight. */
function reveal() {
  const sheet = document.getElementById("sheet");
  const { top, bottom } = sheet.getBoundingClientRect();
  if (top > innerHeight * 0.6 || bottom < innerHeight * 0.4) sheet.scrollIntoView();
}
