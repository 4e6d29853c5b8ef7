// Adding, opening, starring, comparing and deleting versions.

import { changed, state, versionWith } from "../state.js";
import { store, unstore } from "../storage.js";

export function addVersion({ model, form, route, request, story, marks, origin, index = 0 }) {
  const version = {
    id: `${Date.now().toString(36)}-${Math.random().toString(36).slice(2)}`,
    number: state.versions.reduce((last, { number }) => Math.max(last, number), 0) + 1,
    created: Date.now(),
    isStarred: false,
    ...structuredClone({ model, form, route, request, story, marks, origin, index }),
  };
  state.versions.push(version);
  store(version);
  return version;
}

/** Put a version on the page, and leave the form as it is. */
export function show(version) {
  state.opened[version.model.kind] = version.id;
  Object.assign(state, { compared: [], carries: null, fork: null });
}

/** Put a version on the page, with the form that it came from. */
export function reopen(version) {
  const { kind } = version.model;
  state.forms[kind] = structuredClone(version.form);
  show(version);
  lookAway();
  changed({ kind, editor: null });
}

export function toggleStar(version) {
  version.isStarred = !version.isStarred;
  store(version);
  changed();
}

export function toggleCompared({ id }) {
  const ids = state.compared.length > 0 ? state.compared : [state.opened[state.kind]];
  const toggled = ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id];
  const compared = toggled.filter(versionWith);
  lookAway();
  changed({ compared: compared.length > 1 ? compared : [] });
}

export function remove(version) {
  const { kind } = version.model;
  const wasOpen = state.opened[kind] === version.id;
  state.versions = state.versions.filter(({ id }) => id !== version.id);
  unstore(version);
  if (wasOpen) {
    state.opened[kind] = latestFirst(state.versions).find(({ model }) => model.kind === kind)?.id;
    Object.assign(state, { editor: null, fork: null });
  }
  const undo = () => {
    state.versions.push(version);
    store(version);
    if (wasOpen) show(version);
    changed({ notice: null });
  };
  changed({ notice: { message: `Version ${version.number} is deleted.`, undo } });
}

export function latestFirst(versions) {
  return [...versions].sort((one, other) => other.number - one.number);
}

/** A story that is being written goes on, and joins the versions when it is done. */
function lookAway() {
  if (state.job) state.job.isWatched = false;
  state.turns += 1;
}
