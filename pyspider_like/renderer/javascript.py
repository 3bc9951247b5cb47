"""What we run in a page."""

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
  return [parsed, !complete || window[Symbol.for("timers")]?.size > 0];
})()"""

# Clears what the tab, and not its context, stores. These listeners are added last, so they undo the page's own.
FORGET = """for (const event of ["pagehide", "visibilitychange", "unload"])
  addEventListener(event, () => { window.name = ""; sessionStorage.clear(); })"""

HEIGHT = "+(document.documentElement?.scrollHeight ?? 0)"
EARLY_RESULT = 'window[Symbol.for("result")]'
_MARKUP = """(document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "")
  + (document.documentElement?.outerHTML ?? "")"""


def call(script: str) -> str:
    """A promise of the script's value. The line break ends a comment on its last line."""
    source = script.strip().rstrip(";")
    return f'(async value => typeof value === "function" ? value() : value)(({source}\n))'


def call_early(script: str) -> str:
    return f"if (window === top) {EARLY_RESULT} = {call(script)};"


def as_json(promise: str, limit: int) -> str:
    return f"(async () => {_bounded(f'JSON.stringify(await {promise}) ?? null', limit)})()"


def address_and_markup(limit: int) -> str:
    return f"[location.href, {_bounded(_MARKUP, limit)}]"


def _bounded(text: str, limit: int) -> str:
    """Null if it is too long, so that it never leaves the browser."""
    return f"(text => text.length > {limit} ? null : text)(`${{{text}}}`)"
