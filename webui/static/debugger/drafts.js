// Unsaved edits, kept in the browser, where they can be written while logged out or while the server is away.
// A script may hold passwords, so they are encrypted, with a key that only a logged-in page is given.
// A tab writes only its own draft, and holds a lock of that draft's id for as long as it does.
import { byId } from "../dom.js";

const { project } = byId("debugger").dataset;
const watched = new Set(); // the ids of other tabs' drafts
let opening, key, database, own;
let queue = Promise.resolve();

const done = (request, event = "success") =>
  new Promise((resolve, reject) => {
    request.addEventListener(event, () => resolve(request.result));
    for (const failure of ["error", "abort"]) request.addEventListener(failure, ({ target }) => reject(target.error));
  });

function lockNewId() {
  const id = crypto.randomUUID();
  return new Promise((locked) => navigator.locks.request(id, () => new Promise((release) => locked({ id, release }))));
}

async function open() {
  if (!isSecureContext) throw new Error("The browser can encrypt one only over HTTPS or on localhost.");
  const bytes = Uint8Array.from(byId("drafts").dataset.key.match(/../g), (pair) => parseInt(pair, 16));
  key = await crypto.subtle.importKey("raw", bytes, "AES-GCM", false, ["encrypt", "decrypt"]);
  const request = indexedDB.open("pyspider-like");
  request.onupgradeneeded = () => request.result.createObjectStore("drafts", { keyPath: "id" });
  database = await done(request);
  own = await lockNewId();
}

// Jobs run in the order asked, or a slow write could bring back a draft that has since been saved.
function inTurn(job) {
  const result = queue.then(() => (opening ??= open())).then(job);
  queue = result.catch(() => {});
  return result;
}

function change(how) {
  const transaction = database.transaction("drafts", "readwrite");
  how(transaction.objectStore("drafts"));
  transaction.commit(); // at once, since the tab may be closing
  return done(transaction, "complete");
}

async function decrypted({ id, iv, data }) {
  try {
    return { id, ...JSON.parse(new TextDecoder().decode(await crypto.subtle.decrypt({ name: "AES-GCM", iv }, key, data))) };
  } catch {
    return []; // the draft has another key: a different data folder was once served at this address
  }
}

// `base` is the saved script that `source` is an edit of.
export const keepDraft = (source, base) =>
  inTurn(async () => {
    const iv = crypto.getRandomValues(new Uint8Array(12));
    const text = new TextEncoder().encode(JSON.stringify({ source, base, time: Date.now() }));
    const data = await crypto.subtle.encrypt({ name: "AES-GCM", iv }, key, text);
    await change((store) => store.put({ id: own.id, project, iv, data }));
  });

export const dropDraft = (id) => inTurn(() => change((store) => store.delete(id ?? own.id)));

// Leaves this tab's draft as it is, to be offered like a closed tab's, and begins another.
export const setDraftAside = () =>
  inTurn(async () => {
    own.release();
    await navigator.locks.request(own.id, () => {});
    own = await lockNewId();
  });

// The drafts that no tab is writing, newest first. `onFreed` is called when one of the other tabs closes.
export const leftDrafts = (onFreed) =>
  inTurn(async () => {
    const stored = await done(database.transaction("drafts").objectStore("drafts").getAll());
    const held = new Set((await navigator.locks.query()).held.map(({ name }) => name));
    const others = stored.filter((each) => each.project === project && each.id !== own.id);
    for (const { id } of others.filter(({ id }) => held.has(id) && !watched.has(id))) {
      watched.add(id);
      navigator.locks.request(id, () => watched.delete(id)).then(onFreed);
    }
    const drafts = await Promise.all(others.filter(({ id }) => !held.has(id)).map(decrypted));
    return drafts.flat().sort((first, second) => second.time - first.time);
  });
