// GraphPlan: a title, a plan that can branch at any position, and then its story.

import { ask, curl } from "./api.js";
import { Panel } from "./panel.js";
import { button, find, html } from "./dom.js";
import { command, keepButton, sentence, warning } from "./parts.js";

const [PLAN, NEXT] = ["v1/graphplan/plan", "v1/graphplan/next"];
const CHOICES_IN_SIGHT = 10;

export function openGraphPlan(server) {
  const panel = new Panel("graphplan", server, build);

  /** What `next` offers at one position of one result. */
  let fork = null;

  function plan(model, text, phrases, sentences) {
    const length = Math.max(panel.length, phrases.length);
    const request = { ...panel.about(text, model), length, ...(phrases.length > 0 && { phrases }), ...panel.settings() };
    panel.run("Planning…", async (signal) => {
      const { plans: [planned], seed } = await ask(PLAN, request, signal);
      const wasChoosing = document.activeElement.closest(".fork");
      panel.show({ ...planned, model, request, sentences, seed, command: curl(PLAN, { ...request, seed }) });
      if (wasChoosing) find(panel.pane, `branch-${phrases.length - 1}`)?.focus();
      return `The plan is ${planned.words.join(", ")}.`;
    });
  }

  function branch(position) {
    const { result } = panel;
    if (isOpen(position)) return closeFork();
    const request = { ...panel.about(result.request.text, result.model), phrases: result.phrases.slice(0, position) };
    panel.run("Looking for what else could happen…", async (signal) => {
      fork = { ...(await ask(NEXT, request, signal)), result, position, command: curl(NEXT, request) };
      panel.draw();
      return `Choices: ${fork.choices.length}. Excluded: ${fork.excluded.length}.`;
    });
  }

  /** What comes before the branch stays, sentences and all. */
  function choose(phrase) {
    if (!isReady()) return;
    const { model, request, phrases, sentences } = panel.result;
    plan(model, request.text, [...phrases.slice(0, fork.position), phrase], sentences.slice(0, fork.position));
  }

  function write(phrases, sentences, length) {
    const { model, request: { text } } = panel.result;
    const soFar = sentences.length > 0 && { sentences };
    panel.write(model, { ...panel.about(text, model), length, phrases, ...soFar, ...panel.settings() }, sentences);
  }

  function keep(count) {
    const { phrases, sentences } = panel.result;
    if (isReady()) write(phrases.slice(0, count), sentences.slice(0, count), panel.lengthAfter(count));
  }

  function isReady() {
    panel.fields.text.value ||= panel.result.request.text;
    return panel.form.reportValidity();
  }

  function isOpen(position) {
    return fork?.result === panel.result && fork.position === position;
  }

  function closeFork() {
    const key = `branch-${fork.position}`;
    fork = null;
    panel.draw();
    find(panel.pane, key).focus();
  }

  function build() {
    const { model, request, phrases = [], sentences } = panel.result;
    const whole = sentences.length >= phrases.length;
    const label = whole ? "Write it again" : sentences.length > 0 ? "Write the rest" : "Write this story";
    const follow = () => isReady() && write(phrases, whole ? [] : sentences, phrases.length);
    return [
      html("h2", { dir: "auto" }, request.text),
      warning(panel.result.warning),
      html("ol", { class: "story" }, phrases.map((_, position) => row(position))),
      html(
        "p",
        { class: "next" },
        model.writes
          ? button("write", label, follow, { class: whole ? "secondary" : "primary" })
          : html("span", { class: "hint" }, "This model plans, but has no writer."),
        whole && html("span", { class: "hint" }, "From the same plan, with the options as they are now."),
      ),
      command("command", panel.result.command, panel.result.seed),
    ];
  }

  function row(position) {
    const { phrases, words, sentences } = panel.result;
    const phrase = html("b", { class: "phrase" }, words?.[position] ?? phrases[position]);
    const written = sentences[position] !== undefined;
    return html(
      "li",
      {},
      written && html("p", { class: "prose" }, sentence(sentences[position])),
      html(
        "div",
        { class: "under" },
        html("span", { class: written ? "event" : "event prose" }, phrase),
        html(
          "span",
          { class: "actions" },
          written && keepButton(panel, position + 1, () => keep(position + 1)),
          button(`branch-${position}`, "Branch", () => branch(position), {
            "aria-label": `Branch at event ${position + 1}`,
            "aria-expanded": isOpen(position),
          }),
        ),
      ),
      isOpen(position) && choices(),
    );
  }

  function choices() {
    const offered = fork.choices.map(({ phrase, words, score }, place) =>
      button(`choice-${place}`, words, () => choose(phrase), {
        class: "choice",
        title: `Score ${score.toFixed(2)}`,
        "aria-current": phrase === panel.result.phrases[fork.position] || null,
      }),
    );
    const excluded = fork.excluded.map((phrase) => html("s", {}, phrase));
    const onkeydown = (press) => {
      if (press.key !== "Escape") return;
      press.preventDefault();
      closeFork();
    };
    return html(
      "div",
      { class: "fork", role: "group", "aria-label": `Choices for event ${fork.position + 1}`, onkeydown },
      warning(fork.warning),
      html("p", { class: "hint" }, offered.length > 0 ? "What could happen here, best first:" : "Nothing can happen here."),
      folded("more-choices", offered),
      excluded.length > 0 && [
        html("p", { class: "hint" }, "Excluded, since they clash with an earlier event:"),
        folded("more-excluded", excluded),
      ],
      command("next-command", fork.command),
    );
  }

  panel.onSubmit(() => plan(panel.model, panel.fields.text.value.trim(), [], []));
}

/** A graph can offer hundreds of events. */
function folded(key, items) {
  const rest = items.slice(CHOICES_IN_SIGHT);
  return [
    html("div", { class: "chips" }, items.slice(0, CHOICES_IN_SIGHT)),
    rest.length > 0 &&
      html("details", {}, html("summary", { "data-key": key }, `${rest.length} more`), html("div", { class: "chips" }, rest)),
  ];
}
