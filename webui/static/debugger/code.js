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
    change(from, to, text) {
      const focused = document.activeElement;
      textarea.focus();
      textarea.setSelectionRange(from, to);
      document.execCommand("insertText", false, text); // unlike setRangeText, it can be undone
      focused?.focus();
    },
    selection: () => [textarea.selectionStart, textarea.selectionEnd],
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

// Replaces the script with `text` as a single change, which one Undo takes back.
editor.edit = (text) => {
  const [old, next] = [[...editor.text()], [...text]];
  let [start, end] = [0, 0];
  while (start < old.length && old[start] === next[start]) start++;
  while (start + end < Math.min(old.length, next.length) && old.at(-1 - end) === next.at(-1 - end)) end++;
  const length = (characters, count) => characters.slice(0, count).join("").length;
  editor.change(length(old, start), length(old, old.length - end), next.slice(start, next.length - end).join(""));
};

// The cursor is null until the user has put it somewhere.
let hasCursor = false;
for (const type of ["pointerdown", "keyup"]) textarea.parentNode.addEventListener(type, () => (hasCursor = true));
editor.cursor = () => {
  const [from, to] = editor.selection();
  return hasCursor && to > 0 ? { before: editor.text().slice(0, from), selected: editor.text().slice(from, to) } : null;
};

export const lineLink = (line, text = `Line ${line}`) =>
  make("button", { className: "link", onclick: () => editor.showLine(line) }, text);

export function showProblem({ error, line, warnings = [] }) {
  const box = byId("problem");
  const notes = warnings.map((warning) => make("div", {}, `Warning: ${warning}`));
  box.replaceChildren(...(error ? [make("div", {}, line ? [lineLink(line), " "] : [], error)] : []), ...notes);
  box.classList.toggle("failed", Boolean(error));
  box.hidden = !box.children.length;
}
