// What every page does: commands, settings edited in place, and staying up to date.
import { call } from "./api.js";
import { ask, byId, counted, make, toast } from "./dom.js";
import { fetchPage, keepLive, refresh } from "./live.js";

const UNSAVED = "Your changes to the script are not saved. Crawl with the saved version?";

async function obey(button) {
  const { call: order, then, cause } = button.dataset;
  const question = button.matches("[data-unsaved] [data-crawls]") ? UNSAVED : button.dataset.ask;
  if (question) {
    byId("question").textContent = question;
    byId("confirm").querySelector("[value=yes]").textContent = button.textContent;
    if (!(await ask(byId("confirm")))) return;
  }
  try {
    const answer = await call(...order.split(" "), { cause });
    if (answer?.queued !== undefined) toast(`${counted(answer.queued, "task")} queued.`);
    if (then && then !== location.pathname) location.assign(then);
    else await refresh();
  } catch (error) {
    toast(error.message, true);
  }
}

function complain(input, message) {
  const id = `problem-${input.name}-${input.dataset.project}`;
  byId(id)?.remove();
  input.ariaInvalid = Boolean(message);
  input.setAttribute("aria-describedby", id);
  if (message) input.parentNode.append(make("div", { id, className: "complaint", role: "alert" }, message));
}

async function change(input) {
  try {
    await call("PATCH", `/api/projects/${input.dataset.project}`, { [input.name]: input.value });
    input.defaultValue = input.value;
    complain(input, null);
    toast(`${input.ariaLabel} saved.`);
    await refresh();
  } catch (error) {
    complain(input, error.message);
  }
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

document.addEventListener("click", ({ target }) => {
  closeMenus(target.closest("summary")?.parentNode);
  if (target.dataset.call) obey(target);
});
document.addEventListener("change", ({ target }) => target.matches(".setting") && change(target));
document.addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape") return;
  target.closest(".menu")?.firstElementChild.focus();
  closeMenus();
  if (target.matches(".setting")) {
    target.value = target.defaultValue;
    complain(target, null);
  }
});
keepLive();
searchOn().catch((error) => toast(error.message, true));
