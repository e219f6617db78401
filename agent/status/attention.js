// What is wrong: the card "Needs attention", and the lines of one trouble.
import { el, fold, prose } from "./dom.js";
import { HIDDEN, SHORT, TONES, fits, isAbout, isFiltered, namedBy, podOf, wordsOfAttributes, wordsOfDevice } from "./words.js";

// By a trouble's code. The rest are warnings.
const BAD = ["missing", "unhealthy", "new-pod", "config"];
const HEADINGS = { config: "The config was rejected", holders: "Holders are unknown", warning: "Warning" };

const toneOf = (trouble) => (BAD.includes(trouble.code) ? "bad" : "warn");

// The missing devices that no pod holds any more.
export const abandonedOf = (status) => status.missing.filter((gone) => !status.devices.some(isAbout(gone)));

// "1 missing", "2 unhealthy": those that are not zero.
export function stateCounts(devices, abandoned) {
  const states = [...devices.map((device) => device.state), ...abandoned.map(() => "Missing")];
  return Object.entries(TONES).map(([state, tone]) => {
    const count = states.filter((found) => found === state).length;
    return tone !== "good" && count > 0 && el(`span.${tone}`, `${count} ${state.toLowerCase()}`);
  });
}

// One line and the remedy. The further lines are a program's log.
export function troubleRows(trouble) {
  const log = trouble.text.split("\n").slice(1);
  return [
    el(`p.text.${toneOf(trouble)}`, prose(headOf(trouble))),
    remedyRow(trouble.remedy),
    log.length > 0 && fold(".log", {}, "Log", el("pre", log.join("\n"))),
  ];
}

// Each entry has a `key`, a `tone`, `what` is wrong, a `detail`, and perhaps `troubles` and more `words` for the filter.
export function entriesOf(status, reader) {
  const leftOut = status.failedProbes.filter((failure) => !status.devices.some(isAbout(failure)));
  const entries = [
    ...status.troubles.map((trouble, place) => ({ key: place, tone: toneOf(trouble), what: HEADINGS[trouble.code], detail: trouble.text })),
    ...status.devices.map((device) => deviceEntry(device, reader)),
    ...abandonedOf(status).map(abandonedEntry),
    ...leftOut.map(failureEntry),
  ];
  return entries.filter(Boolean);
}

export function attentionCard(entries, reader) {
  const fitting = entries.filter(({ what, detail, troubles = [], words }) => fits(reader, what, detail, troubles.map(headOf), words));
  const summary = [el("h2", "Needs attention"), el("span.count", String(fitting.length))];
  return fitting.length > 0 && fold(".card.trouble", { id: "attention", open: fitting.length <= SHORT || isFiltered(reader) }, summary, fitting.map(entryRow));
}

// Its first line, with its time if it has one. Where the text is hidden, the code still says what kind it is.
function headOf({ code, text, at }) {
  const when = at ? ` (that was on ${new Date(at * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" })})` : "";
  return (code && text === HIDDEN ? `${code}: ${HIDDEN}` : text.split("\n")[0]) + when;
}

function remedyRow(remedy) {
  return remedy && remedy !== HIDDEN && el("p.text", "Remedy: ", prose(remedy));
}

// It has its device's key, so the entry stays the same one when the last holder ends.
function abandonedEntry(gone) {
  const trouble = { text: `it was unplugged while ${gone.holder} held it`, remedy: "plug it in again, or switch it on" };
  const words = wordsOfAttributes(gone.attributes);
  return { key: `${gone.resource} ${gone.id}`, tone: "bad", what: `${gone.name} is missing`, detail: gone.resource, troubles: [trouble], words };
}

function failureEntry({ resource, id, probe, device, error, remedy }) {
  return { key: `${resource} ${id} ${probe}`, tone: "warn", what: `Probe ${probe} fails on ${device}`, detail: resource, troubles: [{ text: error, remedy }] };
}

function deviceEntry(device, reader) {
  const { state } = device;
  // A device is withheld on purpose, as by `exclude`.
  const troubles = device.troubles.filter((trouble) => trouble.code !== "withheld");
  if (!troubles.length) return null;
  return {
    key: `${device.resource} ${device.id}`,
    tone: troubles.map(toneOf).includes("bad") ? "bad" : "warn",
    what: ["Missing", "Unhealthy", "Replugged"].includes(state) ? `${device.name} is ${state.toLowerCase()}` : device.name,
    detail: device.resource + (device.claims.length ? `; held by ${podsOf(device.claims, reader)}` : ""),
    troubles,
    words: wordsOfDevice(device),
  };
}

// "a, b, c and 9 more", with those first that the filter names.
function podsOf(claims, reader) {
  const pods = [...new Set([...namedBy(reader, claims), ...claims].map(podOf))];
  return pods.slice(0, 3).join(", ") + (pods.length > 3 ? ` and ${pods.length - 3} more` : "");
}

// A log is on its resource's card alone.
function entryRow({ key, tone, what, detail, troubles = [] }) {
  return el(
    "div.entry.halves",
    { key },
    el("div", el("p.text", el(`strong.${tone}`, what)), troubles.length > 0 && el("p.text.soft", detail)),
    el("div", !troubles.length && el("p.text", prose(detail)), troubles.map((trouble) => [el("p.text.soft", prose(headOf(trouble))), remedyRow(trouble.remedy)])),
  );
}
