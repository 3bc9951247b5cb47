// Running a step, and moving between steps.
import { call } from "../api.js";
import { byId } from "../dom.js";
import { editor, showProblem } from "./code.js";
import { showOutput, showRequest } from "./output.js";
import { listenToFrame, showPage } from "./page.js";
import { runAfterEdits } from "./pointing.js";
import { save } from "./saving.js";

const NO_ANSWER = 599; // the status of a failed fetch, which leaves no page to replay
const NOT_SENT = "This request may change something on the site, so it waits until you press Run.";
const api = `/api/projects/${byId("debugger").dataset.project}`;
// The steps taken so far, each with the link that led to it, the id of the page to replay, the page on show,
// its latest run and the script that made that run.
const trail = [{ step: { url: "", callback: "on_start" } }];
// The run that is waited for: its id, its place in the trail, the page that it replays, and whether to run that again afterwards.
let running = null;

const stopButton = byId("stop");
const onlyReads = ({ step }) => step.only_reads !== false;

function showBusy() {
  const hadFocus = document.activeElement === stopButton;
  const { page, shown, run, source } = trail.at(-1);
  byId("debugger").ariaBusy = Boolean(running);
  byId("refetch").disabled = !page && !shown;
  byId("picker").inert = !shown; // the page before this step's is still in view
  stopButton.disabled = !running;
  if (hadFocus && !running) byId("run").focus();
  if (running) byId("took").textContent = "Running…";
  byId("outdated").hidden = Boolean(running) || !run || source === editor.text();
}

function show() {
  const { step, shown, run } = trail.at(-1);
  byId("url").value = step.url;
  byId("callback").value = step.callback;
  byId("back").disabled = trail.length === 1;
  showRequest(run);
  if (run || !running) showPage(shown);
  if (run) {
    if (run.callbacks.length) byId("callbacks").replaceChildren(...run.callbacks.map((name) => new Option(name)));
    showOutput(run, followLink);
    showProblem(run);
  }
  showBusy();
}

const stop = ({ id }) => call("POST", `${api}/debug/stop`, { id }).catch(showProblem);

// A run that may be sending a POST is left to end, since nothing could say whether the site had got it.
const mayBeSending = () => running && !onlyReads(running.place) && !running.page;

function abandon() {
  if (running && !mayBeSending()) stop(running);
  running = null;
}

async function runStep(isFetchedAgain = false) {
  const place = trail.at(-1);
  const latest = running?.place === place ? running : place; // a run that takes over from Fetch again fetches too
  const [step, page, source] = [place.step, isFetchedAgain ? undefined : latest.page, editor.text()];
  if (running?.place === place && mayBeSending()) {
    running.again = true;
    return;
  }
  abandon();
  const turn = (running = { id: crypto.getRandomValues(new Uint32Array(3)).join("-"), place, page });
  show();
  try {
    const request = { id: turn.id, source, step, page, on_result: byId("on-result").checked };
    const run = await call("POST", `${api}/debug`, request);
    if (turn !== running && onlyReads(place)) return;
    if (run.step) place.step = place.step === step ? run.step : { ...run.step, callback: place.step.callback };
    const isRetried = run.page?.status_code === NO_ANSWER && onlyReads(place);
    // A typo in the code leaves the page in view, and in use.
    Object.assign(place, { run, source, shown: run.page ?? place.shown, page: isRetried ? undefined : (run.page?.id ?? place.page) });
    if (turn !== running) return;
    running = null;
    if (turn.again && place.page) return runStep();
    show();
  } catch (error) {
    if (turn !== running) return;
    running = null;
    showPage(place.shown);
    showBusy();
    byId("took").textContent = "Failed";
    showProblem(error);
  }
}

// For a step that the user has not asked to fetch.
function runIfHarmless() {
  const place = trail.at(-1);
  if (place.page || onlyReads(place)) return runStep();
  show();
  showRequest({ notes: [NOT_SENT] });
}

function followLink(step, event) {
  // The second click of a double one may land on the next page's links.
  if (event.detail > 1 || trail.at(-1).link === step) return;
  trail.push({ step, link: step });
  runStep();
}

// Runs the current step with the callback that is typed. A typed URL is fetched only by Run or Fetch again.
function runHere(isFetchedAgain) {
  const place = trail.at(-1);
  const callback = byId("callback").value.trim();
  if (callback !== place.step.callback) place.step = { ...place.step, callback };
  return runStep(isFetchedAgain);
}

function runAsTyped(isFetchedAgain) {
  const place = trail.at(-1);
  const url = byId("url").value.trim();
  if (url === place.step.url) return runHere(isFetchedAgain);
  let callback = byId("callback").value.trim();
  if (url && callback === "on_start") callback = trail[0].run?.links.find((link) => link.step)?.step.callback ?? callback;
  trail.push({ step: { url, callback, making: place.step.making } });
  return runStep();
}

async function openFromAddress() {
  const query = new URLSearchParams(location.search);
  if (query.has("task")) {
    trail.push(await call("POST", `${api}/replay`, { id: query.get("task") }));
    await runIfHarmless();
  } else if (query.has("fresh")) {
    await runStep();
    const first = trail.length === 1 && trail[0].run?.links.find((link) => link.step);
    if (!first) return;
    trail.push({ step: first.step });
    await runIfHarmless();
  }
}

stopButton.addEventListener("click", () => {
  running.again = false;
  stop(running);
});
byId("step").addEventListener("submit", (event) => {
  event.preventDefault();
  runAsTyped();
});
byId("refetch").addEventListener("click", (event) => {
  if (event.detail <= 1 && !mayBeSending()) runAsTyped(true);
});
byId("back").addEventListener("click", () => {
  abandon();
  trail.pop();
  if (trail.at(-1).run) show();
  else runIfHarmless();
});
byId("code").addEventListener("input", showBusy);
showBusy();
const shortcuts = { Enter: runAsTyped, s: save };
addEventListener("keydown", (event) => {
  const command = (event.ctrlKey || event.metaKey) && shortcuts[event.key];
  if (!command) return;
  event.preventDefault();
  command();
});
listenToFrame(shortcuts);
runAfterEdits(runHere);
openFromAddress().catch(showProblem);
