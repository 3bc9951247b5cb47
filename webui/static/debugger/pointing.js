// The picker: from clicks in the preview to a selector, and from that to a field or a link in the script.
import { call } from "../api.js";
import { byId, counted, make } from "../dom.js";
import { editor } from "./code.js";
import { showTab } from "./tabs.js";

const TAKES = { href: "its link", src: "its picture", "data-src": "its picture (data-src)" };
const BEFORE_SELECTOR = /\b(css|doc|find|follow|links|submit)\(\s*$/;
let page = null;
let frame = null;
let picked = [];
let latest = 0;
let selecting = null; // the request for the latest selection
let isEditing = false;
let lastEdit = null; // the script before and after it
let run = null;

export const runAfterEdits = (command) => (run = command);

export function pickIn(info, iframe) {
  [page, frame, picked] = [info, iframe, []];
  latest++;
  byId("picker").hidden = !info;
  byId("field-name").value = "";
  showSelection({});
  showNote("");
  frame?.addEventListener("load", () => picked.length || select());
}

function selection() {
  return { ...(picked.length ? { elements: picked } : { css: byId("selector").value }), encoding: page.encoding };
}

// Resolves to what the selection matches, or to undefined if a later one has overtaken it.
function select(mustBeAlike = false) {
  const turn = ++latest;
  const answer = call("POST", `/api/pages/${page.id}/selection`, selection()).catch((error) => error);
  return (selecting = answer.then((found) => {
    if (turn !== latest) return;
    if (mustBeAlike && found.alike === false) {
      picked = picked.slice(-1);
      return select();
    }
    frame.contentWindow.postMessage({ matches: found.elements ?? [], picked }, "*");
    if (picked.length && found.css) byId("selector").value = found.css;
    showSelection(found);
    return found;
  }));
}

// A second click widens the selection if it is like the first. Any other starts over, unless Shift is held.
export async function pick(element, adds) {
  picked = picked.length === 1 || adds ? [...new Set([...picked, element])] : [element];
  if (!(await select(!adds))) return;
  const name = byId("field-name");
  if (picked.length === 1 && name.value === lastEdit?.name) name.value = "";
  if (!matchMedia("(pointer: fine)").matches) return; // or a keyboard would cover the page
  name.focus({ preventScroll: true });
  name.select();
}

function showSelection({ css, elements = [], texts, attributes = [], is_link, is_paging, in_doc, error }) {
  const hint = picked.length === 1 && !is_paging ? " (click another like it to cover both) " : " ";
  const count = make("b", {}, counted(elements.length, "match", "matches"));
  byId("matches").replaceChildren(...(css ? [count, hint, texts.join(" · ")] : [error ?? ""]));
  byId("in-doc").textContent = in_doc ?? "";
  byId("add-field").hidden = !elements.length;
  byId("add-follow").hidden = !is_link;
  byId("add-list").hidden = elements.length < 2;
  byId("add").textContent = elements.length < 2 ? "Add field" : "Add a row for each";

  const take = byId("take");
  const chosen = picked.length > 1 && attributes.includes(take.value) ? take.value : "";
  take.replaceChildren(new Option("its text", ""), ...attributes.map((name) => new Option(TAKES[name] ?? `its ${name}`, name)));
  take.value = chosen || (texts?.[0] ? "" : (attributes.find((name) => name !== "class") ?? ""));
  const here = byId("callback").value.trim();
  byId("follow-to").value = is_paging ? here : here === "detail" ? "subpage" : "detail";
}

function showNote(words, isRefusal = false) {
  byId("edit-note").textContent = words;
  byId("edit-note").classList.toggle("refused", isRefusal);
  byId("undo").hidden = !words || isRefusal;
}

async function edit(add, name = "") {
  if (isEditing) return;
  isEditing = true;
  try {
    await selecting;
    const before = editor.text();
    const callback = byId("callback").value.trim();
    const request = { ...selection(), source: before, callback, add, name, attribute: byId("take").value };
    const { source, note } = await call("POST", `/api/pages/${page.id}/edit`, request);
    if (editor.text() !== before) return showNote("The script was edited meanwhile, so it is left as it is. Try again.", true);
    editor.edit(source);
    lastEdit = { before, after: editor.text(), name, element: request.elements?.length === 1 && request.elements[0] };
    showNote(note);
    if (add === "selector") return;
    await run();
    if (byId("log").hidden) showTab(add === "follow" ? "links" : "results");
  } catch (error) {
    const canInsert = error.status === 400 && !error.field;
    showNote(`Not added. ${error.message}${canInsert ? " Click the place for it in the script, and press Insert." : ""}`, true);
  } finally {
    isEditing = false;
  }
}

function onSubmit(id, command) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    command(event.submitter);
  });
}

onSubmit("add-field", (button) => edit(button?.value || "field", byId("field-name").value));
onSubmit("add-follow", () => edit("follow", byId("follow-to").value));
byId("selector").addEventListener("input", () => {
  picked = [];
  select();
});
// A second value that gets a name of its own is another field, however like the first it looks.
byId("field-name").addEventListener("input", ({ target }) => {
  if (picked.length !== 2 || picked[0] !== lastEdit?.element || byId("undo").hidden || target.value === lastEdit.name) return;
  picked = picked.slice(1);
  select();
});
byId("insert").addEventListener("click", () => {
  const cursor = editor.cursor();
  if (!cursor || !byId("selector").value.trim()) return edit("selector");
  const css = JSON.stringify(byId("selector").value);
  const wantsString = BEFORE_SELECTOR.test(cursor.before) || /^["']/.test(cursor.selected);
  editor.insert(wantsString ? css : `response.css(${css})`);
  picked = [];
  showNote("");
});
byId("undo").addEventListener("click", () => {
  editor.edit(lastEdit.before);
  byId("selector").focus();
  run();
});
// Once the script has changed again, the note is no longer true, and Undo would take that change too.
byId("code").addEventListener("input", () => byId("undo").hidden || editor.text() === lastEdit.after || showNote(""));
