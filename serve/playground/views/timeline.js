// The order in which a story is told, drawn against the order in which it happened.

import { h } from "../dom.js";

const [TOLD, HAPPENED, HEIGHT, RADIUS] = [36, 116, 154, 12];
const [LEAST_WIDTH, LEAST_GAP] = [300, 30];

/** `order[i]` is when sentence i+1 happened relative to sentence i+2, counted from 1. */
export function timeline(order) {
  const times = inTime(order);
  const width = Math.max(LEAST_WIDTH, times.length * LEAST_GAP);
  const x = (place) => RADIUS + 1 + (place * (width - 2 * RADIUS - 2)) / order.length;
  const middle = (TOLD + HAPPENED) / 2;
  const threads = times.map((number, place) => {
    const [from, to] = [x(number - 1), x(place)];
    return h(
      "g",
      { class: order[number - 2] },
      h("path", { d: `M${from},${TOLD} C${from},${middle} ${to},${middle} ${to},${HAPPENED}` }),
      bead(from, TOLD, number),
      bead(to, HAPPENED, number),
    );
  });
  const words = `By the plan, the sentences run ${times.join(", ")} in time.`;
  const picture = h(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, width, role: "img", "aria-label": words },
    h("text", { class: "axis", x: 0, y: 12 }, "As it is told"),
    h("text", { class: "axis", x: 0, y: HEIGHT - 5 }, "As it happened, by the plan"),
    threads,
  );
  const scrolls = width > LEAST_WIDTH ? { tabindex: 0 } : {};
  const guess = " A flashback is drawn before all that was told so far.";
  return h("figure", { class: "timeline" }, h("div", scrolls, picture), h("figcaption", {}, words, guess));
}

/** A plan orders only neighbours. This is the plainest order in time that agrees with it. */
function inTime(order) {
  const times = [1];
  order.forEach((label, pair) => {
    const place = { after: 0, before: times.length, vague: times.indexOf(pair + 1) + 1 }[label];
    times.splice(place, 0, pair + 2);
  });
  return times;
}

function bead(x, y, number) {
  return [h("circle", { cx: x, cy: y, r: RADIUS }), h("text", { x, y }, String(number))];
}
