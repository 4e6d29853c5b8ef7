// BPOT: an opening and its flashbacks, then a story whose events can be edited and pinned.

import { Panel } from "./panel.js";
import { button, find, html } from "./dom.js";
import { command, keepButton, sentence } from "./parts.js";
import { timeline } from "./timeline.js";

const INPUTS = {
  opening: ["Opening sentence", "Mia could not open her door."],
  prompt: ["Prompt", "A lighthouse keeper gets a letter."],
  title: ["Title", "Lost keys"],
};
const EVENT_FIELDS = { arg0: "Who", verb: "Did", arg1: "What" };

export function openBpot(server) {
  const panel = new Panel("bpot", server, build);
  const { form, fields } = panel;
  const pinsHint = form.querySelector(".pins");
  const hasGraph = server.models.some((model) => model.kind === "graphplan");

  // Both by the sentence's number, counted from 1.
  const flashbacks = new Set();
  const pins = new Map();
  let editing = null;

  /** With `kept`, the story shown goes on from that many of its sentences. */
  function write(kept = 0) {
    const shown = panel.result;
    if (kept) fields.text.value ||= shown.request.text;
    if (!form.reportValidity()) return;
    const model = kept ? shown.model : panel.model;
    const text = kept ? shown.request.text : fields.text.value.trim();
    const length = panel.lengthAfter(kept);
    const numbers = upTo(length);
    const request = { ...panel.about(text, model), length, ...panel.settings() };

    const looksBack = (n) => (n <= kept ? shown.order?.[n - 2] === "after" : flashbacks.has(n));
    if (model.ordered) request.flashbacks = numbers.filter(looksBack);
    const pinned = (n) => (canPin(model, n) ? pins.get(n) : null);
    const events = numbers.map((n) => (n <= kept ? shown.events?.[n - 1] : pinned(n)) ?? null);
    if (model.plans && events.some(Boolean)) request.events = events;
    if (model.plans && fields.guided.checked) request.guided = true;
    if (kept) request.sentences = shown.sentences.slice(0, kept);

    // A pin on a sentence that is kept, or beyond the end, would be shown and not followed.
    for (const [n, pin] of pins) if (pin !== events[n - 1]) pins.delete(n);
    editing = null;
    fitForm();
    panel.write(model, request, request.sentences ?? (model.input === "opening" ? [text] : []));
  }

  function build() {
    const { model, request, order, sentences } = panel.result;
    const hint = model.plans && "Pinned events stay, and the others are planned afresh.";
    return [
      model.input !== "opening" && html("h2", { dir: "auto" }, request.text),
      html("ol", { class: "story" }, upTo(Math.max(request.length, sentences.length)).map(row)),
      html(
        "p",
        { class: "next" },
        button("again", "Write again", () => write(), { class: "secondary" }),
        html("span", { class: "hint" }, hint),
      ),
      model.ordered && order?.length > 0 && timeline(order),
      command("command", panel.result.command, panel.result.seed),
    ];
  }

  function row(number) {
    const { model, sentences, events, order } = panel.result;
    const [text, event] = [sentences[number - 1], pins.get(number) ?? events?.[number - 1]];
    const flashback = order?.[number - 2] === "after";
    const pinnable = event && canPin(model, number);
    const open = pinnable && editing === number;
    return html(
      "li",
      { class: flashback ? "flashback" : null },
      html("p", { class: "prose" }, sentence(text), flashback && [" ", html("mark", {}, "flashback")]),
      html(
        "div",
        { class: "under" },
        event && !open && html("span", { class: "event" }, event.arg0, " ", html("b", {}, event.verb), " ", event.arg1),
        html(
          "span",
          { class: "actions" },
          pinnable && [
            button(`pin-${number}`, pins.has(number) ? "Pinned" : "Pin", () => togglePin(number, event), {
              "aria-label": `Pin event ${number}`,
              "aria-pressed": pins.has(number),
            }),
            button(`edit-${number}`, "Edit", () => edit(open ? null : number), {
              "aria-label": `Edit event ${number}`,
              "aria-expanded": open,
            }),
          ],
          text !== undefined && keepButton(panel, number, () => write(number)),
        ),
      ),
      open && editor(number, event),
    );
  }

  /** What is typed is pinned at once, so that "Write again" cannot miss it. */
  function editor(number, event) {
    const inputs = Object.entries(EVENT_FIELDS).map(([name, label]) =>
      html("label", {}, label, html("input", { name, value: event[name], "data-key": `${name}-${number}` })),
    );
    const oninput = ({ currentTarget }) => {
      pins.set(number, Object.fromEntries(new FormData(currentTarget)));
      // A redraw would move the caret.
      Object.assign(find(panel.pane, `pin-${number}`), { textContent: "Pinned", ariaPressed: "true" });
      countPins();
    };
    const close = (happening) => {
      happening.preventDefault();
      edit(null);
    };
    const onkeydown = (press) => press.key === "Escape" && !press.isComposing && close(press);
    return html(
      "form",
      { class: "editor", "aria-label": `Event ${number}`, autocomplete: "off", oninput, onkeydown, onsubmit: close },
      inputs,
      html("button", { class: "secondary", "data-key": `done-${number}` }, "Done"),
    );
  }

  function edit(number) {
    const key = number ? `arg0-${number}` : `edit-${editing}`;
    editing = number;
    panel.draw();
    find(panel.pane, key).focus();
  }

  function togglePin(number, event) {
    if (!pins.delete(number)) pins.set(number, event);
    countPins();
    panel.draw();
  }

  function countPins() {
    pinsHint.hidden = pins.size === 0;
    pinsHint.firstChild.textContent = `${pins.size} ${pins.size === 1 ? "event is" : "events are"} pinned.`;
  }

  /** Offer what this model can do, for a story of this length. */
  function fitForm() {
    const { model, length } = panel;
    [form.querySelector(".input-name").textContent, fields.text.placeholder] = INPUTS[model.input];
    fields.guided.parentElement.hidden = !(hasGraph && model.plans);
    form.querySelector(".flashbacks").hidden = !model.ordered || length < 2;
    const chips = form.querySelector(".chips");
    // Those that stay are left in place, as one of them may have the focus.
    while (chips.children.length > length - 1) chips.lastChild.remove();
    while (chips.children.length < length - 1) chips.append(chip(chips.children.length + 2));
    form.querySelector(".flashbacks .hint").textContent = inWords(upTo(length).filter((n) => flashbacks.has(n)));
    countPins();
  }

  function chip(number) {
    const onchange = ({ target }) => {
      flashbacks[target.checked ? "add" : "delete"](number);
      fitForm();
    };
    const box = html("input", { type: "checkbox", "aria-label": `Sentence ${number} is a flashback`, onchange });
    box.checked = flashbacks.has(number);
    return html("label", {}, box, String(number));
  }

  panel.onSubmit(write);
  fields.model.addEventListener("change", fitForm);
  fields.length.addEventListener("input", fitForm);
  fields.text.addEventListener("keydown", (press) => {
    if (press.key !== "Enter" || press.shiftKey || press.isComposing) return;
    press.preventDefault();
    form.requestSubmit();
  });
  pinsHint.querySelector("button").addEventListener("click", () => {
    form.querySelector(".primary").focus();
    pins.clear();
    countPins();
    panel.draw();
  });
  fitForm();
}

/** An opening is the writer's own, so its event is not the model's to plan. */
function canPin(model, number) {
  return model.plans && (number > 1 || model.input !== "opening");
}

function upTo(last) {
  return Array.from({ length: last }, (_, index) => index + 1);
}

function inWords(numbers) {
  if (numbers.length === 0) return "None: the story goes straight ahead.";
  const list = new Intl.ListFormat("en-GB").format(numbers.map(String));
  return numbers.length === 1 ? `Sentence ${list} will be a flashback.` : `Sentences ${list} will be flashbacks.`;
}
