// The words that the page has for things, and the filter that looks through them.
//
// A `reader` has `words`, all of which a line must have to pass the filter; `sortKey(device)`; and `copyButton(name)`.

// A longer list starts folded.
export const SHORT = 8;
// What the agent writes in place of a text that this reader may not see.
export const HIDDEN = "(hidden)";
export const TONES = { Healthy: "good", Missing: "bad", Unhealthy: "bad", Replugged: "warn", Awaited: "warn", Away: "soft", Cordoned: "soft" };
// The filter takes these as whole words, or "healthy" would find what is unhealthy.
const WHOLE_WORDS = [...Object.keys(TONES).map((state) => state.toLowerCase()), "live"];

export const alphabetical = new Intl.Collator("en", { numeric: true }).compare;
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const isAbout = (device) => (record) => record.resource === device.resource && record.id === device.id;
export const isFiltered = (reader) => reader.words.length > 0;
// As lsusb and lspci print them.
export const idsOf = ({ vendor, product }) => (vendor && product ? `${vendor}:${product}` : "");
export const wordsOfAttributes = (attributes) => [idsOf(attributes), ...Object.values(attributes)];

export function fits(reader, ...texts) {
  const text = texts.flat(Infinity).join(" ").toLowerCase();
  return reader.words.every((word) => (WHOLE_WORDS.includes(word) ? new RegExp(`\\b${word}\\b`).test(text) : text.includes(word)));
}

export function wordsOfDevice(device) {
  const { resource, name, id, state, live, nodes, attributes, capabilities, claims } = device;
  const holders = claims.map((claim) => [podOf(claim), claim.resource]);
  return [resource, name, id, state, live ? "live" : "", nodes.map((node) => node.hostPath), wordsOfAttributes(attributes), capabilities, holders];
}

// A name is "what it is (where it is)", or only where.
export function partsOfName(name) {
  const [, what = name, where = ""] = name.match(/^(.+) \((.+)\)$/) ?? [];
  return [what, where];
}

export function podOf(claim) {
  if (claim.pod === HIDDEN || claim.podUid === HIDDEN) return "a pod";
  return claim.pod ? `${claim.namespace}/${claim.pod}` : `pod ${claim.podUid ?? "that is starting"}`;
}

// The claims whose pods have the most of the filter's words, if any has one.
export function namedBy(reader, claims) {
  const scores = claims.map((claim) => reader.words.filter((word) => fits({ words: [word] }, podOf(claim))).length);
  const best = Math.max(1, ...scores);
  return claims.filter((_, place) => scores[place] === best);
}
