// Brings the document in line with a description of it, touching only what differs. A node that stays keeps its selection,
// its focus and whether it is unfolded.

// Describes an element. `selector` is "tag.class.class". A first object has properties, and `key`: what tells the element
// from its siblings. Children are descriptions, lists of them or text. Text is never parsed, so nothing that a device says
// can become markup.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const hasProperties = children[0]?.constructor === Object && !children[0].tag;
  const { key, ...properties } = hasProperties ? children.shift() : {};
  return { tag, key, properties: { className: classes.join(" "), ...properties }, children };
}

const keys = new WeakMap();

export function update(parent, ...children) {
  const wanted = keyed(children);
  const present = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(keys.get(node))) present.set(keys.get(node), node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = present.get(key) ?? create(key, child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    fill(node, child);
  }
}

// A child with no key goes by its place in the description, which an absent sibling (false, null or "") does not change.
function keyed(children, prefix = "", found = new Map()) {
  children.forEach((child, place) => {
    if (Array.isArray(child)) keyed(child, `${prefix}${place}/`, found);
    else if (child) found.set(`${prefix}${child.key ?? place} ${child.tag}`, child);
  });
  return found;
}

function create(key, child) {
  const node = child.tag ? document.createElement(child.tag) : document.createTextNode("");
  keys.set(node, key);
  if (child.properties?.open) node.open = true;
  return node;
}

function fill(node, child) {
  if (!child.tag) {
    if (node.data !== child) node.data = child;
    return;
  }
  for (const [name, value] of Object.entries(child.properties)) {
    // Once a fold exists, only the reader opens and closes it.
    if (name !== "open" && node[name] !== value) node[name] = value;
  }
  update(node, ...child.children);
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
