// The outline of prose: its events, in the order in which they are told.

import { addEvent, changeEvent, moveEvent, point, removeEvent, typeEvent } from "../actions/editing.js";
import { suggestOutline } from "../actions/writing.js";
import { h } from "../dom.js";
import { hasEvent, hasText, isStale, isWritten } from "../sheets.js";
import { changed, state } from "../state.js";
import { button, field, hint, icon, iconButton } from "./controls.js";

const EXAMPLES = ["Nora finds a fox caught in a wire", "Her father once set that trap", "She cuts the fox free"];

export function outline(sheet) {
  const { rows } = sheet;
  const isEmpty = !rows.some(hasEvent);
  return h(
    "fieldset",
    { id: "outline" },
    h("legend", {}, "Outline"),
    isEmpty && hint("One event in each box. Leave them empty, and the model plans its own."),
    h(
      "ol",
      {},
      rows.map((row, place) => event(sheet, row, place + 1, isEmpty)),
    ),
    h(
      "div",
      { class: "links" },
      button("Add an event", addEvent, {
        id: "add-event",
        class: "link",
        isOff: rows.length >= state.server.limits.events,
      }),
      button(isEmpty ? "Suggest an outline" : "Suggest another outline", suggestOutline, { class: "link" }),
    ),
  );
}

function event(sheet, row, number, showsExample) {
  const { id, step, isFlashback = false } = row;
  const hasPassage = isWritten(sheet) && (hasText(row) || row.isUntold);
  const show = () => changed({ compared: [], focus: `passage-${id}` });
  const input = {
    tag: "textarea",
    rows: 1,
    hidesLabel: true,
    onkeydown: null,
    placeholder: showsExample && EXAMPLES[number - 1],
  };
  return h(
    "li",
    { key: id, ...pointing(id) },
    button(String(number), show, { class: "number", label: `Show passage ${number}`, isOff: !hasPassage }),
    field(`event-${id}`, `Event ${number}`, step, (typed) => typeEvent(id, typed), input),
    h(
      "div",
      { class: "tools" },
      button([icon("back"), "Flashback"], () => changeEvent(id, { isFlashback: !isFlashback }), {
        class: "tool flashback",
        label: `Event ${number} is a flashback`,
        "aria-pressed": isFlashback,
      }),
      h("p", { class: row.isUntold ? "verdict untold" : "verdict" }, verdict(row)),
      iconButton("up", `Move event ${number} up`, () => moveEvent(id, -1), { id: `move-${id}`, isOff: number === 1 }),
      iconButton("down", `Move event ${number} down`, () => moveEvent(id, 1), { isOff: number === sheet.rows.length }),
      iconButton("remove", `Remove event ${number}`, () => removeEvent(id), { once: true }),
    ),
  );
}

function verdict(row) {
  if (isStale(row, "prose") && !row.isKept) return "Changed";
  return row.isUntold && "Not told";
}

/** An event and its passage light up together, under the pointer and with the focus. */
export function pointing(id) {
  const [enter, leave] = [() => point(id), () => state.pointed === id && point(null)];
  return {
    "data-pointed": state.pointed === id,
    onpointerenter: enter,
    onpointerleave: leave,
    onfocusin: enter,
    onfocusout: leave,
  };
}
