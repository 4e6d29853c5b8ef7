// One sheet's story, what can be done with it next, and the ways to take it out.

import { releaseAll } from "../actions/editing.js";
import { copy, download } from "../actions/sharing.js";
import { ALTERNATIVES, reword, write, writeAsProse, writeMore, writeProse } from "../actions/writing.js";
import { curl } from "../api.js";
import { h } from "../dom.js";
import { asJson, asLink, asMarkdown, asText, fileName } from "../formats.js";
import { repeating } from "../requests.js";
import { isWritten, opens, rowsOf, textOf } from "../sheets.js";
import { modelsOf, openSheet, state, watchedJob } from "../state.js";
import { button, counted, hint, note } from "./controls.js";
import { caption, starButton } from "./list.js";
import { passage } from "./passage.js";
import { row } from "./row.js";
import { timeline } from "./timeline.js";

export function story(sheet) {
  const [job, isProse] = [watchedJob(), sheet.kind === "prose"];
  // What a job is about to replace stays in sight until then.
  const isOpen = (id) => job?.asked.some((own) => own.id === id && !own.text);
  const isWaiting = ({ id }) => isOpen(id) && !job.taken.has(id) && !job.written[0].get(id);
  const size = isProse && ` · ${counted(textOf(sheet).split(/\s+/).length, "word")}`;
  const warning = sheet.story?.finish_reason !== "error" && sheet.story?.warning;
  return [
    h(
      "div",
      { class: "heading" },
      job
        ? hint("A new version…")
        : [hint(caption(sheet), size), !sheet.isDraft && starButton(openSheet(), "Star this version")],
    ),
    !opens(sheet) && sheet.form.text.trim() && h("h2", { dir: "auto" }, sheet.form.text),
    warning && note(warning),
    h(
      "ol",
      { class: isProse ? "passages" : "story", "aria-busy": Boolean(job) },
      rowsOf(sheet).map((own, at) =>
        isProse ? passage(own, at + 1, isWaiting(own)) : row(sheet, own, isWaiting(own)),
      ),
    ),
    h("div", { class: "buttons next" }, isProse ? afterProse() : afterSentences(sheet), releasing(sheet)),
    sheet.kind === "bpot" && timeline(sheet.rows),
    !job && sharing(sheet),
  ];
}

const afterProse = () => button("Write again", writeProse, { title: "Kept passages stay, and the rest is new" });

function afterSentences(sheet) {
  const { kind, model, rows } = sheet;
  const hasWords = isWritten(sheet) || (watchedJob() && model.writes);
  return [
    hasWords && [
      button("Write again", write, { title: "Kept sentences and pinned events stay, and the rest is new" }),
      model.plans && button("Same events, new words", reword),
      button(`${ALTERNATIVES} alternatives`, () => write({ n: ALTERNATIVES })),
      rows.length < state.server.limits.length && button("Continue", writeMore, { title: "Add two sentences" }),
    ],
    !hasWords &&
      model.writes &&
      button("Write the story", write, { class: "primary", label: "Write the story of this plan" }),
    kind === "graphplan" && modelsOf("prose").length > 0 && button("Write it as prose", writeAsProse),
    !model.writes && modelsOf("prose").length === 0 && hint("This model plans, but has no writer."),
  ];
}

function releasing({ rows }) {
  return (
    rows.some(({ isKept, isPinned }) => isKept || isPinned) && button("Release all", releaseAll, { class: "link" })
  );
}

function sharing(sheet) {
  const link = (text, act, label) => button(text, act, { class: "link", label });
  const file = (name, extension, type, format) =>
    link(name, () => download(fileName(sheet, extension), type, format(sheet)), `Download ${name}`);
  const { route, request } = repeating(sheet);
  const command = curl(route, request);
  return h(
    "div",
    { class: "sharing" },
    h(
      "div",
      { class: "links" },
      link("Copy text", () => copy("The story", asText(sheet))),
      link("Copy link", () => copy("The link", asLink(sheet))),
      file("Markdown", "md", "text/markdown", asMarkdown),
      file("JSON", "json", "application/json", asJson),
    ),
    h(
      "details",
      {},
      h("summary", {}, "The curl command", !sheet.isDraft && `, with seed ${request.seed}`),
      h("pre", {}, command),
      link("Copy the command", () => copy("The command", command)),
    ),
  );
}
