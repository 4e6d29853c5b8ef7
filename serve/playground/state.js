// All that the page knows. Actions change it and call `changed`, and the views only read it.
//
// A form is what the writer has typed, for one kind of planner.
// A sheet is a story on the page: {model, form, request, story, marks, origin}.
// Its marks are what the writer has asked of the next story, by sentence number: `kept` rows and
// `pins` on events. They lie apart from `story`, which is only ever what was really written.
// A version is a finished sheet with an id. Only its marks and its star can change.
// A job is the request under way. It fills sheets of its own, so a failure cannot harm a version.

export const KINDS = ["bpot", "graphplan"];

export const BLANK_FORM = {
  model: "",
  text: "",
  input_kind: "opening",
  length: "",
  flashbacks: [],
  banned_words: "",
  seed: "",
  temperature: "",
  story_temperature: "",
  guided: false,
};

export const state = {
  // Stored in the browser.
  kind: KINDS[0],
  forms: Object.fromEntries(KINDS.map((kind) => [kind, structuredClone(BLANK_FORM)])),
  opened: {}, // For each kind, a version's id.
  compared: [],
  versions: [],

  server: null, // The answer of /v1/models.
  lacksCritic: false,
  isUnsaved: false,
  job: null,
  carries: null, // The writer's own answer to `isSameStory`.
  editor: null,
  fork: null,
  showsOptions: false,
  listed: "latest",
  problem: null, // {place, message, retry}
  notice: null, // {message, undo or retry}
  keyPrompt: null,
  turns: 0, // How often the writer has turned to another story, which is then scrolled to.
};

const listeners = [];

export function onChange(listener) {
  listeners.push(listener);
}

export function changed(changes = {}) {
  Object.assign(state, changes);
  for (const listener of listeners) listener();
}

export const currentForm = () => state.forms[state.kind];
export const modelsOf = (kind) => state.server.models.filter((model) => model.kind === kind);
export const versionWith = (id) => state.versions.find((version) => version.id === id);
export const openVersion = () => versionWith(state.opened[state.kind]);

export function currentModel() {
  const models = modelsOf(state.kind);
  return models.find(({ name }) => name === currentForm().model) ?? models[0];
}

/** The sheets that are being written, unless the writer has turned to something else. */
export function streamingSheets() {
  const { sheets = [], isWatched } = state.job ?? {};
  return isWatched && sheets[0]?.model.kind === state.kind ? sheets : [];
}

export const currentSheet = () => streamingSheets()[0] ?? openVersion();
