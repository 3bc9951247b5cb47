// The one script in the preview's frame. It reports clicks, and marks the elements that it is told to.
{
  const number = document.currentScript.dataset.number;
  const numbered = (event) => event.target.closest?.(`[${number}]`);
  const { querySelectorAll } = Document.prototype; // a page's elements can shadow the document's own methods

  const mark = (name, elements) => {
    for (const old of querySelectorAll.call(document, `[${name}]`)) old.removeAttribute(name);
    for (const element of elements) element?.setAttribute(name, "");
  };
  const withNumbers = (numbers) => {
    const wanted = new Set(numbers);
    return [...querySelectorAll.call(document, `[${number}]`)].filter((each) => wanted.has(+each.getAttribute(number)));
  };

  addEventListener("mouseover", (event) => mark("data-pyspider-hover", [numbered(event)]));
  addEventListener("mouseout", () => mark("data-pyspider-hover", []));
  addEventListener("click", (event) => {
    event.preventDefault();
    const element = numbered(event);
    if (element) parent.postMessage({ clicked: +element.getAttribute(number), adds: event.shiftKey }, "*");
  });
  addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || !["Enter", "s"].includes(event.key)) return;
    event.preventDefault();
    parent.postMessage({ key: event.key }, "*");
  });
  addEventListener("message", ({ source, data }) => {
    if (source !== parent) return;
    mark("data-pyspider-match", withNumbers(data.matches));
    mark("data-pyspider-picked", withNumbers(data.picked));
  });
}
