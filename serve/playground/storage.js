// The browser's storage. Each version has its own key, so two tabs cannot overwrite each other's.

import { BLANK_FORM, KINDS, changed, state } from "./state.js";

const [WORKSPACE, VERSION] = ["analepsis.1.workspace", "analepsis.1.version."];
const unsaved = new Set();
let storedWorkspace = null;

export function restore() {
  const { kind, forms, opened, compared } =
    attempt(() => JSON.parse(sessionStorage.getItem(WORKSPACE))) ?? read(WORKSPACE) ?? {};
  if (KINDS.includes(kind) && forms && opened && Array.isArray(compared)) {
    for (const each of KINDS) state.forms[each] = { ...structuredClone(BLANK_FORM), ...forms[each] };
    Object.assign(state, { kind, opened, compared });
  }
  const keys = attempt(() => Object.keys(localStorage)) ?? [];
  keys.filter((key) => key.startsWith(VERSION)).forEach(readVersion);
  addEventListener("storage", ({ key }) => {
    if (!key?.startsWith(VERSION)) return;
    readVersion(key);
    changed();
  });
}

/** A reload finds this tab's own form, and a new tab the one that was last used. */
export function storeWorkspace() {
  const { kind, forms, opened, compared } = state;
  const workspace = JSON.stringify({ kind, forms, opened, compared });
  if (workspace === storedWorkspace) return;
  storedWorkspace = workspace;
  attempt(() => sessionStorage.setItem(WORKSPACE, workspace));
  attempt(() => localStorage.setItem(WORKSPACE, workspace));
}

export function store(version) {
  unsaved.add(version);
  storeUnsaved();
}

export function unstore(version) {
  unsaved.delete(version);
  attempt(() => localStorage.removeItem(VERSION + version.id));
  storeUnsaved();
}

/** What did not fit is tried again each time, so deleting old versions makes room for it. */
function storeUnsaved() {
  for (const version of unsaved) {
    attempt(() => {
      localStorage.setItem(VERSION + version.id, JSON.stringify(version));
      unsaved.delete(version);
    });
  }
  state.isUnsaved = unsaved.size > 0;
}

/** A damaged entry is left where it is, and not shown. */
function readVersion(key) {
  const version = read(key);
  const isWhole = version?.model && version.form && version.marks && Array.isArray(version.story?.sentences);
  const others = state.versions.filter(({ id }) => VERSION + id !== key);
  state.versions = isWhole ? [...others, version] : others;
}

function read(key) {
  return attempt(() => JSON.parse(localStorage.getItem(key)));
}

/** Storage throws when it is full, and when the browser forbids it. */
function attempt(use) {
  try {
    return use();
  } catch {
    return null;
  }
}
