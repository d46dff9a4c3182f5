// What every view reads: the daemon's status and the stores, kept current by polling `Status.revision`.

import { call } from "./api.js";

const POLL_MS = 1000;

export const live = { status: null, stores: new Map(), outage: "" };

// Listeners are told whether the data changed, or only the connection.
const listeners = [];
export const onChange = (listener) => listeners.push(listener);

let seen = "";
let checking = Promise.resolve();

async function readStores() {
  const stores = new Map();
  let page = { next_page_token: "" };
  do {
    page = await call("ListStores", { page_token: page.next_page_token });
    for (const store of page.stores) stores.set(store.name, store);
  } while (page.next_page_token);
  return stores;
}

async function check() {
  let changed = false;
  try {
    const status = await call("Status");
    const state = JSON.stringify([status.pid, status.revision, status.engine, status.sync_state, status.problems]);
    changed = state !== seen;
    if (changed) live.stores = await readStores();
    Object.assign(live, { status, outage: "" });
    seen = state;
  } catch (error) {
    live.outage = error.message;
    changed = false;
    seen = "";
  }
  for (const listener of listeners) listener(changed);
}

// Resolves once `live` holds everything that happened before the call.
export const catchUp = () => (checking = checking.then(check, check));

export async function watch() {
  document.addEventListener("visibilitychange", () => document.hidden || catchUp());
  for (;;) {
    if (!document.hidden) await catchUp().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
