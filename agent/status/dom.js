// Brings the document in line with a description of it, touching only what differs. An element that stays keeps its
// selection, its focus and whether it is unfolded. One that goes while the reader has selected its text stays, struck out.

// Describes an element. `selector` is "tag.class.class". A first object has properties, and `key`: what tells the element
// from its siblings. Children are descriptions, lists of them or text. Text is never parsed, so nothing that a device says
// can become markup.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const hasProperties = children[0]?.constructor === Object && !children[0].tag;
  const { key, ...properties } = hasProperties ? children.shift() : {};
  return { tag, key, properties: { className: classes.join(" "), ...properties }, children };
}

export const fold = (selector, properties, summary, ...children) => el(`details${selector}`, properties, el("summary", summary), ...children);

// The agent's sentences have commands and keys between backticks.
export const prose = (text) => text.split(/`([^`\n]+)`/).map((part, place) => (place % 2 ? el("code", part) : part));

const keys = new WeakMap();
// The keys from the top down to an element, which outlast it.
const paths = new WeakMap();
// For each fold: whether its description has it open, and whether this file last left it open.
const folds = new WeakMap();
// By path: whether the reader wants the fold open.
const choices = new Map();

export function update(parent, ...children) {
  const wanted = keyed(children);
  const present = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(keys.get(node))) present.set(keys.get(node), node);
    else if (!node.dataset || !isSelected(node)) node.remove();
    node.toggleAttribute?.("data-gone", !wanted.has(keys.get(node)));
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    while (next && !wanted.has(keys.get(next))) next = next.nextSibling;
    const node = present.get(key) ?? create(parent, key, child);
    // An element that is moved loses its selection and its focus, so the others move around it.
    const staysPut = node === next || (next && isInUse(node) && next.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (staysPut) next = node.nextSibling;
    else parent.insertBefore(node, next);
    fill(node, child);
  }
}

function isSelected(node) {
  const { isCollapsed, anchorNode, focusNode } = getSelection();
  return !isCollapsed && (node.contains(anchorNode) || node.contains(focusNode));
}

const isInUse = (node) => node.isConnected && (node.contains(document.activeElement) || isSelected(node));

// A child with no key goes by its place in the description, which an absent sibling (false, null or "") does not change.
function keyed(children, prefix = "", found = new Map()) {
  children.forEach((child, place) => {
    if (Array.isArray(child)) keyed(child, `${prefix}${place}/`, found);
    else if (child) found.set(`${prefix}${child.key ?? place} ${child.tag}`, child);
  });
  return found;
}

function create(parent, key, child) {
  const node = child.tag ? document.createElement(child.tag) : document.createTextNode("");
  keys.set(node, key);
  paths.set(node, `${paths.get(parent) ?? parent.id}>${key}`);
  // Also those that equal their defaults: a progress bar whose value was never set reads 0, and shows as busy.
  Object.assign(node, child.properties);
  if (child.tag === "details") folds.set(node, { left: node.open });
  return node;
}

function fill(node, child) {
  if (!child.tag) return rewrite(node, child);
  for (const [name, value] of Object.entries(child.properties)) {
    // Once a fold exists, only the reader and `refolding` open and close it.
    if (name !== "open" && node[name] !== value) node[name] = value;
  }
  if (folds.has(node)) folds.get(node).described = Boolean(child.properties.open);
  update(node, ...child.children);
}

// Leaves the beginning and the end that stay the same, and so a selection in them.
function rewrite(node, text) {
  const old = node.data;
  if (old === text) return;
  const shorter = Math.min(old.length, text.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && old[head] === text[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

// Runs `change`, and then sets each fold as the reader last had it, or else as it is described. With `reveal`, one that
// is described as open is opened even if the reader had closed it.
export function refolding(change, { reveal }) {
  const all = () => [...document.querySelectorAll("details")].map((node) => [node, folds.get(node)]);
  for (const [node, { left, described }] of all()) {
    if (node.open !== left || (node.open && !described)) choices.set(paths.get(node), node.open);
  }
  change();
  for (const [node, state] of all()) {
    node.open = (reveal && state.described) || (choices.get(paths.get(node)) ?? state.described);
    state.left = node.open;
  }
}

// Runs `change`, and scrolls so that what the reader looks at stays where it is. Not every browser does that itself.
export function holdingStill(change) {
  const lines = [getSelection().anchorNode?.parentElement, document.activeElement, ...document.querySelectorAll("main :is(summary, h3, p)")];
  const tops = scrollY ? lines.filter(isInView).map((line) => [line, line.getBoundingClientRect().top]) : [];
  change();
  const [line, top] = tops.find(([line]) => line.isConnected) ?? [];
  if (line) scrollBy(0, line.getBoundingClientRect().top - top);
}

function isInView(element) {
  if (!element || element.checkVisibility?.() === false) return false;
  const { top, height } = element.getBoundingClientRect();
  return height > 0 && top >= 0 && top < innerHeight;
}
