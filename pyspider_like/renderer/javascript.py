"""What we run in a page."""

import json

from pyspider_like.model.local_storage import Items
from pyspider_like.renderer.composing import COMPOSED_MARKUP

# Notes the timers that are due within a second, since pages use them to put off their work.
WATCH_TIMERS = """(() => {
  const soon = window[Symbol.for("timers")] = new Set();
  const wrap = (name, apply) => { window[name] = new Proxy(window[name], {apply}); };
  wrap("setTimeout", (set, self, [action, delay, ...rest]) => {
    if (typeof action !== "function" || delay > 1000) return set(action, delay, ...rest);
    const id = set(function (...given) { soon.delete(id); action.apply(this, given); }, delay, ...rest);
    soon.add(id);
    return id;
  });
  wrap("setInterval", (set, self, given) => {
    const id = set(...given);
    if (!(given[1] > 1000)) soon.add(id);
    return id;
  });
  for (const name of ["clearTimeout", "clearInterval"])
    wrap(name, (clear, self, [id]) => { soon.delete(id); clear(id); });
})()"""

# Whether the document is parsed and its deferred scripts have run, and whether more is about to happen.
PROGRESS = """(() => {
  const complete = document.readyState === "complete";
  const parsed = complete || performance.getEntriesByType("navigation")[0]?.domContentLoadedEventStart > 0;
  const hasTimers = view => {
    try {
      if (view[Symbol.for("timers")]?.size > 0) return true;
      for (let index = 0; view[index]; index++) if (hasTimers(view[index])) return true;
    } catch {}  // a frame of another origin
    return false;
  };
  return [parsed, !complete || hasTimers(window)];
})()"""

# Clears what the tab, and not its context, stores. These listeners are added last, so they undo the page's own.
FORGET = """for (const event of ["pagehide", "visibilitychange", "unload"])
  addEventListener(event, () => { window.name = ""; sessionStorage.clear(); })"""

# Pop-ups are closed, so a link or a form that would open one is made to stay in the tab.
KEEP_IN_TAB = """element => {
  const opener = element.closest("a[href], area[href]") ?? element.closest("button, input")?.form;
  const usual = element.ownerDocument.querySelector("base[target]")?.target;
  const target = opener && (opener.getAttribute("target") || usual);
  const namesFrame = view => view.document.querySelector(`:is(iframe, frame)[name="${CSS.escape(target)}"]`);
  try {
    if (!target || /^_(self|top|parent)$/i.test(target) || [window, parent, top].some(namesFrame)) return;
  } catch {}
  opener.setAttribute("target", "_top");
}"""

TAKES_TYPING = """field => !/^(date|time|month|week|color|range)/.test((field.control ?? field).type ?? "")"""

# Gives the option's index, its place among those that the arrow keys stop at, and whether the control is a
# drop-down menu. If the option cannot be chosen, it gives the reason as a text.
FIND_OPTION = """(control, wanted) => {
  if (control.localName !== "select") return "it is not a <select>";
  const options = [...control.options];
  const option = options.find(each => each.value === wanted) ?? options.find(each => each.label === wanted);
  if (!option) return "it has no option with that value or label";
  if (option.matches(":disabled")) return "that option is disabled";
  const stops = options.filter(each => !each.matches(":disabled") && getComputedStyle(each).display !== "none");
  control[Symbol.for("chosen")] = undefined;
  control.addEventListener("input", () => { control[Symbol.for("chosen")] = control.selectedIndex; }, {once: true});
  return [option.index, stops.indexOf(option), !control.multiple && control.size < 2];
}"""
# The page may have reset the control since.
WAS_CHOSEN = """(control, index) => [control.selectedIndex, control[Symbol.for("chosen")]].includes(index)"""

# The element that scrolls, and its place in the window.
SCROLLING_PART = """given => {
  const root = document.scrollingElement ?? document.documentElement;
  const overflow = element => getComputedStyle(element).overflowY;
  const overflows = element => element.scrollHeight > element.clientHeight + 2;
  const isLocked = [document.documentElement, document.body].some(each => each && /hidden|clip/.test(overflow(each)));
  const within = scope => [...scope.querySelectorAll("*")]
    .flatMap(each => (each.shadowRoot ? [each, ...within(each.shadowRoot)] : each));
  const area = element => element.clientWidth * element.clientHeight;
  let element = given ?? root;
  if (!given && (isLocked || !overflows(root))) {
    const parts = within(document).filter(each => overflows(each) && /auto|scroll/.test(overflow(each)));
    const largest = parts.sort((one, other) => area(other) - area(one))[0];
    // Beside a document that could scroll, a part that does is a dialog's.
    if (largest && (!overflows(root) || largest.scrollHeight >= root.scrollHeight)) element = largest;
  }
  if (given === document.documentElement || (given === document.body && !overflows(given))) element = root;
  const box = element === root ? new DOMRect(0, 0, innerWidth, innerHeight) : element.getBoundingClientRect();
  return [element, box];
}"""

# Read after a frame has been drawn, so that the page has had its scroll events.
SCROLL_POSITION = f"""async given => {{
  await new Promise(requestAnimationFrame);
  const [element, box] = ({SCROLLING_PART})(given);
  const middle = (Math.max(box.top, 0) + Math.min(box.bottom, innerHeight)) / 2;
  return [element.scrollTop, element.clientHeight, element.scrollHeight, box.left, box.width, middle];
}}"""

EMPTY_PATH = ".pyspider-like-empty-document"
HEIGHT = "+(document.documentElement?.scrollHeight ?? 0)"
EARLY_RESULT = 'window[Symbol.for("result")]'
_MARKUP = """(document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "")
  + (document.documentElement?.outerHTML ?? "")"""


def call(script: str) -> str:
    """A promise of the script's value. The line break ends a comment on its last line."""
    source = script.strip().rstrip(";")
    return f'(async value => typeof value === "function" ? value() : value)(({source}\n))'


def call_early(script: str) -> str:
    return f"if (window === top && location.pathname !== '/{EMPTY_PATH}') {EARLY_RESULT} = {call(script)};"


def as_json(promise: str, limit: int) -> str:
    return f"(async () => {_bounded(f'JSON.stringify(await {promise}) ?? null', limit)})()"


def read_document(limit: int) -> str:
    """The address, the encoding, the markup, and the composed markup, which is empty if it would add nothing."""
    composed = _bounded(f'{COMPOSED_MARKUP} ?? ""', limit)
    return f"[location.href, document.characterSet, {_bounded(_MARKUP, limit)}, {composed}]"


def read_storage(origin: str) -> str:
    return f"""(() => {{
      if (location.origin !== {json.dumps(origin)}) throw new Error("the page has left");
      const items = {{}}, {{key, getItem}} = Storage.prototype;
      for (let index = 0, name; (name = key.call(localStorage, index)) !== null; index++)
        items[JSON.stringify(name)] = JSON.stringify(getItem.call(localStorage, name));
      return items;
    }})()"""


def write_storage(items: Items) -> str:
    """A page wrote these items, so they are parsed, and never run."""
    return f"""for (const item of {json.dumps(list(items.items()))})
      try {{ Storage.prototype.setItem.apply(localStorage, item.map(text => JSON.parse(text))); }} catch {{}}"""


def _bounded(text: str, limit: int) -> str:
    """A text that is too long becomes null, so that it never leaves the browser."""
    return f"(text => text.length > {limit} ? null : text)(`${{{text}}}`)"
