"""Writing out a page with the contents of its open shadow roots and same-origin frames in their places."""

# Gives null for a page without shadow roots or frames. The markup must parse back into the same tree. A parser
# closes an element such as `p` at the first block within it, so there the inserted part is wrapped in an `object`.
COMPOSED_MARKUP = r"""(() => {
  const words = text => new Set(text.split(" "));
  const VOID = words("area base br col embed hr img input link meta param source track wbr");
  const RAW = words("script style noscript noembed noframes xmp iframe template");
  const LINKS = words("href src action formaction poster cite data-src");
  const FRAGILE = words("p a button li dd dt h1 h2 h3 h4 h5 h6");
  const DEEPEST = 500;  // which the stack has room for
  const ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"};
  const escaped = text => text.replace(/[&<>"]/g, mark => ESCAPES[mark]);

  // A form's fields hide its properties of the same name.
  const unhidden = node => Object.prototype.toString.call(node) !== "[object HTMLFormElement]" ? node : new Proxy({}, {
    get(_, name) {
      const value = Reflect.get(HTMLFormElement.prototype, name, node);
      return typeof value === "function" ? value.bind(node) : value;
    },
  });
  const framed = element => {
    if (element.localName !== "iframe" && element.localName !== "frame") return null;
    const inner = element.contentDocument;
    return inner?.contentType.includes("html") && inner.body?.firstChild ? inner : null;
  };
  if (![...document.querySelectorAll("*")].some(each => each.shadowRoot || framed(each))) return null;

  const absolute = (link, element) => {
    try { return new URL(link, element.baseURI).href; } catch { return link; }
  };
  const inFrame = (element, name, value) => {
    // The property has its query in the frame's own encoding.
    if (name === "href" && typeof element.href === "string") return element.href;
    if (LINKS.has(name) || (name === "data" && element.localName === "object")) return absolute(value, element);
    if (!name.endsWith("srcset")) return value;
    return value.replace(/([^\s,]\S*[^\s,]|[^\s,])([^,]*)/g, (_, link, size) => absolute(link, element) + size);
  };
  const attributes = element => {
    const values = new Map(element.getAttributeNames().map(name => [name, element.getAttribute(name)]));
    if (element.ownerDocument !== document) {
      for (const [name, value] of values) values.set(name, inFrame(element, name, value));
      if (element.localName === "form" && !element.getAttribute("action") && /^http/.test(element.ownerDocument.URL))
        values.set("action", element.ownerDocument.URL);
    }
    return [...values].map(([name, value]) => ` ${name}="${escaped(value)}"`).join("");
  };

  let depth = 0;
  const all = (nodes, around) => {
    depth++;
    const markup = [...nodes].map(node => written(unhidden(node), around)).join("");
    depth--;
    return markup;
  };
  const apart = (markup, around) => (around.isFragile ? `<object>${markup}</object>` : markup);
  const contents = (element, around) => {
    const shadow = element.shadowRoot;
    if (!shadow) return all(element.childNodes, around);
    const inner = all(shadow.childNodes, {isInner: true});
    return apart(inner + all([...element.childNodes].filter(node => !node.assignedSlot), {}), around);
  };
  const frame = (element, around) => {
    const tag = `<iframe${attributes(element)}></iframe>`, inner = framed(element);
    if (!inner) return tag;
    const hidden = element.getClientRects().length ? "" : " hidden";
    const body = contents(inner.body, {isInner: true});
    return tag + apart(`<div data-frame="${escaped(inner.URL)}"${hidden}>${body}</div>`, around);
  };
  const written = (node, around) => {
    if (node.nodeType === 3 || node.nodeType === 4) return escaped(node.data);
    if (node.nodeType === 8) return node.data.includes("-->") ? "" : `<!--${node.data}-->`;
    if (node.nodeType !== 1) return "";
    let name = node.localName;
    if (around.isInner && (name === "style" || name === "base")) return "";
    if (name === "iframe" || name === "frame") return frame(node, around);
    if (name === "slot" && node.assignedNodes?.().length) return all(node.assignedNodes(), around);
    if (RAW.has(name) || depth > DEEPEST) return node.outerHTML;
    // A parser keeps nothing but frames in a frameset.
    if (name === "frameset") name = node === document.body ? "body" : "div";
    const start = `<${name}${attributes(node)}>`;
    if (VOID.has(name)) return start;
    const lead = name === "pre" || name === "textarea" ? "\n" : "";
    return `${start}${lead}${contents(node, {...around, isFragile: around.isFragile || FRAGILE.has(name)})}</${name}>`;
  };
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
  return doctype + written(document.documentElement, {});
})()"""
