// Asks what the server has loaded, and opens a panel for each kind of planner that it has.

import { ask } from "./api.js";
import { openBpot } from "./bpot.js";
import { openGraphPlan } from "./graphplan.js";
import { run } from "./status.js";

const OPENERS = { bpot: openBpot, graphplan: openGraphPlan };
const planners = document.getElementById("planners");

function turnTo(chosen) {
  for (const kind of Object.keys(OPENERS)) document.getElementById(kind).hidden = kind !== chosen;
  planners.querySelector(`[value=${chosen}]`).checked = true;
}

planners.addEventListener("change", ({ target }) => turnTo(target.value));

run("Asking what is loaded…", async (signal) => {
  const server = await ask("v1/models", null, signal);
  const kinds = Object.keys(OPENERS).filter((kind) => server.models.some((model) => model.kind === kind));
  if (kinds.length === 0) throw new Error("The server has no model loaded.");
  for (const kind of kinds) OPENERS[kind](server);
  planners.hidden = kinds.length < 2;
  turnTo(kinds[0]);
  return "";
});
