// The node's totals. The filter does not apply to them.
import { abandonedOf, stateCounts } from "./attention.js";
import { el } from "./dom.js";
import { HIDDEN, counted } from "./words.js";

// It leads to the element with the ID `target`, if there is one.
export function tile({ title, figure, tone = "plain", target }, ...notes) {
  const parts = [el("span.title", title), el(`strong.figure.${tone}`, String(figure)), el("span.notes", notes)];
  return target ? el("a.tile", { href: `#${target}` }, parts) : el("div.tile", parts);
}

// `entries` need attention. `unoffered` counts the hardware that no resource offers, and is undefined until that is known.
export function tilesOf(status, entries, unoffered) {
  const tone = entries.some((entry) => entry.tone === "bad") ? "bad" : entries.length ? "warn" : "good";
  return [
    tile({ title: "Needs attention", figure: entries.length, tone, target: entries.length > 0 && "attention" }, !entries.length && "all is well"),
    tile({ title: "Devices", figure: status.devices.length }, stateCounts(status.devices, abandonedOf(status))),
    resourcesTile(status),
    holdersTile(status),
    tile({ title: "Not offered", figure: unoffered ?? "…", target: unoffered > 0 && "hardware" }, unoffered > 0 && "plugged in"),
  ];
}

function resourcesTile({ resources, devices }) {
  const served = new Set(devices.map((device) => device.resource));
  const parents = resources.filter((resource) => !resource.parent);
  const empty = parents.filter((parent) => !served.has(parent.name)).length;
  const unregistered = resources.filter((resource) => !resource.registered).length;
  return tile(
    { title: "Resources", figure: parents.length },
    empty > 0 && el("span", `${empty} with no device`),
    unregistered > 0 && el("span.bad", `${counted(unregistered, "name")} not registered`),
  );
}

function holdersTile({ devices }) {
  const claims = devices.flatMap((device) => device.claims);
  const inUse = `on ${counted(devices.filter((device) => device.used).length, "device")}`;
  // Pods with no names cannot be told apart.
  if (claims.some((claim) => [claim.pod, claim.podUid].includes(HIDDEN))) return tile({ title: "Slots in use", figure: claims.length }, inUse);
  const pods = new Set(claims.map((claim) => (claim.pod ? `${claim.namespace}/${claim.pod}` : (claim.podUid ?? claim.id))));
  return tile({ title: "Pods", figure: pods.size }, pods.size > 0 && inUse);
}
