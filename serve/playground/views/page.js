// The whole page, as a function of the state.

import { shownSheet } from "../actions/editing.js";
import { h } from "../dom.js";
import { isWritten, overlaid } from "../sheets.js";
import { KINDS, changed, modelsOf, sheetWith, state, watchedJob } from "../state.js";
import { comparison } from "./comparison.js";
import { form } from "./form.js";
import { list } from "./list.js";
import { keyPrompt, status } from "./status.js";
import { story } from "./story.js";

const JOBS = {
  prose: ["Outline", "Give a title or an outline, and read the story that follows it. Then change what you like."],
  bpot: [
    "Sentence by sentence",
    "A very short story, with one event in each sentence. Begin it, and choose which sentences look back in time.",
  ],
  graphplan: [
    "Branching plot",
    "Give a title to get a chain of events that have followed one another in many stories. Branch at any of them to see what else could happen.",
  ],
};

export function page() {
  return [
    h(
      "header",
      {},
      h("div", {}, h("h1", {}, "Analepsis"), h("p", {}, "Stories that are planned first and written second.")),
      state.server && tabs(),
    ),
    state.keyPrompt && keyPrompt(),
    h(
      "main",
      { tabindex: -1 },
      state.server && [form(), h("section", { id: "sheet", "aria-label": "The story", tabindex: -1 }, sheet()), list()],
    ),
    status(),
  ];
}

function tabs() {
  const kinds = KINDS.filter((kind) => modelsOf(kind).length > 0);
  const tab = (kind) => {
    const onchange = () => changed({ kind, compared: [], editing: null, fork: null, problem: null });
    return h(
      "label",
      {},
      h("input", { type: "radio", name: "kind", checked: kind === state.kind, onchange }),
      JOBS[kind][0],
    );
  };
  return (
    kinds.length > 1 &&
    h("fieldset", { id: "tabs" }, h("legend", { class: "unseen" }, "Way of writing"), kinds.map(tab))
  );
}

function sheet() {
  const [job, shown] = [watchedJob(), shownSheet()];
  const growing =
    job?.written.length > 1 && job.written.map((own) => overlaid({ ...job.sheet, id: null, rows: [] }, own));
  const columns = growing || state.compared.map(sheetWith).filter(Boolean);
  if (columns.length > 0) return h("div", { key: "comparison" }, comparison(columns));
  const hasStory = shown.kind === "prose" ? isWritten(shown) || state.editing : shown.rows.length > 0;
  return hasStory || job ? h("div", { key: "story" }, story(shown)) : h("p", { class: "blank" }, JOBS[state.kind][1]);
}
