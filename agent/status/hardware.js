// The hardware that no resource offers, with the lines that would offer it.
import { el, fold } from "./dom.js";
import { fits, idsOf, isFiltered, partsOfName, wordsOfAttributes } from "./words.js";

// Each answer costs the agent a scan, so it is asked less often than for /devices.
const PAUSE = 5000;

const isOffered = (item) => item.resources.length > 0;
// Devices that share one entry are one item.
const countOf = (items) => items.reduce((count, item) => count + (item.alike?.length || 1), 0);

export const countUnoffered = (hardware) => countOf(hardware.filter((item) => !isOffered(item)));

export async function followHardware(onAnswer) {
  const again = () => followHardware(onAnswer);
  if (document.hidden) return document.addEventListener("visibilitychange", again, { once: true });
  // page.js says when the agent does not answer.
  const answer = await fetch("hardware", { signal: AbortSignal.timeout(15000) }).then((response) => response.json()).catch(() => {});
  setTimeout(again, PAUSE);
  if (answer) onAnswer((answer.hardware ?? []).filter((item) => item.lines));
}

export function hardwareCard(hardware, reader) {
  const wordsOf = (item) => [item.name, item.nodes, wordsOfAttributes(item.attributes)];
  const items = hardware.filter((item) => fits(reader, [item, ...(item.alike ?? [])].map(wordsOf)));
  const unoffered = items.filter((item) => !isOffered(item));
  const rows = (some) => some.map((item) => row(item, reader));
  const folded = (some, text) => some.length > 0 && fold(".list", { open: isFiltered(reader) }, `${countOf(some)} ${text}`, rows(some));
  return (
    items.length > 0 &&
    fold(
      ".card",
      { id: "hardware", open: true },
      [el("h2", "Plugged in, and not offered"), el("span.count.soft", `${countOf(unoffered)}`)],
      el("p.entry.soft", "To offer one, add its lines under devices in the config (config.devices in the chart's values)."),
      rows(unoffered.filter((item) => !item.risk)),
      folded(unoffered.filter((item) => item.risk), "that would put the host at risk"),
      folded(items.filter(isOffered), "that only a pool offers, and that could have a name of their own"),
    )
  );
}

function row(item, reader) {
  const key = `${item.name} ${item.nodes}`;
  const [what, where] = partsOfName(item.name);
  const { serial, driver } = item.attributes;
  const facts = [where, idsOf(item.attributes), serial && `serial ${serial}`, driver && `driver ${driver}`];
  return el(
    "div.entry.halves",
    { key },
    el("div", el("h3", what), el("p.soft.small", facts.filter(Boolean).join(" · ")), item.note && el("p.small", item.note)),
    el("div.lines", el("pre", item.lines), reader.copyButton(key)),
  );
}
