import { byId } from "../dom.js";

export function showTab(name) {
  const chosen = byId(`tab-${name}`);
  for (const tab of chosen.parentNode.children) {
    tab.ariaSelected = tab === chosen;
    tab.tabIndex = tab === chosen ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  byId(name).dispatchEvent(new Event("shown"));
}

for (const tab of document.querySelectorAll("[role=tab]")) {
  tab.addEventListener("click", () => showTab(tab.getAttribute("aria-controls")));
  tab.addEventListener("keydown", ({ key }) => {
    const next = { ArrowLeft: tab.previousElementSibling, ArrowRight: tab.nextElementSibling }[key];
    next?.focus();
    next?.click();
  });
}
