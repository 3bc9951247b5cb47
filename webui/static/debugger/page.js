// The fetched page: its preview, and the tabs that read it.
import { call } from "../api.js";
import { byId, counted, make } from "../dom.js";
import { pick, pickIn } from "./pointing.js";

const READINGS = ["source", "markdown", "structured"];
let page = null;
let frame = null;

const text = (content) => make("pre", { className: "text" }, content);
const noPage = () => make("p", { className: "empty" }, "This step has no page. Step into a link to see one.");
const query = ({ encoding }) => (encoding ? `?${new URLSearchParams({ encoding })}` : "");

export function showPage(info) {
  const how = info?.replayed ? "replayed" : `fetched in ${Math.round(info?.seconds * 1000)} ms`;
  const facts = info ? [`HTTP ${info.status_code}`, counted(info.size, "byte"), info.encoding, how] : [];
  byId("fetched").textContent = facts.filter(Boolean).join(" · ");
  if (info && info.id === page?.id && info.encoding === page.encoding) return;
  page = info;
  frame = info && make("iframe", { title: "The crawled page", sandbox: "allow-scripts", src: `/preview/${info.id}/${query(info)}` });
  pickIn(page, frame);
  byId("page").replaceChildren(frame ?? noPage());
  byId("headers").replaceChildren(info ? text(`${info.url}\n\n${info.headers}`) : noPage());
  for (const name of READINGS) {
    byId(name).replaceChildren();
    if (!byId(name).hidden) showReading(name);
  }
}

// A tab's text is requested only when that tab is open, and only once for a page.
async function showReading(name) {
  const wanted = page;
  if (byId(name).querySelector("pre")) return;
  const note = (words) => make("p", { className: "empty" }, words);
  byId(name).replaceChildren(wanted ? note("Reading…") : noPage());
  if (!wanted) return;
  const content = await call("GET", `/api/pages/${wanted.id}/${name}${query(wanted)}`).then(
    (read) => (read.text ? text(read.text + (read.is_whole ? "" : "\n\n… The rest is not shown.")) : note("It is empty.")),
    (error) => note(error.message),
  );
  const origin = name === "source" ? [] : [make("p", { className: "note" }, "In a callback: ", make("code", {}, `response.${name}`))];
  if (wanted === page) byId(name).replaceChildren(...origin, content);
}

export function listenToFrame(shortcuts) {
  addEventListener("message", ({ source, data }) => {
    if (!frame || source !== frame.contentWindow) return;
    if (data.key) shortcuts[data.key]();
    else pick(data.clicked, data.adds);
  });
}

for (const name of READINGS) byId(name).addEventListener("shown", () => showReading(name));
