// A card for each resource, and one for the cordons. Nothing here changes the document.
import { abandonedOf, stateCounts, troubleRows } from "./attention.js";
import { el, fold, prose } from "./dom.js";
import { HIDDEN, SHORT, TONES, alphabetical, counted, fits, idsOf, isAbout, isFiltered, namedBy, partsOfName, podOf, wordsOfDevice } from "./words.js";

// A device with more holders than these has them folded.
const FEW_HOLDERS = 3;
// On a node with more resources in use than these, all cards start folded.
const FEW_CARDS = 12;
const LIVE = "Its holders see it come and go, and need no restart.";

export function resourceCards(status, reader) {
  const parents = status.resources.filter((resource) => !resource.parent).sort((a, b) => alphabetical(a.name, b.name));
  const served = new Set(status.devices.map((device) => device.resource));
  const startsOpen = (parent) => parents.length <= SHORT || (served.size <= FEW_CARDS && served.has(parent.name));
  return parents.map((parent) => resourceCard(parent, status, reader, startsOpen(parent)));
}

// Also those whose device is unplugged, and so is on no other card.
export function cordonCard(status, reader) {
  const cordons = (status.cordons ?? []).filter((cordon) => fits(reader, "cordoned", cordon.name, cordon.serial));
  const rows = cordons.map((cordon) =>
    el("p.entry.text", { key: cordon.key }, cordon.name, el("span.soft", cordon.serial && ` serial ${cordon.serial}`, cordon.draining && " · being drained")),
  );
  return rows.length > 0 && fold(".card.cordons", { open: rows.length <= SHORT }, [el("h2", "Cordoned"), el("span.count", String(rows.length))], rows);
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
    devices: all.filter((device) => fits(reader, wordsOfDevice(device))),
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
    { key: parent.name, open: startsOpen || isFiltered(reader) },
    [el("h2", parent.name), el("span.count", stateCounts(all, abandoned), parent.waiting && el("span.warn", "stuck"), free)],
    parent.waiting && el("p.entry.warn", prose(`The scan is stuck: ${parent.waiting}. These are the devices that were last seen.`)),
    list("device", all.length, deviceRows, { isSought: hasNamedPod }),
    list("skipped item", skips.length, skips.map(skipRow)),
    el("div.asking", el("span.soft", "Ask for"), list("name", family.length, nameRows, { selector: ".names" })),
  );
}

// Without those that a device's own row tells better.
function skipsOf(parent, devices, status) {
  const allAreAway = devices.length > 0 && devices.every((device) => !device.present || device.state === "Away");
  const isTold = (skip) => (skip.code === "none-found" && allAreAway) || (skip.code === "require" && devices.some(isAbout(skip)));
  const skips = status.skipped.filter((skip) => skip.resource === parent.name && !isTold(skip));
  // Several groups can say the same.
  return [...new Map(skips.map((skip) => [skip.reason, skip])).values()];
}

// A short list shows no fold. It has one all the same, so that it keeps its elements when it grows.
function list(noun, total, rows, { selector = "", longest = SHORT, isSought = false } = {}) {
  const isPlain = rows.length === total && total <= longest;
  const summary = (rows.length < total ? `${rows.length} of ` : "") + counted(total, noun);
  return total > 0 && fold(`.list${selector}${isPlain ? ".short" : ""}`, { open: isSought || rows.length <= longest }, summary, el("div", rows));
}

function freeCount(resource, status) {
  if (!resource.registered) return el("span.bad", "not registered");
  const text = `${status.holdersKnown ? "" : "at least "}${resource.free} of ${resource.capacity} free`;
  // The slots of `live: all` are free while nothing is plugged in, too.
  const isReady = (device) => device.resource === (resource.parent ?? resource.name) && device.state !== "Away";
  return el(resource.free && !resource.counter && status.devices.some(isReady) ? "span.good" : "span.soft", text);
}

function nameRow(resource, counter, status, reader) {
  // The card's heading has the count of the resource's own name.
  const free = resource.parent && el("span.count", freeCount(resource, status));
  const summary = [el("span", el("code", resource.name), resource.counter && el("span.chip", "counter")), free];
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

// Its four cells stand in the same columns on every card. What else there is to say takes the whole width below them.
function deviceRow(device, status, reader) {
  const { state } = device;
  const [what, where] = partsOfName(device.name);
  const meter = state === "Healthy" && el("progress", { max: device.slots, value: device.used, ariaHidden: "true" });
  return el(
    `article.device.${state.toLowerCase()}`,
    { key: device.id },
    el("div.what", el("h3", what), factsRow(device, where)),
    el("p.state", el(`strong.${TONES[state]}`, state), device.live && el("span.chip", { title: LIVE }, "live")),
    el("p.slots", el("span", `${device.used} of ${device.slots} in use`), meter),
    el("div.holders", holderRows(device, status, reader)),
    el(
      "div.remarks",
      device.troubles.map(troubleRows),
      device.live && liveRow(device),
      device.cordons?.length > 0 && el("p.text.soft", "It is cordoned: its holders keep it, and no new pod gets it."),
      device.awaited && el("p.warn", "The agent has just started, and has yet to see it."),
      device.probes.map((probe) => probe.state === "pending" && el("p.text.warn", `Probe ${probe.name}: pending`)),
    ),
  );
}

function factsRow(device, where) {
  const ids = idsOf(device.attributes);
  const facts = [...Object.entries(device.attributes), ["id", device.id]];
  facts.push(...device.nodes.map((node) => [node.hostPath, `mode ${node.mode}, gid ${node.gid}`]));
  return fold(
    ".facts",
    {},
    [where, !device.name.includes(ids) && ids].filter(Boolean).join(" · ") || "Details",
    facts.map(([name, value]) => el("p", { key: name }, el("span.soft", `${name} `), value)),
    device.capabilities.map((capability) => el("span.chip", { key: capability }, capability)),
  );
}

function liveRow(device) {
  if (device.live !== "all") return !device.present && el("p.soft", LIVE);
  const paths = device.nodes.map((node) => node.hostPath);
  const now = paths.length ? `Plugged in now: ${paths.join(", ")}.` : "Nothing that fits is plugged in and switched on.";
  return el("p.soft", `${now} Holders see devices come and go, and need no restart.`);
}

function holderRows(device, status, reader) {
  const named = namedBy(reader, device.claims);
  const claims = [...(named.length ? named : device.claims)].sort((a, b) => alphabetical(podOf(a), podOf(b)));
  const rows = claims.map((claim) =>
    el(
      "p.claim",
      { key: `${claim.resource} ${claim.id} ${claim.podUid}` },
      el("span.soft", status.holdersKnown ? "Held by " : "Perhaps held by "),
      el("strong", podOf(claim)),
      el("span.soft", claim.container && claim.container !== HIDDEN && ` (${claim.container})`, claim.resource !== device.resource && ` as ${claim.resource}`),
    ),
  );
  return list("holder", device.claims.length, rows, { longest: FEW_HOLDERS, isSought: named.length > 0 });
}
