// The page's tile and cards of GPU use. It is loaded only from an agent that has --usage.
import { el, fold } from "./dom.js";
import { tile } from "./tiles.js";
import { HIDDEN, alphabetical, counted, fits, isAbout, isFiltered, partsOfName, wordsOfAttributes } from "./words.js";

// The GPUs of the last answer. They stay while the agent is away.
let gpus = [];
let isOld = false;

// Asks for /usage while the page is in view, and calls `draw` after each answer.
export async function follow(draw) {
  try {
    const response = await fetch("usage", { signal: AbortSignal.timeout(10000) });
    const usage = await response.json();
    // A driver that hangs leaves no GPU in the answer.
    isOld = !usage.gpus.length && usage.problems.length > 0;
    if (!isOld) gpus = usage.gpus;
  } catch {
    isOld = true;
  }
  setTimeout(() => {
    if (document.hidden) document.addEventListener("visibilitychange", () => follow(draw), { once: true });
    else follow(draw);
  }, 2000);
  draw();
}

export function loadTile() {
  const known = gpus.map(percentOf).filter((percent) => percent !== null);
  const figure = known.length ? `${Math.max(...known)}%` : "?";
  const note = isOld ? "out of date" : gpus.length > 1 && `the busiest of ${gpus.length}`;
  return gpus.length > 0 && tile({ title: "GPU load", figure, target: "load" }, note);
}

export function loadCards(status, reader) {
  const cards = gpus.map((gpu) => gpuCard(gpu, status, reader)).filter(Boolean);
  return cards.length > 0 && el("section", { id: "load" }, cards);
}

function gpuCard(gpu, status, reader) {
  const devices = status.devices.filter((device) => gpu.devices.some(isAbout(device)));
  const words = [gpu.gpu, gpu.name, devices.map((device) => [device.resource, device.name, wordsOfAttributes(device.attributes)])];
  // A pod that has let go of both its slot and the GPU is only remembered for the counters.
  const all = gpu.pods.filter((pod) => pod.holds || pod.processes !== 0);
  const pods = all.filter((pod) => fits(reader, words, nameOf(pod))).sort(busiestFirst);
  if (!pods.length && !fits(reader, words)) return null;
  const isIdle = (pod) => pod.processes === 0 || percentOf(pod) === 0;
  const busy = pods.filter((pod) => !isIdle(pod));
  const idle = pods.filter(isIdle);
  const isNarrowed = pods.length < all.length;
  const [what] = partsOfName(gpu.name);
  const sensors = [gpu.gpu, gpu.asleep && "asleep", gpu.celsius !== null && `${Math.round(gpu.celsius)} °C`, gpu.watts !== null && `${Math.round(gpu.watts)} W`];
  return fold(
    isOld ? ".card.old" : ".card",
    { key: gpu.gpu, open: true },
    [el("h2", `Use of ${what}`), el("span.count.soft", isOld && el("span.warn", "out of date"), el("span", sensors.filter(Boolean).join(" · ")))],
    gpu.note && gpu.note !== HIDDEN && el("p.entry.text.soft", gpu.note),
    table(wholeRow(gpu), busy.map(podRow), isNarrowed && idle.map(podRow)),
    isNarrowed && el("p.entry.soft.small", `The filter leaves out ${counted(all.length - pods.length, "other pod")}.`),
    !isNarrowed && idle.length > 0 && fold(".list.idle", { open: isFiltered(reader) }, counted(idle.length, "idle pod"), table(idle.map(podRow))),
  );
}

function table(...rows) {
  const headings = ["Pod", "Load", "Engines", "Memory"].map((heading) => el("th", { scope: "col" }, heading));
  return el("table.use", el("thead", el("tr", headings)), el("tbody", rows));
}

function wholeRow(gpu) {
  const hasSize = gpu.memoryBytes !== null && gpu.memorySizeBytes > 0;
  const memory = hasSize ? `${gibibytes(gpu.memoryBytes)} of ${gibibytes(gpu.memorySizeBytes)} GiB` : sizeOf(gpu.memoryBytes);
  return el("tr.whole", el("th", { scope: "row" }, "The whole GPU"), loadCells(gpu, percentOf(gpu)), el("td", memory));
}

function podRow(pod) {
  const isUninvited = !pod.holds && pod.pod !== "(host)";
  const name = el("th", { scope: "row" }, el("span", nameOf(pod)), isUninvited && el("span.chip.warn", "holds no slot"));
  const percent = pod.processes === 0 ? 0 : percentOf(pod);
  return el("tr.pod", { key: `${nameOf(pod)} ${pod.device.resource} ${pod.device.id}` }, name, loadCells(pod, percent), el("td", sizeOf(pod.memoryBytes)));
}

function loadCells(user, percent) {
  const bar = percent === null ? el("span.soft", "unknown") : [el("span", `${percent}%`), el("progress", { max: 100, value: percent, ariaHidden: "true" })];
  const engines = Object.entries(user.load).filter(([, share]) => share >= 0.005).sort(([, a], [, b]) => b - a);
  const text = engines.map(([engine, share]) => `${engine} ${Math.round(share * 100)}%`).join(" · ");
  return [el("td", el("div.bar", bar)), el("td.soft", { title: text }, text)];
}

// Of a GPU or a pod: the load of its busiest engine, or null where that is not known.
function percentOf({ load }) {
  const shares = Object.values(load);
  return shares.length ? Math.round(Math.max(...shares) * 100) : null;
}

const gibibytes = (bytes) => Number((bytes / 2 ** 30).toFixed(1));
const nameOf = (pod) => (pod.namespace ? `${pod.namespace}/${pod.pod}` : pod.pod);
const busiestFirst = (a, b) => percentOf(b) - percentOf(a) || b.memoryBytes - a.memoryBytes || alphabetical(nameOf(a), nameOf(b));

function sizeOf(bytes) {
  if (bytes === null) return "";
  return bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${gibibytes(bytes)} GiB`;
}
