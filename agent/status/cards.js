// What the page shows for a /devices document. Nothing here changes the document.
import { el, fold, prose } from "./dom.js";

// A longer list starts folded.
const SHORT = 8;
const TONES = { Healthy: "good", Missing: "bad", Unhealthy: "bad", Replugged: "warn", Awaited: "warn", Away: "soft", Cordoned: "soft" };
// By a trouble's code. The rest are warnings.
const BAD = ["missing", "unhealthy", "new-pod", "config"];
const HEADINGS = { config: "The config was rejected", holders: "Holders are unknown", warning: "Warning" };
// The filter takes these as whole words, or "healthy" would find what is unhealthy.
const WHOLE_WORDS = [...Object.keys(TONES).map((state) => state.toLowerCase()), "live"];
// What the agent writes in place of a text that this reader may not see.
const HIDDEN = "(hidden)";
const alphabetical = new Intl.Collator("en", { numeric: true }).compare;

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const firstLine = (text) => text.split("\n")[0];
const isAbout = (device) => (record) => record.resource === device.resource && record.id === device.id;
const toneOf = (trouble) => (BAD.includes(trouble.code) ? "bad" : "warn");

// The missing devices that no pod holds any more.
function abandonedOf(status) {
  return status.missing.filter((gone) => !status.devices.some(isAbout(gone)));
}

function podOf(claim) {
  if (claim.pod === HIDDEN || claim.podUid === HIDDEN) return "a pod";
  return claim.pod ? `${claim.namespace}/${claim.pod}` : `pod ${claim.podUid ?? "that is starting"}`;
}

// "a, b, c and 9 more", with those first that the filter names.
function podsOf(claims, reader) {
  const pods = [...new Set([...namedBy(reader, claims), ...claims].map(podOf))];
  return pods.slice(0, 3).join(", ") + (pods.length > 3 ? ` and ${pods.length - 3} more` : "");
}

// "1 missing", "2 unhealthy": those that are not zero.
function troubleCounts(devices, abandoned) {
  const states = [...devices.map((device) => device.state), ...abandoned.map(() => "Missing")];
  return Object.entries(TONES).map(([state, tone]) => {
    const count = states.filter((found) => found === state).length;
    return tone !== "good" && count > 0 && el(`strong.${tone}`, `${count} ${state.toLowerCase()}`);
  });
}

export function summaryOf(status) {
  const served = new Set(status.devices.map((device) => device.resource));
  const empty = status.resources.filter((resource) => !resource.parent && !served.has(resource.name)).length;
  const unregistered = status.resources.filter((resource) => !resource.registered).length;
  const parts = [
    el("span", counted(status.devices.length, "device")),
    ...troubleCounts(status.devices, abandonedOf(status)),
    empty > 0 && el("span", `${counted(empty, "resource")} with no device`),
    unregistered > 0 && el("strong.bad", `${counted(unregistered, "name")} not registered`),
  ];
  return parts.map((part, place) => part && [place > 0 && " · ", part]);
}

// `reader` has `words`, all of which a line must have to pass the filter; `sortKey(device)`; and `copyButton(name)`.
export function cardsOf(status, reader, lastCard) {
  const parents = status.resources.filter((resource) => !resource.parent).sort((a, b) => alphabetical(a.name, b.name));
  const served = new Set(status.devices.map((device) => device.resource));
  const startsOpen = (parent) => parents.length <= SHORT || (served.size <= SHORT && served.has(parent.name));
  const cards = parents.map((parent) => resourceCard(parent, status, reader, startsOpen(parent)));
  const all = [troubleCard(status, reader), cordonCard(status, reader), cards, lastCard];
  return [...all, reader.words.length > 0 && !all.flat().some(Boolean) && el("p.soft", "Nothing fits the filter.")];
}

export function fits(reader, ...texts) {
  const text = texts.flat().join(" ").toLowerCase();
  return reader.words.every((word) => (WHOLE_WORDS.includes(word) ? new RegExp(`\\b${word}\\b`).test(text) : text.includes(word)));
}

// The claims whose pods have the most of the filter's words, if any has one.
function namedBy(reader, claims) {
  const scores = claims.map((claim) => reader.words.filter((word) => fits({ words: [word] }, podOf(claim))).length);
  const best = Math.max(1, ...scores);
  return claims.filter((_, place) => scores[place] === best);
}

// Its first line, with its time if it has one. Where the text is hidden, the code still says what kind it is.
function headOf({ code, text, at }) {
  const when = at ? ` (that was on ${new Date(at * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" })})` : "";
  return (code && text === HIDDEN ? `${code}: ${HIDDEN}` : firstLine(text)) + when;
}

// One line and the remedy. The further lines are a program's log.
function troubleRows(trouble) {
  const log = trouble.text.split("\n").slice(1);
  return [
    el(`p.text.${toneOf(trouble)}`, prose(headOf(trouble))),
    remedyRow(trouble.remedy),
    log.length > 0 && fold(".log", {}, `Log (${counted(log.length, "line")})`, el("pre", log.join("\n"))),
  ];
}

function remedyRow(remedy) {
  return remedy && remedy !== HIDDEN && el("p.text", "Remedy: ", prose(remedy));
}

// Each entry has a `tone`, `what` is wrong, a `detail`, and perhaps `troubles` and more `words` for the filter.
function troubleCard(status, reader) {
  const leftOut = status.failedProbes.filter((failure) => !status.devices.some(isAbout(failure)));
  const entries = [
    ...status.troubles.map((trouble) => ({ tone: toneOf(trouble), what: HEADINGS[trouble.code], detail: trouble.text })),
    ...status.devices.map((device) => deviceEntry(device, reader)),
    ...abandonedOf(status).map(abandonedEntry),
    ...leftOut.map(failureEntry),
  ];
  const rows = entries.filter((entry) => entry && fits(reader, wordsOfEntry(entry))).map(entryRow);
  const summary = [el("h2", "Needs attention"), el("span.count", String(rows.length))];
  return rows.length > 0 && fold(".card.trouble", { open: rows.length <= SHORT || reader.words.length > 0 }, summary, rows);
}

function abandonedEntry(gone) {
  const trouble = { text: `it was unplugged while ${gone.holder} held it`, remedy: "plug it in again" };
  return { tone: "bad", what: `${gone.name} is missing`, detail: gone.resource, troubles: [trouble] };
}

function failureEntry(failure) {
  const trouble = { text: failure.error, remedy: failure.remedy };
  return { tone: "warn", what: `Probe ${failure.probe} fails on ${failure.device}`, detail: failure.resource, troubles: [trouble] };
}

function deviceEntry(device, reader) {
  const { state } = device;
  // A device is withheld on purpose, as by `exclude`.
  const troubles = device.troubles.filter((trouble) => trouble.code !== "withheld");
  if (!troubles.length) return null;
  return {
    tone: troubles.map(toneOf).includes("bad") ? "bad" : "warn",
    what: ["Missing", "Unhealthy", "Replugged"].includes(state) ? `${device.name} is ${state.toLowerCase()}` : device.name,
    detail: device.resource + (device.claims.length ? `; held by ${podsOf(device.claims, reader)}` : ""),
    troubles,
    words: device.claims.map(podOf),
  };
}

function wordsOfEntry({ what, detail, troubles = [], words = [] }) {
  return [what, detail, ...troubles.map(headOf), ...words];
}

// A log is on its resource's card alone.
function entryRow({ tone, what, detail, troubles = [] }) {
  return el(
    "div.entry",
    { key: what + detail },
    el("p.text", el(`strong.${tone}`, what), ": ", prose(detail)),
    troubles.map((trouble) => [el("p.text.soft", prose(headOf(trouble))), remedyRow(trouble.remedy)]),
  );
}

// Also those whose device is unplugged, and so is on no other card.
function cordonCard(status, reader) {
  const cordons = (status.cordons ?? []).filter((cordon) => fits(reader, "cordoned", cordon.name, cordon.serial));
  const rows = cordons.map((cordon) => el("p.text", { key: cordon.key }, cordon.name, el("span.soft", cordon.serial && ` serial ${cordon.serial}`, cordon.draining && " · being drained")));
  return rows.length > 0 && fold(".card.cordons", { key: "cordons", open: rows.length <= SHORT }, [el("h2", "Cordoned"), el("span.count", String(rows.length))], rows);
}

function resourceCard(parent, status, reader, startsOpen) {
  const family = status.resources.filter((resource) => (resource.parent ?? resource.name) === parent.name);
  family.sort((a, b) => a.counter - b.counter || alphabetical(a.name, b.name));
  const all = status.devices.filter((device) => device.resource === parent.name);
  all.sort((a, b) => alphabetical(reader.sortKey(a), reader.sortKey(b)));
  const abandoned = abandonedOf(status).filter((gone) => gone.resource === parent.name);
  const skips = skipsOf(parent, all, status);

  const fitting = {
    names: family.filter((resource) => fits(reader, resource.name)),
    devices: all.filter((device) => fits(reader, wordsOf(device))),
    skips: skips.filter((skip) => fits(reader, skip.resource, skip.reason)),
  };
  if (!Object.values(fitting).some((list) => list.length)) return null;
  // Where only a name fits, the devices behind it are still of interest, and the other way round.
  const names = fitting.names.length ? fitting.names : family;
  const devices = fitting.devices.length ? fitting.devices : all;

  const counter = family.find((resource) => resource.counter);
  const nameRows = names.map((resource) => nameRow(resource, counter, status, reader));
  const deviceRows = devices.map((device) => deviceRow(device, status, reader));
  const hasNamedPod = devices.some((device) => namedBy(reader, device.claims).length);
  const free = all.length || !parent.registered ? freeCount(parent, status) : el("span.soft", parent.pending ? "looking…" : "no device");
  return fold(
    ".card",
    { key: parent.name, open: startsOpen || reader.words.length > 0 },
    [el("h2", parent.name), el("span.count", troubleCounts(all, abandoned), parent.waiting && el("strong.warn", "stuck"), free)],
    parent.waiting && el("p.warn", prose(`The scan is stuck: ${parent.waiting}. These are the devices that were last seen.`)),
    el(
      "div.columns",
      el("div", list("Devices", deviceRows, all.length, hasNamedPod), list("Skipped", skips.map(skipRow), skips.length)),
      el("div", list("Names to ask for", nameRows, family.length)),
    ),
  );
}

// Without those that a device's own row tells better.
function skipsOf(parent, devices, status) {
  const allAreAway = devices.length > 0 && devices.every((device) => !device.present);
  const isTold = (skip) => (skip.code === "none-found" && allAreAway) || (skip.code === "require" && devices.some(isAbout(skip)));
  const skips = status.skipped.filter((skip) => skip.resource === parent.name && !isTold(skip));
  // Several groups can say the same.
  return [...new Map(skips.map((skip) => [skip.reason, skip])).values()];
}

function list(title, rows, total, isSought = false) {
  const count = rows.length === total ? total : `${rows.length} of ${total}`;
  return total > 0 && fold(".list", { open: isSought || rows.length <= SHORT }, `${title} (${count})`, rows);
}

function wordsOf(device) {
  const { resource, name, id, nodes, attributes, capabilities, claims } = device;
  const holders = claims.flatMap((claim) => [podOf(claim), claim.resource]);
  return [resource, name, id, device.state, device.live ? "live" : "", ...nodes.map((node) => node.hostPath), ...Object.values(attributes), ...capabilities, ...holders];
}

function freeCount(resource, status) {
  if (!resource.registered) return el("span.bad", "not registered");
  const text = `${status.holdersKnown ? "" : "at least "}${resource.free} of ${resource.capacity} free`;
  // The slots of `live: all` are free while nothing is plugged in, too.
  const isReady = (device) => device.resource === (resource.parent ?? resource.name) && device.state !== "Away";
  return el(resource.free && !resource.counter && status.devices.some(isReady) ? "span.good" : "span.soft", text);
}

function nameRow(resource, counter, status, reader) {
  const summary = [el("span", el("code", resource.name), resource.counter && el("span.chip", "counter")), el("span.count", freeCount(resource, status))];
  if (resource.counter) {
    const text = "It gives no device. A pod asks for it beside one of the other names, so that the scheduler counts them together.";
    return fold(".name", { key: resource.name }, summary, el("p.soft", text));
  }
  const lines = ["resources:", "  limits:", `    ${resource.name}: 1`];
  if (counter) lines.push(`    ${counter.name}: 1  # a counter, not a device`);
  return fold(
    ".name",
    { key: resource.name },
    summary,
    el("pre", lines.join("\n")),
    status.api === "dra" && el("p.soft", "Under DRA these lines need the DRAExtendedResource gate. Without it, claim the name's DeviceClass."),
    reader.copyButton(resource.name),
  );
}

// Neighbours that have the same remedy give it once, after the last.
function skipRow(skip, place, skips) {
  const remedy = skip.remedy !== skips[place + 1]?.remedy && skip.remedy;
  return el("div.skip", { key: skip.reason }, troubleRows({ text: skip.reason, remedy }));
}

function liveRow(device) {
  if (device.live !== "all") return el("p.soft", "Its holders see it come and go, and need no restart.");
  const paths = device.nodes.map((node) => node.hostPath);
  const now = paths.length ? `Plugged in now: ${paths.join(", ")}.` : "Nothing that fits is plugged in and switched on.";
  return el("p.soft", `${now} Holders see devices come and go, and need no restart.`);
}

function deviceRow(device, status, reader) {
  const { state } = device;
  // A name is "what it is (where it is)", or only where.
  const [, what = device.name, where] = device.name.match(/^(.+)( \(.+\))$/) ?? [];
  const meter = state === "Healthy" && el("progress", { max: device.slots, value: device.used, ariaHidden: "true" });
  return el(
    `article.device.${state.toLowerCase()}`,
    { key: device.id },
    el("h3", what, el("span.soft", where)),
    el("p.row", el(`strong.${TONES[state]}`, state), device.live && el("span.chip", "live"), el("span", meter, `${device.used} of ${device.slots} in use`)),
    device.troubles.map(troubleRows),
    device.live && liveRow(device),
    device.cordons?.length > 0 && el("p.text.soft", "It is cordoned: its holders keep it, and no new pod gets it."),
    device.awaited && el("p.warn", "The agent has just started, and has yet to see it."),
    device.probes.map((probe) => probe.state === "pending" && el("p.text.warn", `Probe ${probe.name}: pending`)),
    holderRows(device, status, reader),
    reader.load?.rowsOf(device),
    fold(
      ".facts",
      {},
      device.capabilities.length ? `Details and capabilities (${device.capabilities.length})` : "Details",
      el("p.soft", [...Object.entries(device.attributes), ["id", device.id]].map((pair) => pair.join(" ")).join(" · ")),
      device.nodes.map((node) => el("p.soft", el("code", node.hostPath), ` mode ${node.mode} · gid ${node.gid}`)),
      device.capabilities.map((capability) => el("span.chip", { key: capability }, capability)),
    ),
  );
}

function holderRows(device, status, reader) {
  const named = namedBy(reader, device.claims);
  const rows = (named.length ? named : device.claims).map((claim) =>
    el(
      "p.claim",
      { key: `${claim.resource} ${claim.id} ${claim.podUid}` },
      status.holdersKnown ? "Held by " : "Perhaps held by ",
      el("strong", podOf(claim)),
      el("span.soft", claim.container && claim.container !== HIDDEN && ` (${claim.container})`, claim.resource !== device.resource && ` as ${claim.resource}`),
    ),
  );
  // The fold is there for a short list too, unseen, so that a list that grows keeps its nodes.
  const total = device.claims.length;
  const isPlain = rows.length === total && total <= SHORT;
  const summary = (rows.length < total ? `${rows.length} of ` : "") + counted(total, "holder");
  return total > 0 && fold(isPlain ? ".holders.short" : ".holders", { open: isPlain || named.length > 0 }, summary, rows);
}
