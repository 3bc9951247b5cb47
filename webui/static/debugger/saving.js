// Saving the script, and its history.
import { call } from "../api.js";
import { ask, byId, make, toast } from "../dom.js";
import { editor, showProblem } from "./code.js";

const api = `/api/projects/${byId("debugger").dataset.project}`;
let saved = { source: editor.text(), version: +byId("debugger").dataset.version };
let isSaving = false;

const isEdited = () => editor.text() !== saved.source;

function showState() {
  document.body.toggleAttribute("data-unsaved", isEdited());
  byId("saved").textContent = isEdited() ? "● Not saved" : `Saved as version ${saved.version}`;
  byId("save").className = `btn btn-sm btn-${isEdited() ? "primary" : "outline-secondary"}`;
}

async function showDiff(box, version) {
  const { diff } = await call("POST", `${api}/versions/${version}/diff`, { source: editor.text() });
  const kinds = { "+": "added", "-": "removed", "@": "quiet" };
  const lines = diff.map((line) => make("div", { className: kinds[line[0]] ?? "" }, line));
  box.replaceChildren(...(lines.length ? lines : ["No difference."]));
}

async function saveOver(version) {
  try {
    saved = await call("PUT", `${api}/script`, { source: editor.text(), based_on: version });
    showProblem(saved);
    showState();
  } catch (error) {
    if (error.status !== 409) return showProblem({ error: `Not saved. ${error.message}`, line: error.line });
    await showDiff(byId("conflict-diff"), error.version);
    if (await ask(byId("conflict"))) await saveOver(error.version);
  }
}

export async function save() {
  if (isSaving) return; // or it would conflict with itself
  isSaving = true;
  await saveOver(saved.version).finally(() => (isSaving = false));
}

async function openHistory() {
  const list = byId("versions");
  const label = ({ version, savetime }) => `Version ${version} · ${new Date(savetime * 1000).toLocaleString()}`;
  list.replaceChildren(...(await call("GET", `${api}/versions`)).map((each) => new Option(label(each), each.version)));
  list.selectedIndex = isEdited() ? 0 : Math.min(1, list.length - 1);
  await showDiff(byId("history-diff"), list.value);
  if (!(await ask(byId("history")))) return;
  saved = await call("POST", `${api}/versions/${list.value}/restore`);
  editor.replace(saved.source);
  saved.source = editor.text(); // with the editor's line ends
  showProblem(saved);
  showState();
}

const complain = (error) => toast(error.message, true);
byId("save").addEventListener("click", save);
byId("open-history").addEventListener("click", () => openHistory().catch(complain));
byId("versions").addEventListener("change", ({ target }) => showDiff(byId("history-diff"), target.value).catch(complain));
byId("code").addEventListener("input", showState);
addEventListener("beforeunload", (event) => isEdited() && event.preventDefault());
showState();
