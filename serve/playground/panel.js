// What both planners share: the form with its options, and writing a story as it is streamed.

import { curl, stream } from "./api.js";
import { html, redraw } from "./dom.js";
import { run, tell } from "./status.js";

export class Panel {
  /** What is shown: `{request, model, sentences, command}` and the plan's fields. */
  result = null;

  /** `build` gives the elements that show the result. */
  constructor(kind, { models, limits }, build) {
    const section = document.getElementById(kind);
    this.kind = kind;
    this.limits = limits;
    this.build = build;
    this.models = models.filter((model) => model.kind === kind);
    this.pane = section.querySelector(".result");
    this.form = section.querySelector("form");
    this.form.append(document.getElementById("options").content.cloneNode(true));
    this.options = this.form.querySelector(".options");
    // Not `form.elements`, whose own `length` would hide the field of that name.
    this.fields = Object.fromEntries([...this.form.elements].map((field) => [field.name, field]));

    const { model, length, text } = this.fields;
    model.append(...this.models.map(({ name }) => html("option", { value: name }, name)));
    model.parentElement.hidden = this.models.length < 2;
    model.addEventListener("change", () => (length.value = this.model.length));
    length.value = this.model.length;
    length.max = limits.length;
    text.addEventListener("input", () => {
      // `maxlength` would cut a pasted text without a word.
      const tooLong = [...text.value].length > limits.text;
      text.setCustomValidity(tooLong ? `The limit is ${limits.text} characters.` : "");
    });
    // A field that is folded away cannot show what is wrong with it.
    this.options.addEventListener("invalid", () => (this.options.open = true), true);
  }

  get model() {
    return this.models[this.fields.model.selectedIndex];
  }

  get length() {
    const { length } = this.fields;
    return length.validity.valid ? length.valueAsNumber : this.model.length;
  }

  onSubmit(act) {
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      act();
    });
  }

  /** The beginning of any request. The route alone names a model that is the only one of its kind. */
  about(text, model) {
    return this.models.length > 1 ? { text, model: model.name } : { text };
  }

  /** The fields of a request that the options settle. */
  settings() {
    const given = ["seed", "temperature"].filter((name) => this.fields[name].value !== "");
    return Object.fromEntries(given.map((name) => [name, this.fields[name].valueAsNumber]));
  }

  /** The length for a story that keeps `count` sentences, made longer if it must be. */
  lengthAfter(count) {
    if (this.length <= count) this.fields.length.value = Math.min(count + 2, this.limits.length);
    return this.length;
  }

  draw() {
    if (this.result) redraw(this.pane, this.build);
  }

  show(result) {
    const isNew = result !== this.result;
    this.result = result;
    this.draw();
    // On a phone, the pane lies below the form.
    if (isNew && this.pane.getBoundingClientRect().top > innerHeight * 0.6) this.pane.scrollIntoView();
  }

  run(doing, work) {
    for (const field of this.form.elements) field.removeAttribute("aria-invalid");
    return run(doing, work, (name) => {
      const field = name && this.fields[name];
      if (!field) return;
      field.setAttribute("aria-invalid", true);
      this.options.open ||= this.options.contains(field);
    });
  }

  /** The last result stays until the server begins this one, so that a refusal loses nothing. */
  write(model, asked, beginning) {
    const banned = this.fields.banned_words.value.split(",").map((word) => word.trim()).filter(Boolean);
    const request = { ...asked, ...(banned.length > 0 && { banned_words: banned }) };
    const route = `v1/${this.kind}/story`;
    return this.run("Planning…", async (signal) => {
      const result = { model, request, sentences: [...beginning] };
      const answer = await stream(route, request, signal, (name, data) => {
        if (name === "plan") Object.assign(result, data);
        if (name === "sentence") result.sentences[data.number - 1] = data.text;
        const next = Math.min(result.sentences.length + 1, request.length);
        tell(`Writing sentence ${next} of ${request.length}…`);
        this.show(result);
      });
      const command = curl(route, { ...request, seed: answer.seed });
      Object.assign(result, answer.stories[0], { command, seed: answer.seed });
      this.show(result);
      return `The story is written. ${result.sentences.join(" ")}`;
    });
  }
}
