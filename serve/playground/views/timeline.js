// Where the story steps back in time. It draws only what the sentences say, and not what was asked for.

import { h } from "../dom.js";
import { listed } from "./controls.js";

const [NOW, EARLIER, HEIGHT, RADIUS] = [16, 62, 78, 12];
const [LABELS, GAP] = [64, 44];

export function timeline(rows) {
  const back = rows.filter(({ isPast }) => isPast).map(({ id }) => id);
  if (back.length === 0) return null;
  const points = rows.map(({ id, isPast }) => [LABELS + (id - 0.5) * GAP, isPast ? EARLIER : NOW]);
  const width = LABELS + rows.length * GAP;
  const words = `${back.length === 1 ? "Sentence" : "Sentences"} ${listed(back)} ${back.length === 1 ? "looks" : "look"} back in time.`;
  const bead = ([x, y], at) =>
    h(
      "g",
      { class: y === EARLIER ? "after" : null },
      h("circle", { cx: x, cy: y, r: RADIUS }),
      h("text", { x, y }, String(at + 1)),
    );
  const picture = h(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, width, role: "img", "aria-label": words },
    h("text", { class: "axis", x: 0, y: NOW }, "Goes on"),
    h("text", { class: "axis", x: 0, y: EARLIER }, "Looks back"),
    h("path", { d: `M${points.join("L")}` }),
    points.map(bead),
  );
  return h("figure", { class: "timeline" }, h("div", { tabindex: 0 }, picture), h("figcaption", {}, words));
}
