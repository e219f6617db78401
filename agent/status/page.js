// Asks for /devices every second, and keeps what belongs to the reader: the filter, the order and the Copy buttons.
import { attentionCard, entriesOf } from "./attention.js";
import { cordonCard, resourceCards } from "./cards.js";
import { el, holdingStill, refolding, update } from "./dom.js";
import { countUnoffered, followHardware, hardwareCard } from "./hardware.js";
import { tilesOf } from "./tiles.js";
import { isFiltered } from "./words.js";

const byId = (id) => document.getElementById(id);
// The last answer, as it came and decoded, and its time.
let text, status, answeredAt;
// The hardware that has a suggestion, once that is known.
let hardware;
// The Copy button that was just pressed: its name, what it says, and the timer that ends that.
let copied;
// Each device's name when it was first seen. It is sorted by that, so it keeps its place when a replug changes its path.
let firstNames = new Map();
// load.js, where the agent has it, and its import.
let load, loading;

const keyOf = (device) => `${device.resource} ${device.id}`;
const filterWords = () => byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);

function draw() {
  if (!status) return;
  firstNames = new Map(status.devices.map((device) => [keyOf(device), firstNames.get(keyOf(device)) ?? device.name]));
  const sortKey = (device) => `${firstNames.get(keyOf(device))} ${device.id}`;
  const reader = { words: filterWords(), sortKey, copyButton };
  const entries = entriesOf(status, reader);
  const usage = status.usage ? load : undefined;
  const cards = [
    attentionCard(entries, reader),
    usage?.loadCards(status, reader),
    cordonCard(status, reader),
    resourceCards(status, reader),
    hardwareCard(hardware ?? [], reader),
  ];
  const nothing = isFiltered(reader) && !cards.flat().some(Boolean) && el("p.nothing.soft", "Nothing fits the filter.");
  document.title = status.node ? `${status.node} · device-agent` : "device-agent";
  holdingStill(() => {
    update(byId("node"), status.node || "device-agent");
    update(byId("about"), [status.node && "device-agent", status.version, `· ${status.api} API`].filter(Boolean).join(" "));
    update(byId("summary"), tilesOf(status, entries, hardware && countUnoffered(hardware)));
    update(byId("load-tile"), usage?.loadTile());
    update(byId("main"), cards, nothing);
  });
}

function copyButton(name) {
  function onclick(event) {
    getSelection().selectAllChildren(event.target.parentElement.querySelector("pre"));
    clearTimeout(copied?.timer);
    // navigator.clipboard exists only on HTTPS and localhost.
    const label = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
    copied = { name, label, timer: setTimeout(resetCopyButton, 2000) };
    draw();
  }
  return el("button", { onclick }, copied?.name === name ? copied.label : "Copy");
}

function resetCopyButton() {
  copied = undefined;
  draw();
}

function showSilence(isSilent) {
  document.body.classList.toggle("stale", isSilent);
  update(byId("silence"), isSilent && "The agent does not answer.");
  update(byId("age"), isSilent && answeredAt && `This is what it said ${duration(Date.now() - answeredAt)} ago.`);
}

function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

async function refresh() {
  const before = text;
  try {
    const response = await fetch("devices", { signal: AbortSignal.timeout(5000) });
    if (!response.ok) throw new Error(response.statusText);
    byId("hiding").hidden = response.headers.get("Pod-Names") !== "hidden";
    const answer = await response.text();
    if (answer !== text) status = JSON.parse(answer);
    if (status.usage) loading ??= import("./load.js").then((module) => (load = module).follow(draw));
    text = answer;
    answeredAt = Date.now();
    showSilence(false);
  } catch {
    showSilence(true);
  }
  setTimeout(refreshWhenVisible, 1000);
  if (text !== before) draw();
}

function refreshWhenVisible() {
  if (document.hidden) document.addEventListener("visibilitychange", refreshWhenVisible, { once: true });
  else refresh();
}

byId("filter").oninput = () => {
  refolding(draw, { reveal: filterWords().length > 0 });
  // In the address, so that it outlasts a reload and can be sent to somebody.
  const filter = byId("filter").value;
  history.replaceState(null, "", filter ? `?${new URLSearchParams({ filter })}` : location.pathname);
};
// What stayed only because it was selected can go now.
document.addEventListener("selectionchange", () => document.querySelector("[data-gone]") && draw());
byId("filter").value = new URLSearchParams(location.search).get("filter") ?? "";
refresh();
followHardware((items) => {
  hardware = items;
  draw();
});
