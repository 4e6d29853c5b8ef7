// The browser's storage. Each sheet has its own key, so two tabs cannot overwrite each other's.

import { migrated } from "./migration.js";
import { KINDS, changed, state } from "./state.js";

const [WORKSPACE, SHEET] = ["analepsis.2.workspace", "analepsis.2.sheet."];
const unsaved = new Set();
let storedWorkspace = null;

export function restore() {
  const keys = attempt(() => Object.keys(localStorage)) ?? [];
  keys.filter((key) => key.startsWith(SHEET)).forEach(readSheet);
  const old = migrated(keys, read);
  for (const [key, sheets] of old.sheets) {
    state.sheets = [...state.sheets.filter(({ id }) => !sheets.some((own) => own.id === id)), ...sheets];
    sheets.forEach(store);
    if (!state.isUnsaved) localStorage.removeItem(key);
  }
  const { kind, opened, compared } =
    attempt(() => JSON.parse(sessionStorage.getItem(WORKSPACE))) ?? read(WORKSPACE) ?? old.workspace;
  if (KINDS.includes(kind) && opened && Array.isArray(compared)) Object.assign(state, { kind, opened, compared });

  addEventListener("storage", ({ key }) => {
    if (!key?.startsWith(SHEET)) return;
    readSheet(key);
    changed();
  });
  addEventListener("beforeunload", (leaving) => state.isUnsaved && leaving.preventDefault());
}

/** A reload finds what this tab had open, and a new tab what was last open in any. */
export function storeWorkspace() {
  const { kind, opened, compared } = state;
  const workspace = JSON.stringify({ kind, opened, compared });
  if (workspace === storedWorkspace) return;
  storedWorkspace = workspace;
  attempt(() => sessionStorage.setItem(WORKSPACE, workspace));
  attempt(() => localStorage.setItem(WORKSPACE, workspace));
}

export function store(sheet) {
  unsaved.add(sheet);
  storeUnsaved();
}

export function unstore(sheet) {
  unsaved.delete(sheet);
  attempt(() => localStorage.removeItem(SHEET + sheet.id));
  storeUnsaved();
}

/** What did not fit is tried again each time, so deleting old versions makes room for it. */
function storeUnsaved() {
  for (const sheet of unsaved) {
    attempt(() => {
      localStorage.setItem(SHEET + sheet.id, JSON.stringify(sheet));
      unsaved.delete(sheet);
    });
  }
  state.isUnsaved = unsaved.size > 0;
}

/** A damaged entry is left where it is, and not shown. */
function readSheet(key) {
  const sheet = read(key);
  const isWhole = KINDS.includes(sheet?.kind) && sheet.model && sheet.form && Array.isArray(sheet.rows);
  const others = state.sheets.filter(({ id }) => SHEET + id !== key);
  state.sheets = isWhole ? [...others, sheet] : others;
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
