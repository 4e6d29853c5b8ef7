// The whole page, as a function of the state.

import { saveEditor } from "../actions/editing.js";
import { h } from "../dom.js";
import { KINDS, changed, currentSheet, modelsOf, state, streamingSheets, versionWith } from "../state.js";
import { comparison } from "./comparison.js";
import { form } from "./form.js";
import { keyPrompt, status } from "./status.js";
import { story } from "./story.js";
import { versions } from "./versions.js";

const PLANNERS = {
  bpot: [
    "Flashbacks",
    "BPOT",
    "Begin a story, and choose where it looks back. Then keep what you like, and rewrite the rest.",
  ],
  graphplan: [
    "Branches",
    "GraphPlan",
    "Give a title to get a chain of events. Branch at any of them to see what else could happen.",
  ],
};

export function page() {
  return [
    h(
      "header",
      {},
      h("div", {}, h("h1", {}, "Analepsis"), h("p", {}, "Stories that are planned first and written second.")),
      state.server && planners(),
    ),
    state.keyPrompt && keyPrompt(),
    h(
      "main",
      { tabindex: -1 },
      state.server && [
        form(),
        h("section", { id: "sheet", "aria-label": "The story", tabindex: -1 }, sheet()),
        versions(),
      ],
    ),
    status(),
  ];
}

function planners() {
  const kinds = KINDS.filter((kind) => modelsOf(kind).length > 0);
  const tab = (kind) => {
    const [name, method] = PLANNERS[kind];
    const onchange = () => saveEditor() && changed({ kind, compared: [], carries: null, fork: null });
    return h(
      "label",
      {},
      h("input", { type: "radio", name: "planner", checked: kind === state.kind, onchange }),
      `${name} `,
      h("small", {}, method),
    );
  };
  return (
    kinds.length > 1 && h("fieldset", { id: "planners" }, h("legend", { class: "unseen" }, "Planner"), kinds.map(tab))
  );
}

function sheet() {
  const streaming = streamingSheets();
  const columns = streaming.length > 1 ? streaming : state.compared.map(versionWith).filter(Boolean);
  if (columns.length > 0) return h("div", { key: "comparison" }, comparison(columns));
  if (currentSheet()) return h("div", { key: "story" }, story(currentSheet()));
  return h("p", { class: "blank" }, PLANNERS[state.kind][2]);
}
