// Restores the writer's work, asks what the server has loaded, and draws the page on every change.

import { closeEditor } from "./actions/editing.js";
import { report, stop } from "./actions/jobs.js";
import { followLink } from "./actions/writing.js";
import { ask } from "./api.js";
import { guideAttention } from "./attention.js";
import { patch } from "./dom.js";
import { readLink } from "./formats.js";
import { KINDS, changed, modelsOf, onChange, state } from "./state.js";
import { restore, storeWorkspace } from "./storage.js";
import { page } from "./views/page.js";

const NOTICE_SECONDS = 6;
let [timed, isDrawing] = [null, false];

restore();
onChange(draw);
onChange(storeWorkspace);
onChange(expireNotice);
addEventListener("hashchange", openLink);
addEventListener("keydown", ({ key, isComposing }) => {
  if (key !== "Escape" || isComposing) return;
  if (state.editing) closeEditor();
  else if (state.fork) changed({ fork: null });
  else stop();
});
connect();

/** Drawing moves the focus, whose handlers may change the state again. */
function draw() {
  if (isDrawing) return queueMicrotask(draw);
  isDrawing = true;
  try {
    guideAttention(() => patch(document.getElementById("page"), page()));
  } finally {
    isDrawing = false;
  }
}

async function connect() {
  changed({ problem: null, keyPrompt: null });
  try {
    state.server = await ask("v1/models");
    changed({ kind: [state.kind, ...KINDS].find((kind) => modelsOf(kind).length > 0) });
    openLink();
  } catch (error) {
    report(error, connect);
  }
}

/** The link is taken out of the address, so that a reload does not write its story again. */
function openLink() {
  if (!state.server || !location.hash) return;
  const link = readLink(location.hash);
  history.replaceState(null, "", location.pathname + location.search);
  if (link) followLink(link);
  else changed({ problem: { message: "This link is damaged. Part of it may have been cut off." } });
}

/** A notice that offers something to do stays until it is dismissed. */
function expireNotice() {
  const { notice } = state;
  if (!notice || notice === timed || notice.offer) return;
  timed = notice;
  setTimeout(() => state.notice === notice && changed({ notice: null }), NOTICE_SECONDS * 1000);
}
