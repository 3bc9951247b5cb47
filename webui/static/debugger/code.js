// The script's editor, and the message under it.
import { byId, make } from "../dom.js";

const textarea = byId("code");
const changed = () => textarea.dispatchEvent(new Event("input"));

function plain() {
  const insert = (text, start = textarea.selectionStart, end = textarea.selectionEnd) => {
    textarea.setRangeText(text, start, end, "end");
    textarea.focus();
    changed();
  };
  return {
    text: () => textarea.value,
    replace: (text) => insert(text, 0, textarea.value.length),
    insert,
    showLine(number) {
      const lines = textarea.value.split("\n");
      const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
      textarea.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
      textarea.focus();
      textarea.scrollTop = (textarea.scrollHeight * (number - 3)) / lines.length;
    },
  };
}

async function enhanced() {
  const { enhance } = await import("../editor.bundle.js");
  return enhance(textarea, document.querySelector("script[nonce]").nonce, changed);
}

export const editor = "hasEditor" in byId("debugger").dataset ? await enhanced() : plain();

export const lineLink = (line, text = `Line ${line}`) =>
  make("button", { className: "link", onclick: () => editor.showLine(line) }, text);

export function showProblem({ error, line, warnings = [] }) {
  const box = byId("problem");
  const notes = warnings.map((warning) => make("div", {}, `Warning: ${warning}`));
  box.replaceChildren(...(error ? [make("div", {}, line ? [lineLink(line), " "] : [], error)] : []), ...notes);
  box.classList.toggle("failed", Boolean(error));
  box.hidden = !box.children.length;
}
