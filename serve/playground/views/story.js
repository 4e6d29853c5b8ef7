// One sheet: its rows, what can be done with it next, and the ways to take it out.

import { releaseAll } from "../actions/editing.js";
import { copy, download } from "../actions/sharing.js";
import { ALTERNATIVES, write, writeMore, writePlan } from "../actions/writing.js";
import { curl } from "../api.js";
import { h } from "../dom.js";
import { asJson, asLink, asMarkdown, asText, fileName } from "../formats.js";
import { isWritten, lengthOf, numbersIn, opens, upTo } from "../sheets.js";
import { state } from "../state.js";
import { button, hint, note } from "./controls.js";
import { row } from "./row.js";
import { timeline } from "./timeline.js";
import { caption, starButton } from "./versions.js";

export function story(sheet) {
  const isBusy = !sheet.id;
  const { order, warning } = sheet.story;
  return [
    h(
      "div",
      { class: "heading" },
      hint(isBusy ? "A new version…" : caption(sheet)),
      !isBusy && starButton(sheet, "Star this version"),
    ),
    !opens(sheet) && h("h2", { dir: "auto" }, sheet.request.text),
    warning && note(warning),
    h(
      "ol",
      { class: sheet.isStale ? "story stale" : "story", "aria-busy": isBusy },
      upTo(lengthOf(sheet)).map((number) => row(sheet, number, isBusy)),
    ),
    nextSteps(sheet, isBusy),
    order?.includes("after") && timeline(order),
    !isBusy && sharing(sheet),
  ];
}

function nextSteps(sheet, isOff) {
  const { model, marks } = sheet;
  if (!model.writes) return hint("This model plans, but has no writer.");
  const hasWords = isWritten(sheet) || isOff;
  const hasMarks = numbersIn({ ...marks.kept, ...marks.pins }).length > 0;
  const again = (text, act, title) => button(text, act, { isOff, title, class: hasWords ? "" : "primary" });
  return h(
    "div",
    { class: "buttons next" },
    model.kind === "bpot"
      ? again("Write again", write, "Kept sentences and pinned events stay, and the rest is new")
      : again(hasWords ? "Write it again" : "Write this story", writePlan, "The same events, in new words"),
    hasWords && button(`${ALTERNATIVES} alternatives`, () => write({ n: ALTERNATIVES }), { isOff }),
    hasWords &&
      lengthOf(sheet) < state.server.limits.length &&
      button("Continue", writeMore, { isOff, title: "Keep every sentence, and add more" }),
    hasMarks && button("Release all", releaseAll, { class: "link" }),
  );
}

function sharing(version) {
  const link = (text, act, label) => button(text, act, { class: "link", label });
  const file = (name, extension, type, format) =>
    link(name, () => download(fileName(version, extension), type, format(version)), `Download ${name}`);
  const command = curl(version.route, version.request);
  return h(
    "div",
    { class: "sharing" },
    h(
      "div",
      { class: "links" },
      link("Copy text", () => copy("The story", asText(version))),
      link("Copy link", () => copy("The link", asLink(version))),
      file("Markdown", "md", "text/markdown", asMarkdown),
      file("JSON", "json", "application/json", asJson),
    ),
    h(
      "details",
      {},
      h("summary", {}, `The curl command, with seed ${version.request.seed}`),
      h("pre", {}, command),
      link("Copy the command", () => copy("The command", command)),
    ),
  );
}
