// Sheets side by side: some that the writer compares, or alternatives in the critic's order.

import { open } from "../actions/sheets.js";
import { h } from "../dom.js";
import { flashbackOf, opens, rowsOf, stepInWords, upTo } from "../sheets.js";
import { changed, modelsOf } from "../state.js";
import { button, hint } from "./controls.js";
import { nameOf, starButton } from "./list.js";
import { paragraphs } from "./passage.js";
import { sentence, stepOf } from "./row.js";

export function comparison(sheets) {
  const isBusy = !sheets[0].id;
  const lines = upTo(Math.max(...sheets.map(({ rows }) => rows.length))).map((number) => line(sheets, number));
  return [
    h(
      "div",
      { class: "heading" },
      hint(isBusy ? "Alternatives…" : about(sheets)),
      !isBusy && button("Close", () => changed({ compared: [] }), { class: "link" }),
    ),
    h(
      "div",
      { class: "comparison", tabindex: 0, role: "group", "aria-label": "Versions side by side" },
      h(
        "table",
        {},
        h("thead", {}, h("tr", {}, sheets.map(heading))),
        h("tbody", {}, lines),
        !isBusy && h("tfoot", {}, h("tr", {}, sheets.map(choosing))),
      ),
    ),
  ];
}

function about(sheets) {
  const areSiblings = sheets.every(({ origin }, at) => origin === `Alternative ${at + 1} of ${sheets.length}`);
  if (!areSiblings) return "What all of these share is grey.";
  if (sheets.some(({ story }) => story.critic === undefined))
    return "This server cannot rank them, so they are in no order.";
  return "A small model has ranked these by how naturally they read, best first. You may disagree.";
}

function heading(sheet) {
  return h(
    "th",
    { scope: "col" },
    h("b", {}, sheet.id ? nameOf(sheet) : "…"),
    sheet.id && hint(sheet.origin),
    !opens(sheet) && h("p", { class: "prose title", dir: "auto" }, sheet.form.text),
  );
}

function line(sheets, number) {
  const rows = sheets.map((sheet) => rowsOf(sheet)[number - 1]);
  const cell = (sheet, at) => {
    const row = rows[at];
    if (sheet.kind === "prose")
      return h("td", {}, row && [paragraphs(row.text ?? ""), h("p", { class: "event" }, stepInWords(row, "prose"))]);
    return h(
      "td",
      { class: row && flashbackOf(row)?.name },
      row && [(row.text || !sheet.id) && sentence(row), stepOf(sheet, row)],
    );
  };
  const texts = rows.map((row, at) => row && (row.text || stepInWords(row, sheets[at].kind)));
  return h("tr", { class: sheets.length > 1 && new Set(texts).size === 1 ? "same" : null }, sheets.map(cell));
}

function choosing(sheet) {
  const name = nameOf(sheet).toLowerCase();
  const use = button("Use this", () => open(sheet), {
    label: `Use this: ${name}`,
    isOff: modelsOf(sheet.kind).length === 0,
  });
  return h("td", {}, h("div", { class: "buttons" }, use, !sheet.isDraft && starButton(sheet, `Star ${name} here`)));
}
