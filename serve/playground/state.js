// All that the page knows. Actions change it and call `changed`, and the views only read it.
//
// A sheet is all that the page shows of one story: its `form` and its `rows`.
// A row is one `step` of the plan with its `text`: an event with its passage or its sentence.
// A version is a sheet as a model wrote it, with the request that repeats it. It never changes.
// A draft is a sheet that the writer has changed. Each keystroke goes straight into one, and is stored.
// A job is the request under way. What it has written lies over the sheet, and joins it only at the end.

export const KINDS = ["prose", "bpot", "graphplan"];

export const BLANK_FORM = {
  model: "",
  text: "",
  input_kind: "opening",
  length: "",
  flashbacks: [],
  words: "",
  planner: "",
  system: "",
  banned_words: "",
  seed: "",
  temperature: "",
  story_temperature: "",
  guided: false,
};

export const state = {
  // Stored in the browser.
  kind: KINDS[0],
  opened: {}, // For each kind, a sheet's id.
  compared: [],
  sheets: [],

  server: null, // The answer of /v1/models.
  lacksCritic: false,
  isUnsaved: false,
  deleted: [], // Sheets that keep their place in the list, and can be brought back.
  job: null,
  editing: null, // These two are a row's id.
  pointed: null,
  fork: null,
  showsOptions: false,
  listed: "latest",
  problem: null, // {place, message, retry}
  notice: null, // {message, offer: [label, action]}
  keyPrompt: null,
  focus: null, // The id of the element that gets the focus once the page is drawn.
};

const listeners = [];

export function onChange(listener) {
  listeners.push(listener);
}

export function changed(changes = {}) {
  Object.assign(state, changes);
  for (const listener of listeners) listener();
}

export const modelsOf = (kind) => state.server.models.filter((model) => model.kind === kind);
export const sheetWith = (id) => state.sheets.find((sheet) => sheet.id === id);
export const latestFirst = (sheets) => sheets.toSorted((one, other) => other.created - one.created);
export const latestOf = (kind) => latestFirst(state.sheets).find((sheet) => sheet.kind === kind);

/** The model that would write next: the one that was chosen, if this server has it. */
export function modelFor({ kind, form, model }) {
  return modelsOf(kind).find(({ name }) => name === (form.model || model?.name)) ?? modelsOf(kind)[0];
}

/** Another tab may have taken the open sheet's place with a later one. */
export function openSheet(kind = state.kind) {
  const id = state.opened[kind];
  return (id && (sheetWith(id) ?? latestOf(kind))) || blankSheet(kind);
}

export function blankSheet(kind) {
  const rows = kind === "prose" ? ["a", "b", "c"].map((id) => ({ id, step: "" })) : [];
  return { kind, model: modelsOf(kind)[0], form: structuredClone(BLANK_FORM), rows };
}

/** The job that writes on the open sheet, unless the writer has turned to another. */
export const watchedJob = (kind = state.kind) =>
  state.job?.isWatched && state.job.sheet.kind === kind ? state.job : null;
