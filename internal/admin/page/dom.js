// Builds elements, and updates the page without disturbing its reader.

/**
 * @typedef {Record<string, string | number | boolean | undefined>} Attributes
 * @typedef {Node | string | false | undefined} Child
 */

/**
 * Makes an element. A string always becomes text, never markup.
 * @param {string} selector A tag and its classes, as in "p.soft".
 * @param {Attributes} [attributes] Those that are false or undefined are left out.
 * @param {...Child} children
 * @returns {Element}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = tag === "svg" || tag === "path"
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Makes an element's children like these, by the fewest changes. What has the focus or is
 * selected is never moved, and a quotation that is selected stays as it is. Siblings that change
 * places need a data-key.
 * @param {Element} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  const old = byIdentity([...parent.childNodes]);
  const next = [...byIdentity(nodes(children))].map(([identity, wanted]) => {
    const node = old.get(identity);
    old.delete(identity);
    return node ? update(node, wanted) : wanted;
  });
  for (const node of old.values()) {
    if (!isBeingCopied(node)) parent.removeChild(node);
  }
  let cursor = parent.firstChild;
  for (const node of next) {
    const pinned = node.parentNode === parent && (node.contains(document.activeElement) || isSelected(node));
    if (node === cursor || pinned) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

/**
 * @param {Node} node
 * @param {Node} wanted
 */
function update(node, wanted) {
  if (node instanceof Element && wanted instanceof Element) {
    for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
      const value = wanted.getAttribute(name);
      if (name === "open" || value === node.getAttribute(name)) continue; // the reader folds and unfolds
      if (value === null) node.removeAttribute(name);
      else node.setAttribute(name, value);
    }
    patch(node, ...wanted.childNodes);
  } else if (node.nodeValue !== wanted.nodeValue && !isBeingCopied(node)) {
    node.nodeValue = wanted.nodeValue;
  }
  return node;
}

/**
 * Names each node by its key, or else by its place among its like.
 * @param {Node[]} list
 */
function byIdentity(list) {
  /** @type {Map<string, Node>} */
  const named = new Map();
  for (const node of list) {
    let identity = node.nodeName;
    if (node instanceof Element) identity += ` ${node.getAttribute("data-key") ?? node.classList[0]} `;
    while (named.has(identity)) identity += "'";
    named.set(identity, node);
  }
  return named;
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
}

/**
 * Only other programs' words and the past may stand still. A state or a button's label never does.
 * @param {Node} node
 */
function isBeingCopied(node) {
  return Boolean(node.parentElement?.closest("samp, .log")) && isSelected(node);
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}
