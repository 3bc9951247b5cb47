// Keeps the parts marked data-live up to date, by asking for the page again and changing only what differs.
import { byId } from "./dom.js";

const PAUSE = 2000;
let latest = 0;

export async function fetchPage(url) {
  const response = await fetch(url).catch(() => {
    throw new Error("The server does not answer.");
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.redirected) throw new Error("You are logged out.");
  if (!response.ok) throw new Error(page.getElementById("problem")?.textContent ?? `Error ${response.status}.`);
  return page;
}

export async function refresh() {
  const turn = ++latest;
  try {
    const page = await fetchPage(location.href);
    if (turn !== latest) return;
    for (const part of document.querySelectorAll("[data-live]")) patch(part, page.getElementById(part.id));
    byId("offline").hidden = true;
  } catch (error) {
    byId("offline").textContent = `${error.message} What you see may be out of date.`;
    byId("offline").hidden = false;
  }
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("form, details[open], input:focus, :has(> [aria-invalid=true])")) return; // in use
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.matches("input")) old.value = old.defaultValue;
  patchChildren(old, [...fresh.childNodes]);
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
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
    if (!document.hidden) await refresh();
  }
}
