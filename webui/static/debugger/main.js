// Running a step, and moving between steps.
import { call } from "../api.js";
import { byId } from "../dom.js";
import { editor, showProblem } from "./code.js";
import { showOutput } from "./output.js";
import { listenToFrame, showPage } from "./page.js";
import { save } from "./saving.js";

const NO_ANSWER = 599; // which leaves nothing to replay
const api = `/api/projects/${byId("debugger").dataset.project}`;
// The steps taken so far, each with the id of its page and its latest run.
const trail = [{ step: { url: "", callback: "on_start" } }];
let latest = 0;

function show() {
  const { step, page, run } = trail.at(-1);
  byId("url").value = step.url;
  byId("callback").value = step.callback;
  byId("back").disabled = trail.length === 1;
  byId("refetch").disabled = !page && !run?.page;
  byId("debugger").ariaBusy = false;
  if (!run) return;
  if (run.page || !page) showPage(run.page); // a typo in the code leaves the page in view
  if (run.callbacks.length) byId("callbacks").replaceChildren(...run.callbacks.map((name) => new Option(name)));
  showOutput(run, stepInto);
  showProblem(run);
}

async function runStep() {
  const place = trail.at(-1);
  const turn = ++latest;
  show();
  byId("debugger").ariaBusy = true;
  byId("took").textContent = "Running…";
  try {
    const request = { source: editor.text(), step: place.step, page: place.page, on_result: byId("on-result").checked };
    const run = await call("POST", `${api}/debug`, request);
    if (turn !== latest) return;
    const page = run.page?.status_code === NO_ANSWER ? undefined : (run.page?.id ?? place.page);
    Object.assign(place, { run, page });
    show();
  } catch (error) {
    if (turn !== latest) return;
    byId("debugger").ariaBusy = false;
    byId("took").textContent = "Failed";
    showProblem(error);
  }
}

function stepInto(step, page) {
  trail.push({ step, page });
  return runStep();
}

function runAsTyped() {
  const { step } = trail.at(-1);
  const url = byId("url").value.trim();
  let callback = byId("callback").value.trim();
  if (url === step.url) {
    step.callback = callback;
    return runStep();
  }
  if (url && callback === "on_start") callback = trail[0].run?.links.find((link) => link.step)?.step.callback ?? callback;
  return stepInto({ url, callback });
}

async function openFromAddress() {
  const query = new URLSearchParams(location.search);
  if (query.has("task")) {
    const { step, page } = await call("POST", `${api}/replay`, { id: query.get("task") });
    await stepInto(step, page);
  } else if (query.has("fresh")) {
    await runStep();
    const first = trail[0].run?.links.find((link) => link.step);
    if (first) await stepInto(first.step);
  }
}

byId("step").addEventListener("submit", (event) => {
  event.preventDefault();
  runAsTyped();
});
byId("refetch").addEventListener("click", () => {
  trail.at(-1).page = undefined;
  runAsTyped();
});
byId("back").addEventListener("click", () => {
  trail.pop();
  latest++;
  if (trail.at(-1).run) show();
  else runStep();
});
const shortcuts = { Enter: runAsTyped, s: save };
addEventListener("keydown", (event) => {
  const command = (event.ctrlKey || event.metaKey) && shortcuts[event.key];
  if (!command) return;
  event.preventDefault();
  command();
});
listenToFrame(shortcuts);
openFromAddress().catch(showProblem);
