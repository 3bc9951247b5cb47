// What every page does: commands, settings edited in place, and staying up to date.
import { call } from "./api.js";
import { ask, byId, counted, make, toast } from "./dom.js";
import { fetchPage, keepLive, refresh } from "./live.js";

const UNSAVED = "Your changes to the script are not saved. Crawl with the saved version?";
const underWay = new WeakSet(); // the buttons whose command has not been answered yet
const sent = new WeakMap(); // for each setting, the value that is being saved or was refused

// A question may hold counts, so it follows the page's updates for as long as it is open.
async function confirmed(button, request) {
  const isUnsaved = button.matches("[data-unsaved] [data-crawls]");
  if (!isUnsaved && !button.dataset.ask) return true;
  const write = () => {
    if (button.dataset.call === request) byId("question").textContent = isUnsaved ? UNSAVED : button.dataset.ask;
  };
  write();
  byId("confirm").querySelector("[value=yes]").textContent = button.textContent;
  document.addEventListener("refreshed", write);
  if (!isUnsaved) await refresh();
  const answer = await ask(byId("confirm"));
  document.removeEventListener("refreshed", write);
  return answer;
}

async function runCommand(button) {
  const { call: request, then, cause } = button.dataset;
  underWay.add(button);
  try {
    if (!(await confirmed(button, request))) return;
    const answer = await call(...request.split(" "), { cause });
    if (answer?.queued !== undefined) toast(`${counted(answer.queued, "task")} queued.`);
    if (then && then !== location.pathname) location.assign(then);
    else await refresh({ steady: !then, isAfterCommand: true });
  } catch (error) {
    toast(error.message, true);
  } finally {
    underWay.delete(button);
  }
}

function showSettingError(input, error) {
  const id = `problem-${input.name}-${input.dataset.project}`;
  byId(id)?.remove();
  input.ariaInvalid = Boolean(error);
  input.setAttribute("aria-describedby", id);
  if (!error) return;
  const again = error.status !== 400 && make("button", { className: "link", onclick: () => save(input) }, "Send again");
  input.parentNode.append(make("div", { id, className: "complaint", role: "alert" }, error.message, " ", again));
}

async function save(input) {
  const { value } = input;
  sent.set(input, value);
  try {
    await call("PATCH", `/api/projects/${input.dataset.project}`, { [input.name]: value });
    input.defaultValue = value;
    sent.delete(input);
    showSettingError(input, null);
    toast(`${input.ariaLabel} saved.`);
    await refresh();
  } catch (error) {
    showSettingError(input, error);
  }
}

function change(input) {
  const known = sent.get(input) ?? input.defaultValue;
  if (input.value !== known) save(input);
}

// A form marked data-at-once filters the page as it is filled in.
function applyFilter(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  refresh({ steady: false });
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) if (menu !== except) menu.open = false;
}

// A filter that no index serves is searched a stretch at a time.
async function searchOn() {
  for (let link; (link = document.querySelector("[data-search-on]")); ) {
    byId("tasks").replaceWith((await fetchPage(link.href)).getElementById("tasks"));
  }
}

document.addEventListener("click", ({ target, detail: clicks }) => {
  closeMenus(target.closest("summary")?.parentNode);
  // By the second click of a double click, Start may have become Stop.
  if (target.dataset.call && clicks < 2 && !underWay.has(target)) runCommand(target);
  if (target.dataset.edits) target.closest("tr").querySelector(`[name=${target.dataset.edits}]`).select();
});
for (const kind of ["input", "submit"]) {
  document.addEventListener(kind, (event) => {
    const form = event.target.closest("[data-at-once]");
    if (!form) return;
    event.preventDefault();
    applyFilter(form);
  });
}
document.addEventListener("change", ({ target }) => target.matches(".setting") && change(target));
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && event.repeat && target.dataset.call) event.preventDefault();
  if (key === "Enter" && !event.isComposing && target.matches(".setting")) {
    event.preventDefault();
    (target.ariaInvalid === "true" ? save : change)(target);
  }
  if (key !== "Escape") return;
  target.closest(".menu")?.firstElementChild.focus();
  closeMenus();
  if (target.matches(".setting")) {
    target.value = target.defaultValue;
    sent.delete(target);
    showSettingError(target, null);
  }
});
keepLive();
searchOn().catch((error) => toast(error.message, true));
