// The form: what to write from, and the options.

import { release, setField, shownSheet, toggleFlashback } from "../actions/editing.js";
import { startAfresh } from "../actions/sheets.js";
import { changedEvents, lengthAsked, write, writeChanges, writeProse } from "../actions/writing.js";
import { h } from "../dom.js";
import { canGuide, planners } from "../requests.js";
import { hasEvent, isWritten, upTo, wordsOf } from "../sheets.js";
import { changed, modelFor, modelsOf, openSheet, state } from "../state.js";
import { button, choice, counted, field, hint, note, problemAt, select, sentencesAre, submitting } from "./controls.js";
import { outline } from "./outline.js";

const INPUTS = {
  opening: ["Opening sentence", "Mia could not open her door."],
  prompt: ["Prompt", "A lighthouse keeper gets a letter."],
  title: ["Title", "Lost keys"],
};
const TRAINING = {
  grpo: "It learned from example stories, and then practised: its own attempts were scored, and it learned from the better ones.",
  supervised: "It learned only by imitating example stories.",
};

export function form() {
  const [sheet, model] = [openSheet(), modelFor(openSheet())];
  const [fields, label, act] = (sheet.kind === "prose" ? forProse : forSentences)(sheet, model);
  return h(
    "form",
    { id: "form", autocomplete: "off", onsubmit: submitting(act) },
    h("div", { key: sheet.kind, class: "fields" }, fields),
    h(
      "div",
      { class: "buttons" },
      h("button", { class: "primary" }, label),
      sheet.kind === "graphplan" && model.writes && button("Plan only", () => write({ planOnly: true })),
      wordsOf(sheet).length > 0 && button("New story", startAfresh, { title: "This one stays under Versions" }),
    ),
    modelChoice(model),
    options(sheet, model),
  );
}

function forProse(sheet) {
  const stale = changedEvents(sheet).length;
  const isUpdate = isWritten(sheet) && stale > 0 && stale < sheet.rows.filter(hasEvent).length;
  const fields = [
    formField("text", "Title or premise", {
      tag: "textarea",
      class: "prose",
      rows: 1,
      placeholder: "The fox in the barn",
    }),
    outline(shownSheet()),
    formField("words", "Length in words", { inputmode: "numeric", placeholder: "40 an event" }),
  ];
  return isUpdate
    ? [fields, `Write ${counted(stale, "changed event")}`, writeChanges]
    : [fields, "Write the story", writeProse];
}

function forSentences(sheet, model) {
  const input = model.input === "any" ? sheet.form.input_kind : model.input;
  const [label, placeholder] = INPUTS[input];
  const fields = [
    model.input === "any" && inputChoice(input),
    formField("text", label, { tag: "textarea", class: "prose", rows: input === "title" ? 1 : 3, placeholder }),
    formField("length", "Sentences", { inputmode: "numeric", placeholder: model.length }),
    model.ordered && flashbacks(sheet, model),
    problemAt("flashbacks"),
  ];
  return [fields, model.writes ? "Write the story" : "Plan the story", () => write({ planOnly: !model.writes })];
}

function formField(name, label, attributes) {
  return field(name, label, openSheet().form[name], (value) => setField(name, value), attributes);
}

function modelChoice({ name, kind, objective, writes }) {
  const names = modelsOf(kind).map((each) => [each.name, each.name]);
  return (
    names.length > 1 &&
    select("model", "Model", name, names, (value) => setField("model", value), writes && TRAINING[objective])
  );
}

function inputChoice(chosen) {
  const radio = (kind, text) =>
    choice("radio", text, chosen === kind, () => setField("input_kind", kind), { name: "input" });
  const radios = h("div", { class: "chips" }, radio("opening", "An opening"), radio("title", "A title"));
  return h("fieldset", {}, h("legend", {}, "Start from"), radios);
}

function flashbacks({ form, rows }, model) {
  const isValid = lengthAsked() >= 1 && lengthAsked() <= state.server.limits.length;
  const numbers = upTo(isValid ? lengthAsked() : model.length).slice(1);
  const isTicked = (number) => form.flashbacks.includes(number);
  const stuck = numbers.filter(
    (number) => rows[number - 1]?.isKept && Boolean(rows[number - 1].isFlashback) !== isTicked(number),
  );
  const them = stuck.length === 1 ? "it" : "them";
  const box = (number) =>
    choice("checkbox", String(number), isTicked(number), () => toggleFlashback(number), {
      "aria-label": `Sentence ${number} is a flashback`,
    });
  return h(
    "fieldset",
    { id: "flashbacks" },
    h("legend", {}, "Which sentences look back in time?"),
    h("div", { class: "chips" }, numbers.map(box)),
    stuck.length > 0 &&
      note(
        `${sentencesAre(stuck)} kept, so this cannot change ${them}.`,
        button(`Release ${them}`, () => release(stuck), { class: "link" }),
      ),
  );
}

function options({ kind, form }, model) {
  const isProse = kind === "prose";
  const temperature = { inputmode: "decimal", placeholder: "usual" };
  // What was typed for another model is still sent, so it stays in sight.
  const option = (isUsed, name, ...rest) => (isUsed || form[name]) && formField(name, ...rest);
  const toggle = submitting(() => changed({ showsOptions: !state.showsOptions }));
  const bans = model.writes && !model.at_endpoint;
  return h(
    "details",
    { class: "options", open: state.showsOptions },
    h("summary", { onclick: toggle }, "Options", form.seed.trim() && " · the seed is fixed"),
    h(
      "div",
      {},
      option(isProse, "system", "Instructions for the writer", {
        tag: "textarea",
        rows: 2,
        wide: true,
        placeholder: "Write plainly.",
      }),
      isProse && plannerChoice(form.planner),
      option(bans, "banned_words", "Banned words", { wide: true, placeholder: "suddenly, very" }),
      bans && hint("A ban covers a word’s forms, so “dog” bans “dogs” too."),
      option(model.plans || isProse, "temperature", "Plot temperature", temperature),
      option(model.writes, "story_temperature", "Wording temperature", temperature),
      hint("A higher temperature takes more chances, and 0 takes none."),
      formField("seed", "Seed", { wide: true, inputmode: "numeric", placeholder: "a new one each time" }),
      canGuide(model) &&
        choice(
          "checkbox",
          "Prefer events that go together in other stories",
          form.guided,
          () => setField("guided", !form.guided),
          {
            id: "guided",
          },
        ),
      problemAt("guided"),
    ),
  );
}

function plannerChoice(chosen) {
  const about = ({ name, kind }) => [
    name,
    `${name}, ${kind === "bpot" ? "which plans short events" : "from a graph of what follows what"}`,
  ];
  const all = [["", "The writer itself"], ...planners().map(about)];
  return (
    all.length > 1 && select("planner", "Who suggests the outline", chosen, all, (value) => setField("planner", value))
  );
}
