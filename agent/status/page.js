"use strict";

// Children are appended as nodes or as text, never parsed, so nothing that a device says can become markup.
function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

const opened = new Set();

function fold(key, className, summary, ...children) {
  const node = el("details", className, el("summary", "", summary), ...children);
  node.open = opened.has(key);
  node.ontoggle = () => (node.open ? opened.add(key) : opened.delete(key));
  return node;
}

function nameView(resource) {
  const lines = el("pre", "", `resources:\n  limits:\n    ${resource.name}: 1`);
  const copy = el("button", "", "Copy");
  copy.onclick = () => {
    getSelection().selectAllChildren(lines);
    // navigator.clipboard exists only on HTTPS and localhost.
    copy.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  };
  const count = resource.registered
    ? el("span", `count ${resource.free ? "good" : "soft"}`, `${resource.free} of ${resource.capacity} free`)
    : el("span", "count bad", "not registered");
  return fold(resource.name, "name", [count, el("code", "", resource.name)], lines, copy);
}

function claimView(claim) {
  const pod = claim.pod ? `${claim.namespace}/${claim.pod}` : `pod ${claim.podUid ?? "that is starting"}`;
  const through = el("span", "soft", `${claim.container ? ` (${claim.container})` : ""} as ${claim.resource}`);
  return el("p", "claim", "Held by ", el("strong", "", pod), through);
}

function deviceView(device) {
  const facts = Object.entries(device.attributes).map(([key, value]) => `${key} ${value}`);
  const [first] = device.nodes;
  if (first) facts.push(`mode ${first.mode}`, `gid ${first.gid}`);
  const meter = Object.assign(el("meter", ""), { max: device.slots, value: device.claims.length });
  const chips = device.capabilities.map((capability) => el("span", "chip", capability));
  return el(
    "article",
    "device",
    el(
      "div",
      "row",
      el("h3", "", device.nodes.map((node) => node.hostPath).join(", ") || device.id),
      el("span", device.reason ? "bad" : "good", device.health),
      el("span", "", meter, ` ${device.claims.length} of ${device.slots} in use`),
    ),
    device.reason && el("p", "bad", device.reason),
    el("p", "soft", facts.join(" · ")),
    chips.length > 8 ? fold(device.resource + device.id, "", `${chips.length} capabilities`, chips) : chips,
    device.probes
      .filter((probe) => probe.state !== "ok")
      .map((probe) => el("p", "warn", `Probe ${probe.name}: ${probe.error ?? probe.state}`)),
    device.claims.map(claimView),
  );
}

function familyView(parent, status) {
  const names = status.resources.filter((each) => (each.parent ?? each.name) === parent.name);
  const devices = status.devices.filter((device) => device.resource === parent.name);
  const skipped = status.skipped
    .filter((skip) => skip.resource === parent.name)
    .map((skip) => el("p", "warn skip", `Skipped${skip.group === null ? "" : ` (group ${skip.group})`}: ${skip.reason}`));
  const columns = el("div", "columns", el("div", "", devices.map(deviceView), skipped), el("div", "", names.map(nameView)));
  return el("section", "", el("h2", "", parent.name), columns);
}

function render(status) {
  const used = new Set(status.devices.map((device) => device.resource));
  const parents = status.resources.filter((resource) => !resource.parent);
  parents.sort((a, b) => used.has(b.name) - used.has(a.name));
  const warnings = status.warnings.map((warning) => el("p", "warn", warning));
  document.getElementById("main").replaceChildren(
    ...(warnings.length ? [el("section", "", el("h2", "", "Warnings"), warnings)] : []),
    ...parents.map((parent) => familyView(parent, status)),
  );
}

let shown = "";

async function refresh() {
  const summary = document.getElementById("summary");
  let live = false;
  try {
    const text = await (await fetch("devices", { signal: AbortSignal.timeout(5000) })).text();
    const status = JSON.parse(text);
    // Drawing again would drop a selection that somebody is about to copy.
    if (text !== shown) render(status);
    shown = text;
    const registered = status.resources.filter((resource) => resource.registered).length;
    summary.textContent = `Devices: ${status.devices.length} · names registered: ${registered} of ${status.resources.length} · open a name for its pod lines`;
    live = true;
  } catch {
    summary.textContent = "The agent does not answer; this is what it said last.";
  }
  summary.className = live ? "" : "bad";
  document.getElementById("main").className = live ? "" : "stale";
  setTimeout(refreshWhenVisible, 1000);
}

function refreshWhenVisible() {
  if (document.hidden) document.addEventListener("visibilitychange", refreshWhenVisible, { once: true });
  else refresh();
}

refresh();
