// The fetched page: its preview, source and headers, and the selector picker.
import { call } from "../api.js";
import { byId, counted, make } from "../dom.js";
import { editor } from "./code.js";

let page = null;
let frame = null;
let picked = [];
let latest = 0;

const text = (content) => make("pre", { className: "text" }, content);
const noPage = () => make("p", { className: "empty" }, "This step has no page. Step into a link to see one.");

export function showPage(info) {
  const how = info?.replayed ? "replayed" : `fetched in ${Math.round(info?.seconds * 1000)} ms`;
  byId("fetched").textContent = info ? `HTTP ${info.status_code} · ${counted(info.size, "byte")} · ${how}` : "";
  if (info && info.id === page?.id) return;
  page = info;
  picked = [];
  frame = info && make("iframe", { title: "The crawled page", sandbox: "allow-scripts", src: `/preview/${info.id}/` });
  frame?.addEventListener("load", () => select({ css: byId("selector").value }));
  byId("page").replaceChildren(frame ?? noPage());
  byId("headers").replaceChildren(info ? text(`${info.url}\n\n${info.headers}`) : noPage());
  byId("picker").hidden = !info;
  if (!byId("source").hidden) showSource();
}

async function showSource() {
  const wanted = page;
  byId("source").replaceChildren(...(wanted ? [] : [noPage()]));
  if (!wanted) return;
  const content = await call("GET", `/api/pages/${wanted.id}/source`).then(
    (source) => source.text + (source.is_whole ? "" : "\n\n… The rest is not shown."),
    (error) => error.message,
  );
  if (wanted === page) byId("source").replaceChildren(text(content));
}

async function select(request) {
  const turn = ++latest;
  const found = await call("POST", `/api/pages/${page.id}/selection`, request).catch((error) => error);
  if (turn !== latest) return;
  frame?.contentWindow.postMessage({ matches: found.elements ?? [], picked }, "*");
  if (found.css && request.elements) byId("selector").value = found.css;
  const count = found.css && make("b", {}, counted(found.elements.length, "match", "matches"));
  const hint = picked.length === 1 ? " (click another like it to cover both) " : " ";
  byId("matches").replaceChildren(...(count ? [count, hint, found.texts.join(" · ")] : [found.error ?? ""]));
}

export function listenToFrame(shortcuts) {
  addEventListener("message", ({ source, data }) => {
    if (!frame || source !== frame.contentWindow) return;
    if (data.key) return shortcuts[data.key]();
    // A third click starts over, unless Shift is held.
    picked = picked.length === 1 || data.adds ? [...new Set([...picked, data.clicked])] : [data.clicked];
    select({ elements: picked });
  });
}

byId("source").addEventListener("shown", showSource);
byId("selector").addEventListener("input", ({ target }) => {
  picked = [];
  select({ css: target.value });
});
byId("insert").addEventListener("click", () => {
  picked = [];
  editor.insert(JSON.stringify(byId("selector").value));
});
