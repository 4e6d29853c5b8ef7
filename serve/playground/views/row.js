// One sentence with its event, its marks and its tools.

import { closeEditor, openEditor, release, take } from "../actions/editing.js";
import { openFork, rewriteSentence } from "../actions/writing.js";
import { h } from "../dom.js";
import { asGiven } from "../requests.js";
import { flashbackOf, hasText, isOpening, isStale, stepInWords } from "../sheets.js";
import { changed, state, watchedJob } from "../state.js";
import { tool } from "./controls.js";
import { editor } from "./editor.js";
import { fork } from "./fork.js";

export function row(sheet, own, isWaiting) {
  const isPlanOnly = !hasText(own) && !watchedJob();
  const classes = [flashbackOf(own)?.name, own.isKept && "kept", isPlanOnly && "planned", isWaiting && "stale"];
  return h(
    "li",
    { class: classes.filter(Boolean).join(" ") },
    !isPlanOnly && sentence(own),
    h(
      "div",
      { class: "under" },
      stepOf(sheet, own),
      h("div", { class: "tools" }, !isOpening(sheet, own) && tools(sheet, own)),
    ),
    state.editing === own.id && editor(sheet, own),
    state.fork?.id === own.id && fork(),
  );
}

export function sentence(own) {
  const flashback = flashbackOf(own);
  return h(
    "p",
    { class: "prose" },
    h("span", { class: "sentence", dir: "auto" }, own.text),
    flashback && [" ", h("mark", {}, flashback.label)],
  );
}

export function stepOf({ kind }, own) {
  const { step } = asGiven(own);
  const words =
    kind === "bpot"
      ? step && [step.arg0, " ", h("b", {}, step.verb), " ", step.arg1]
      : h("b", {}, stepInWords(own, kind));
  const verdict = own.isPinned && isStale(own, kind) ? "(not written yet)" : own.isUntold && "(not written)";
  return h("p", { class: "event", dir: "auto" }, words, verdict && [" ", h("em", {}, verdict)]);
}

function tools({ kind, model }, own) {
  const { id, isKept = false, isPinned = false } = own;
  const [isEditing, isForking] = [state.editing === id, state.fork?.id === id];
  const isFollowed = !own.isUntold && !isStale(own, kind);
  const again = () => (state.job || release([id]), rewriteSentence(id));
  return [
    hasText(own) &&
      tool("keep", isKept ? "Kept" : "Keep", `Keep sentence ${id}`, () => take(id, { isKept: !isKept }), {
        "aria-pressed": isKept,
      }),
    model.plans &&
      asGiven(own).step &&
      tool(
        "pin",
        !isPinned ? "Pin" : isFollowed ? "Pinned" : "Pin not met",
        `Pin event ${id}`,
        () => take(id, { isPinned: !isPinned }),
        {
          "aria-pressed": isPinned,
          title: "Keep what happens here, but not its words",
        },
      ),
    kind === "graphplan" &&
      tool("branch", "Branch", `Branch at event ${id}`, () => (isForking ? changed({ fork: null }) : openFork(id)), {
        "aria-expanded": isForking,
      }),
    (hasText(own) || watchedJob()) &&
      tool("rewrite", "Rewrite", `Rewrite sentence ${id}`, again, {
        title: "Write this sentence again, and leave the others",
      }),
    model.writes &&
      tool("edit", "Edit", `Edit sentence ${id}`, () => (isEditing ? closeEditor() : openEditor(id)), {
        id: `edit-row-${id}`,
        "aria-expanded": isEditing,
      }),
  ];
}
