// Views describe elements with `h`, and `render` makes the page match with the fewest changes, so
// that focus, selected text and animations outlast an update. No string is ever parsed as HTML.

/**
 * `key` identifies an element among siblings that come and go. A name that starts with `--` is a CSS
 * variable, a function is an event handler, and the rest are attributes.
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Properties
 * @typedef {{ tag: string, properties: Properties, children: Content[] }} Description
 * @typedef {Description | string | false | null | undefined} Child
 * @typedef {Child | Child[]} Content
 */

const SVG_TAGS = new Set(["svg", "path"]);

/** @type {WeakMap<Node, { key: string, properties: Properties }>} */
const rendered = new WeakMap();

/**
 * @param {string} tag With its classes, as in `p.note.wide`.
 * @param {Properties} [properties]
 * @param {Content[]} children
 * @returns {Description}
 */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  return { tag: name, properties: { class: classes.join(" ") || null, ...properties }, children };
}

/** @param {string} selector */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * @param {Element} parent
 * @param {Content[]} content
 */
export function render(parent, ...content) {
  const old = new Map([...parent.childNodes].map((node) => [rendered.get(node)?.key ?? node, node]));
  const nodes = content.flatMap((item, place) =>
    [item].flat().flatMap((child, index) => {
      if (!child) return [];
      const { tag, properties } = typeof child === "string" ? h("#text") : child;
      const key = `${place} ${tag} ${properties.key ?? index}`;
      const node = old.get(key) ?? create(tag);
      old.delete(key);
      update(node, child);
      rendered.set(node, { key, properties });
      return [node];
    }),
  );

  const kept = new Set(nodes);
  for (const node of [...parent.childNodes].filter((node) => !kept.has(node))) {
    if (hasFocus(node)) /** @type {HTMLElement} */ (parent.closest("[tabindex='-1']")).focus({ preventScroll: true });
    node.remove();
  }
  nodes.forEach((node, index) => {
    // Moving a node would take the focus from it, so its siblings move instead.
    while (hasFocus(node) && parent.childNodes[index] !== node) parent.append(parent.childNodes[index]);
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/** @param {Node} node */
const hasFocus = (node) => node.contains(document.activeElement);

/** @param {string} tag */
function create(tag) {
  if (tag === "#text") return document.createTextNode("");
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

/**
 * @param {ChildNode} node
 * @param {Description | string} child
 */
function update(node, child) {
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const before = rendered.get(node)?.properties ?? {};
  for (const name of Object.keys({ ...before, ...child.properties })) {
    const value = child.properties[name];
    if (name === "key") continue;
    // An input's attribute holds only its first value.
    if (typeof value === "function" || name === "value") Reflect.set(element, name, value);
    else if (value === before[name]) continue;
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (value === null || value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
  render(element, ...child.children);
}
