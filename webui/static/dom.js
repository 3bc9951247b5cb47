export const byId = (id) => document.getElementById(id);

// Strings become text, never markup.
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export function toast(text, isError = false) {
  const note = make("div", { className: `alert alert-${isError ? "danger" : "success"}` }, text);
  byId("toast").replaceChildren(note);
  setTimeout(() => note.remove(), isError ? 10000 : 4000);
}

export function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
