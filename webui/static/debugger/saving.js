// Saving the script, its history, and the drafts of what is not saved.
import { call } from "../api.js";
import { ask, byId, make, toast } from "../dom.js";
import { editor, showProblem } from "./code.js";
import { dropDraft, keepDraft, leftDrafts, setDraftAside } from "./drafts.js";

const api = `/api/projects/${byId("debugger").dataset.project}`;
let saved = { source: editor.text(), version: +byId("debugger").dataset.version };
let isSaving = false;

const isEdited = () => editor.text() !== saved.source;
const showError = (error) => toast(error.message, true);
const moment = (milliseconds) => new Date(milliseconds).toLocaleString();

function showState() {
  document.body.toggleAttribute("data-unsaved", isEdited());
  byId("saved").textContent = isEdited() ? "● Not saved" : `Saved as version ${saved.version}`;
  byId("save").className = `btn btn-sm btn-${isEdited() ? "primary" : "outline-secondary"}`;
}

function showDraftProblem(error) {
  byId("no-draft").textContent = error ? `No draft of your edits is being kept. ${error.message}` : "";
  byId("no-draft").hidden = !error;
}

// Resolves to whether the draft is now up to date.
async function noteChange() {
  showState();
  const error = await (isEdited() ? keepDraft(editor.text(), saved.source) : dropDraft()).catch((error) => error);
  showDraftProblem(isEdited() && error);
  return !error;
}

// Unsaved edits that `source` replaces stay as a draft.
function putInEditor(source) {
  if (isEdited()) setDraftAside().catch(showDraftProblem);
  editor.replace(source);
}

async function showDiff(box, version, source = editor.text()) {
  const { diff } = await call("POST", `${api}/versions/${version}/diff`, { source });
  const kinds = { "+": "added", "-": "removed", "@": "quiet" };
  const lines = diff.map((line) => make("div", { className: kinds[line[0]] ?? "" }, line));
  box.replaceChildren(...(lines.length ? lines : ["No difference."]));
}

// Sends a change, and asks before it replaces a newer save. Resolves to undefined if the user declines.
async function sendOverSaved(send, dialog, source) {
  // The source too, since a project that was deleted and made again has the same version numbers.
  for (let base = { based_on: saved.version, based_on_source: saved.source }; ; ) {
    try {
      return await send(base);
    } catch (error) {
      if (error.status !== 409) throw error;
      await showDiff(dialog.querySelector(".diff"), error.version, await source?.());
      if (!(await ask(dialog))) return;
      base = { based_on: error.version };
    }
  }
}

function noteSaved(script) {
  saved = script;
  showProblem(saved);
  noteChange().then(offerDrafts);
}

export async function save() {
  if (isSaving) return; // or it would conflict with itself
  isSaving = true;
  try {
    const send = (base) => call("PUT", `${api}/script`, { source: editor.text(), ...base });
    const script = await sendOverSaved(send, byId("conflict"));
    if (script) noteSaved(script);
  } catch (error) {
    showProblem({ error: `Not saved. ${error.message}`, line: error.line });
  } finally {
    isSaving = false;
  }
}

async function restore(version) {
  if (isEdited()) {
    await showDiff(byId("unsaved").querySelector(".diff"), version);
    if (!(await ask(byId("unsaved")))) return;
  }
  const send = (base) => call("POST", `${api}/versions/${version}/restore`, base);
  const source = async () => (await call("POST", `${api}/versions/${version}/diff`, {})).source;
  const script = await sendOverSaved(send, byId("newer"), source);
  if (!script) return;
  putInEditor(script.source);
  noteSaved({ ...script, source: editor.text() }); // with the editor's line ends
}

async function openHistory() {
  const list = byId("versions");
  const label = ({ version, savetime }) => `Version ${version} · ${moment(savetime * 1000)}`;
  list.replaceChildren(...(await call("GET", `${api}/versions`)).map((each) => new Option(label(each), each.version)));
  list.selectedIndex = isEdited() ? 0 : Math.min(1, list.length - 1);
  await showDiff(byId("history-diff"), list.value);
  if (await ask(byId("history"))) await restore(list.value);
}

async function reviewDraft(draft) {
  const dialog = byId("draft");
  const newest = await call("GET", `${api}/script`);
  await showDiff(dialog.querySelector(".diff"), newest.version, draft.source);
  byId("draft-outdated").hidden = draft.base === newest.source.replace(/\r\n?/g, "\n");
  if (await ask(dialog)) {
    putInEditor(draft.source);
    if (await noteChange()) await dropDraft(draft.id); // this tab's own draft has taken its place
  } else if (dialog.returnValue === "discard") {
    await dropDraft(draft.id);
  }
  await offerDrafts();
}

async function offerDrafts() {
  const offers = [];
  for (const draft of await leftDrafts(offerDrafts).catch(() => [])) {
    if (draft.source === saved.source) dropDraft(draft.id);
    else offers.push(offerOf(draft));
  }
  const box = byId("drafts");
  // An offer that has not changed stays, with the focus if it has it.
  const ids = (elements) => [...elements].map(({ id }) => id).join();
  if (ids(offers) !== ids(box.children)) box.replaceChildren(...offers);
}

function offerOf(draft) {
  const onclick = () => reviewDraft(draft).catch(showError);
  const button = make("button", { className: "btn btn-sm btn-outline-secondary", onclick }, "Review draft");
  return make("p", { id: draft.id, className: "notice" }, `Edits from ${moment(draft.time)} were never saved.`, button);
}

byId("save").addEventListener("click", save);
byId("open-history").addEventListener("click", () => openHistory().catch(showError));
byId("versions").addEventListener("change", ({ target }) => showDiff(byId("history-diff"), target.value).catch(showError));
byId("code").addEventListener("input", noteChange);
addEventListener("beforeunload", (event) => isEdited() && event.preventDefault());
addEventListener("focus", () => {
  offerDrafts();
  // The user may have logged out or in elsewhere. Any call shows or clears the notice of that.
  call("GET", "/login/csrf-token").catch(() => {});
});
showState();
offerDrafts();
