// The form: what to write from, where to look back, and the options.

import { release, setField, toggleFlashback } from "../actions/editing.js";
import { isSameStory, lengthAsked, write } from "../actions/writing.js";
import { h } from "../dom.js";
import { canGuide } from "../requests.js";
import { numbersIn, opens, upTo } from "../sheets.js";
import { changed, currentForm, currentModel, currentSheet, modelsOf, state } from "../state.js";
import { button, choice, counted, field, hint, listed, note, problemAt, sentencesAre, submitting } from "./controls.js";

const INPUTS = {
  opening: ["Opening sentence", "Mia could not open her door."],
  prompt: ["Prompt", "A lighthouse keeper gets a letter."],
  title: ["Title", "Lost keys"],
};

export function form() {
  const model = currentModel();
  const input = model.input === "any" ? currentForm().input_kind : model.input;
  const [label, placeholder] = INPUTS[input];
  return h(
    "form",
    { id: "form", autocomplete: "off", onsubmit: submitting(() => write({ planOnly: !model.writes })) },
    modelChoice(model),
    model.input === "any" && inputChoice(input),
    formField("text", label, { tag: "textarea", class: "prose", rows: input === "title" ? 1 : 3, placeholder }),
    carrying(model),
    formField("length", "Sentences", { inputmode: "numeric", placeholder: model.length }),
    model.ordered && flashbacks(),
    problemAt("flashbacks"),
    h(
      "div",
      { class: "buttons" },
      h("button", { class: "primary" }, model.writes ? "Write the story" : "Plan the story"),
      model.kind === "graphplan" && model.writes && button("Plan only", () => write({ planOnly: true })),
    ),
    options(model),
  );
}

function formField(name, label, attributes) {
  return field(name, label, currentForm()[name], (value) => setField(name, value), attributes);
}

function modelChoice({ name: chosen, kind }) {
  const names = modelsOf(kind).map(({ name }) => h("option", { value: name }, name));
  const onchange = ({ target }) => setField("model", target.value);
  const select = h("select", { id: "model", value: chosen, onchange }, names);
  return names.length > 1 && h("div", { class: "field" }, h("label", { for: "model" }, "Model"), select);
}

function inputChoice(chosen) {
  const radio = (kind, text) =>
    choice("radio", text, chosen === kind, () => setField("input_kind", kind), { name: "input" });
  const radios = h("div", { class: "chips" }, radio("opening", "An opening"), radio("title", "A title"));
  return h("fieldset", {}, h("legend", {}, "Start from"), radios);
}

/** Says what becomes of the kept sentences and pins once the text has changed. */
function carrying(model) {
  const sheet = currentSheet();
  const [kept, pins] = [sheet?.marks.kept, sheet?.marks.pins].map((marks) => numbersIn(marks ?? {}).length);
  if (kept + pins === 0) return null;
  const marks = listed([kept && counted(kept, "kept sentence"), pins && counted(pins, "pinned event")].filter(Boolean));
  const staying = `This starts a new story, without the ${marks}.`;
  if (opens(sheet) !== opens({ model, form: currentForm() })) return note(staying);
  const carries = isSameStory(sheet);
  if (carries && pins > 0 && !model.plans) return note("This model makes no plan, so it cannot follow a pinned event.");
  if (currentForm().text.trim() === sheet.request.text) return null;
  return note(
    carries ? `This corrects the story, and goes on with its ${marks}.` : staying,
    button(carries ? "Start a new story" : "Bring them along", () => changed({ carries: !carries }), { class: "link" }),
  );
}

function flashbacks() {
  const isValid = lengthAsked() >= 1 && lengthAsked() <= state.server.limits.length;
  const numbers = upTo(isValid ? lengthAsked() : currentModel().length).slice(1);
  const isTicked = (number) => currentForm().flashbacks.includes(number);
  const kept = isSameStory(currentSheet()) ? currentSheet().marks.kept : {};
  const stuck = numbers.filter((number) => kept[number] && kept[number].flashback !== isTicked(number));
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

function options(model) {
  const { guided, seed } = currentForm();
  const temperature = { inputmode: "decimal", placeholder: "usual" };
  // What was typed for another model is still sent, so it stays in sight.
  const option = (isUsed, name, ...rest) => (isUsed || currentForm()[name]) && formField(name, ...rest);
  const toggle = submitting(() => changed({ showsOptions: !state.showsOptions }));
  return h(
    "details",
    { class: "options", open: state.showsOptions },
    h("summary", { onclick: toggle }, "Options", seed.trim() && " · the seed is fixed"),
    h(
      "div",
      {},
      option(model.writes, "banned_words", "Banned words", { wide: true, placeholder: "suddenly, very" }),
      option(model.plans, "temperature", "Plot temperature", temperature),
      option(model.writes, "story_temperature", "Wording temperature", temperature),
      hint("A higher temperature takes more chances, and 0 takes none."),
      formField("seed", "Seed", { wide: true, inputmode: "numeric", placeholder: "a new one each time" }),
      canGuide(model) &&
        choice("checkbox", "Let the event graph choose among plans", guided, () => setField("guided", !guided), {
          id: "guided",
        }),
      problemAt("guided"),
    ),
  );
}
