// Versions side by side: two that the writer compares, or alternatives in the critic's order.

import { reopen } from "../actions/versions.js";
import { h } from "../dom.js";
import { flashbackOf, lengthOf, opens, rowOf, stepInWords, upTo } from "../sheets.js";
import { changed } from "../state.js";
import { button, hint } from "./controls.js";
import { prose, stepOf } from "./row.js";
import { starButton } from "./versions.js";

export function comparison(sheets) {
  const isBusy = !sheets[0].id;
  const numbers = upTo(Math.max(...sheets.map(lengthOf)));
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
        h(
          "tbody",
          {},
          numbers.map((number) => line(sheets, number)),
        ),
        !isBusy && h("tfoot", {}, h("tr", {}, sheets.map(choosing))),
      ),
    ),
  ];
}

function about(versions) {
  const areSiblings = versions.every(({ request }) => request.n > 1 && request.seed === versions[0].request.seed);
  const scores = versions.map(({ story }) => story.critic);
  if (areSiblings && scores.includes(undefined)) return "The critic is not available, so these are in no order.";
  if (areSiblings && scores.every((score, place) => !(score > scores[place - 1])))
    return "Ranked by the critic, best first.";
  return "Sentences that all of these share are grey.";
}

function heading(sheet) {
  const { critic } = sheet.story;
  const score = critic !== undefined && `Critic ${critic < 0 ? "−" : "+"}${Math.abs(critic).toFixed(2)}`;
  return h(
    "th",
    { scope: "col" },
    h("b", {}, sheet.id ? `Version ${sheet.number}` : "…"),
    sheet.id && hint(score || sheet.origin),
    !opens(sheet) && h("p", { class: "prose title", dir: "auto" }, sheet.request.text),
  );
}

function line(sheets, number) {
  const texts = sheets.map((sheet) => rowOf(sheet, number).sentence ?? stepInWords(sheet, number));
  const cell = (sheet) =>
    h(
      "td",
      { class: flashbackOf(sheet, number)?.name },
      number <= lengthOf(sheet) && [
        (!sheet.id || rowOf(sheet, number).sentence) && prose(sheet, number),
        stepOf(sheet, number),
      ],
    );
  return h("tr", { class: new Set(texts).size === 1 ? "same" : null }, sheets.map(cell));
}

function choosing(version) {
  const use = button("Use this", () => reopen(version), { label: `Use this: version ${version.number}` });
  return h("td", {}, h("div", { class: "buttons" }, use, starButton(version, `Star version ${version.number} here`)));
}
