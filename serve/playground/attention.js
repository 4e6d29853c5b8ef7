// Where the focus and the scroll go after a change. Whatever has the focus stays in sight.

import { state } from "./state.js";

const REMEMBERED = 20;
const ENOUGH_PIXELS = 32;
let focused = [];
let pointed = null;

addEventListener("focusin", ({ target }) => (focused = [target, ...focused].slice(0, REMEMBERED)));

export function guideAttention(draw) {
  const [before, wanted] = [document.activeElement, state.focus];
  const wasSeen = isSeen(before);
  state.focus = null;
  draw();

  const target = wanted && document.getElementById(wanted);
  if (target?.id === "sheet") reveal(target);
  else if (target) target.focus({ preventScroll: true });
  if (document.activeElement === document.body && before !== document.body) {
    const heir = before.isConnected ? before : focused.find((element) => element.isConnected && isSeen(element));
    (heir ?? document.querySelector("main")).focus({ preventScroll: true });
  }
  const now = document.activeElement;
  if (target) document.getElementById("problem")?.scrollIntoView({ block: "nearest" });
  if ((now !== before || wasSeen || target) && !isSeen(now)) now.scrollIntoView({ block: "nearest" });
  if (state.pointed !== pointed) showPassage((pointed = state.pointed));
}

/** On a phone, the story lies between the form and the versions, and may be out of sight. */
function reveal(sheet) {
  const { top } = sheet.getBoundingClientRect();
  if (top >= 0 && top < innerHeight * 0.6) return;
  sheet.scrollIntoView();
  if (!isSeen(document.activeElement)) sheet.focus({ preventScroll: true });
}

/** Only where the outline stays in place while the page scrolls. */
function showPassage(id) {
  const [form, passage] = ["form", `passage-${id}`].map((name) => document.getElementById(name));
  const staysInSight = form?.contains(document.activeElement) || !document.activeElement.matches("textarea");
  if (!passage || isSeen(passage) || getComputedStyle(form).position !== "sticky" || !staysInSight) return;
  passage.scrollIntoView({ block: "center" });
}

function isSeen(element) {
  const status = document.querySelector("#status:not([data-state=idle])");
  const limit = status && !status.contains(element) ? status.getBoundingClientRect().top : innerHeight;
  const { top, bottom, height } = element.getBoundingClientRect();
  return Math.min(bottom, limit) - Math.max(top, 0) >= Math.min(height, ENOUGH_PIXELS);
}
