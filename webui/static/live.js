// Keeps the parts marked data-live up to date, by asking for the page again and changing only what differs.
import { byId } from "./dom.js";
import { isInUse, isSelected, keepingFocus, wouldDisturb } from "./in-use.js";
import { holdRows } from "./steady.js";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 20000;
let latest = 0;
let mustShowCommand = false; // a command's effect is yet to be shown, even if that disturbs what is in use

// A part may name a cheaper address than the page's own.
const source = () => document.querySelector("[data-source]")?.dataset.source ?? location.href;

function noAnswer() {
  throw new Error("The server does not answer.");
}

export async function fetchPage(url, signal) {
  const response = await fetch(url, { signal }).catch(noAnswer);
  const page = new DOMParser().parseFromString(await response.text().catch(noAnswer), "text/html");
  if (response.redirected) throw new Error("You are logged out.");
  if (!response.ok) throw new Error(page.getElementById("problem")?.textContent ?? `Error ${response.status}.`);
  return page;
}

// With `steady`, the rows of a list marked data-steady keep their places while the user is at them.
export async function refresh({ steady = true, isAfterCommand = false } = {}) {
  const [turn, url] = [++latest, source()];
  mustShowCommand ||= isAfterCommand;
  try {
    const page = await fetchPage(url, AbortSignal.timeout(TIMEOUT_MS));
    if (turn !== latest || url !== source()) return;
    const restore = holdRows(page, steady);
    for (const part of document.querySelectorAll("[data-live]")) update(part, page.getElementById(part.id));
    mustShowCommand = false;
    restore();
    document.dispatchEvent(new Event("refreshed"));
    byId("offline").hidden = true;
  } catch (error) {
    byId("offline").textContent = `${error.message} What you see may be out of date.`;
    byId("offline").hidden = false;
  }
}

function update(part, fresh) {
  if (!mustShowCommand && wouldDisturb(part, fresh)) part.dataset.paused = "";
  else keepingFocus(part, () => patch(part, fresh));
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    const isKept = !mustShowCommand && old.parentNode.closest("[data-item]") && isSelected(old);
    if (isKept) old.parentNode.closest("[data-live]").dataset.paused = "";
    else old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("form, :is(input, textarea):focus, :has(> [aria-invalid=true])")) return; // in use
  if (old.matches("details")) fresh.open = old.open;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, [...fresh.childNodes]);
  if (old.matches("input, textarea")) old.value = old.defaultValue;
}

function patchChildren(parent, wanted) {
  const ids = new Set(wanted.map((node) => node.id));
  for (const child of [...parent.children]) if (child.id && !ids.has(child.id)) child.remove();
  let place = parent.firstChild;
  for (const node of wanted) {
    // Stray text must not make an element move, which would take the focus from it.
    while (node.id && place?.nodeType === Node.TEXT_NODE) place = dropped(place);
    const known = node.id && byId(node.id);
    const isAlike = !node.id && place?.nodeName === node.nodeName && !place.id;
    const kept = known?.parentNode === parent ? known : isAlike ? place : node;
    // Moving a row would end a selection in it, so those before it go and are made anew.
    while (kept !== place && kept === known && isInUse(kept)) place = dropped(place);
    if (kept === place) place = place.nextSibling;
    else parent.insertBefore(kept, place);
    patch(kept, node);
  }
  while (place) place = dropped(place);
}

function dropped(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

export async function keepLive() {
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!document.hidden) await refresh();
  }
}
