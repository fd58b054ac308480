// Draws the report from its embedded data. All text goes in through textContent or the canvas, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const critical = new Set(data.critical);
const steps = data.steps.map(([name, outcome, lane, row, start, seconds, reason, miss, memory]) => {
  [outcome, lane, reason, miss] = [outcome, lane, reason, miss].map((number) => data.texts[number]);
  const isKernel = /^(compile|kernel|sim):/.test(name);
  const colour = outcome === "compiled" && !isKernel ? "definition" : outcome;
  return { name, outcome, lane, row, start, seconds, reason, miss, memory, colour, matches: true };
});
const named = new Map(steps.map((step) => [step.name, step]));

// Words and figures

const count = (number, noun = "") => `${number.toLocaleString("en")} ${noun}${noun && number !== 1 ? "s" : ""}`.trim();
const percent = (part, whole) => `${Math.round((100 * part) / whole)}%`;
const sum = (some) => some.reduce((total, step) => total + step.seconds, 0);

function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds), minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${(bytes / 1000 ** power).toFixed(power && 1)} ${["B", "kB", "MB", "GB"][power]}`;
}

const shortened = (name) => name.replace(/^compile:(?=.*:.*:)/, "").replace(/(_[0-9a-f]{6})[0-9a-f]{26}/, "$1…");

function describe(step) {
  const memory = step.memory ? `, peak memory ${size(step.memory)}` : "";
  const wait = step.outcome === "failed" ? ", counting its wait for a slot" : "";
  const lines = [step.name, `${step.outcome} in ${duration(step.seconds)}${wait}${memory}`];
  if (step.reason) lines.push(`Because: ${step.reason}`);
  if (step.miss) lines.push(`Cache miss: ${step.miss}`);
  return lines.join("\n");
}

function add(parent, tag, textContent = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent, className }));
}

// The timeline

const canvas = byId("timeline"), pen = canvas.getContext("2d");
const GUTTER = 78, AXIS = 22;
const TICKS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800];
const isSlot = (step) => step.lane.startsWith("slot");
const lanes = [...Map.groupBy(steps, (step) => (isSlot(step) && step.row ? `${step.lane} (${step.row + 1})` : step.lane))];
const laneHeight = Math.max(5, Math.min(30, Math.floor(520 / lanes.length)));
const total = steps.reduce((end, step) => Math.max(end, step.start + step.seconds), Math.max(data.seconds, 0.001));
const view = { start: 0, seconds: total };
let chosen = null, frame = 0, drag = null;

const scale = () => (canvas.clientWidth - GUTTER) / view.seconds;
const timeAt = (x) => view.start + (x - GUTTER) / scale();

function show(start, seconds) {
  view.seconds = Math.min(total, Math.max(0.005, seconds));
  view.start = Math.min(total - view.seconds, Math.max(0, start));
  frame ||= requestAnimationFrame(draw);
}

function zoom(factor, around = view.start + view.seconds / 2) {
  const seconds = Math.min(total, Math.max(0.005, view.seconds * factor));
  show(around - ((around - view.start) * seconds) / view.seconds, seconds);
}

function tickLabel(time, tick) {
  const digits = Math.max(0, Math.ceil(-Math.log10(tick))), rounded = Number(time.toFixed(digits));
  const seconds = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return total < 120 ? `${rounded.toFixed(digits)} s` : `${Math.floor(rounded / 60)}:${seconds}`;
}

function draw() {
  frame = 0;
  const width = canvas.clientWidth, height = AXIS + lanes.length * laneHeight, perSecond = scale();
  const style = getComputedStyle(document.body), colours = {};
  const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
  const xOf = (time) => GUTTER + (time - view.start) * perSecond;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  canvas.style.height = `${height}px`;
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: `11px ${style.fontFamily}`, textBaseline: "middle" });

  const gap = laneHeight > 12 ? 3 : 1, barHeight = laneHeight - gap, labelEvery = Math.ceil(12 / laneHeight);
  lanes.forEach(([label], number) => {
    pen.fillStyle = colour("band");
    pen.fillRect(GUTTER, AXIS + number * laneHeight, width, barHeight);
    pen.fillStyle = colour("soft");
    if ((lanes.length - 1 - number) % labelEvery === 0) pen.fillText(label, 0, AXIS + number * laneHeight + barHeight / 2);
  });
  const tick = TICKS.find((seconds) => seconds * perSecond > 80) ?? 3600 * Math.ceil(80 / perSecond / 3600);
  for (let time = Math.ceil(view.start / tick) * tick; xOf(time) < width - 40; time += tick) {
    pen.fillStyle = colour("line");
    pen.fillRect(Math.round(xOf(time)), 2, 1, height - gap - 2);
    pen.fillStyle = colour("soft");
    pen.fillText(tickLabel(time, tick), xOf(time) + 5, 9);
  }

  const outlined = [];
  lanes.forEach(([, laneSteps], number) => {
    const y = AXIS + number * laneHeight;
    for (const step of laneSteps) {
      const left = Math.max(GUTTER, xOf(step.start)), right = Math.min(width, xOf(step.start + step.seconds));
      if (right < left) continue;
      const barWidth = Math.max(1, right - left - (right - left > 3 ? 1 : 0.3));
      pen.globalAlpha = step.matches ? 1 : 0.13;
      pen.fillStyle = colour(step.colour);
      pen.fillRect(left, y, barWidth, barHeight);
      if (barWidth > 44 && barHeight > 11 && isSlot(step)) label(step, left, y, barWidth, barHeight, colour("on-bar"));
      if (step === chosen || (critical.has(step.name) && barWidth > 2)) outlined.push([step, left, y, barWidth]);
    }
  });
  Object.assign(pen, { globalAlpha: 1, lineWidth: 2 });
  for (const [step, left, y, barWidth] of outlined) {
    pen.strokeStyle = colour(step === chosen ? "ink" : "critical");
    pen.strokeRect(left + 1, y + 1, barWidth - 2, barHeight - 2);
  }
}

function label(step, x, y, width, height, colour) {
  const [kind, first, op, shard] = step.name.split(":");
  const text = width > 520 || kind !== "compile" ? step.name : width > 130 && shard ? `${op}  ${first}` : op;
  pen.save();
  pen.beginPath();
  pen.rect(x, y, width - 4, height);
  pen.clip();
  pen.fillStyle = colour;
  pen.fillText(text, x + 6, y + height / 2 + 0.5);
  pen.restore();
}

function stepAt({ offsetX, offsetY }) {
  const [, laneSteps = []] = (offsetX >= GUTTER && lanes[Math.floor((offsetY - AXIS) / laneHeight)]) || [];
  const time = timeAt(offsetX);
  const within = (slack) => (step) => step.start - slack <= time && time <= step.start + step.seconds + slack;
  return laneSteps.findLast(within(0)) ?? laneSteps.findLast(within(2 / scale()));
}

function choose(step) {
  chosen = step;
  Object.assign(byId("chosen"), { textContent: describe(step), className: "note step" });
  show(view.start, view.seconds);
}

function reveal(step) {
  choose(step);
  show(step.start - step.seconds * 2, step.seconds * 5);
  canvas.scrollIntoView({ block: "nearest", behavior: "smooth" });
}

canvas.onpointerdown = (event) => {
  drag = { x: event.clientX, start: view.start };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (drag) show(drag.start - (event.clientX - drag.x) / scale(), view.seconds);
  const step = !drag && stepAt(event), tip = byId("tip");
  tip.hidden = !step;
  if (!step) return;
  tip.textContent = describe(step);
  tip.style.left = "0";
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
};
canvas.onpointerup = (event) => {
  const step = drag && Math.abs(event.clientX - drag.x) < 4 && stepAt(event);
  if (step) choose(step);
  drag = null;
};
canvas.onpointercancel = () => (drag = null);
canvas.onpointerleave = () => (byId("tip").hidden = true);
canvas.ondblclick = (event) => zoom(event.shiftKey ? 3 : 1 / 3, timeAt(event.offsetX));
canvas.onwheel = (event) => {
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 100), timeAt(event.offsetX));
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) show(view.start + event.deltaX / scale(), view.seconds);
  else return;
  event.preventDefault();
};
byId("zoom-in").onclick = () => zoom(1 / 2);
byId("zoom-out").onclick = () => zoom(2);
byId("fit").onclick = () => show(0, total);
addEventListener("resize", () => zoom(1));
matchMedia("(prefers-color-scheme: dark)").onchange = () => zoom(1);

// Lists

/** Each row is [name, amount, note]. A name that is on the timeline leads there. */
function fill(list, rows, format, tint) {
  const most = Math.max(...rows.map(([, amount]) => amount)) || 1;
  list.replaceChildren();
  for (const [name, amount, note = ""] of rows) {
    const row = add(list, named.has(name) ? "button" : "div", "", "row");
    if (named.has(name)) row.onclick = () => reveal(named.get(name));
    add(row, "span", shortened(name), "name").title = name;
    add(row, "span", note, "note");
    add(row, "span", "", "bar").style.cssText = `--tint: var(--${tint}); --share: ${percent(amount, most)}`;
    add(row, "span", format(amount));
  }
}

function panel(title, note, rows, format, tint) {
  if (!rows.length) return;
  const section = add(byId("panels"), "section");
  add(section, "h2", title);
  add(section, "p", note, "note");
  fill(add(section, "div", "", "rows"), rows, format, tint);
}

byId("search").oninput = ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const step of steps) {
    step.words ??= `${step.name} ${step.outcome} ${step.reason} ${step.miss}`.toLowerCase();
    step.matches = words.every((word) => step.words.includes(word));
  }
  const found = steps.filter((step) => step.matches).sort((a, b) => b.seconds - a.seconds);
  const [heading, list] = byId("found").children;
  byId("found").hidden = !words.length;
  heading.textContent = `${count(found.length, "step")}, ${duration(sum(found))}${found.length > 100 ? "; the 100 longest" : ""}`;
  fill(list, found.slice(0, 100).map((step) => [step.name, step.seconds, step.outcome]), duration, "compiled");
  zoom(1);
};

// The page

function figure(title, value, note) {
  const card = add(byId("figures"), "div", "", "figure");
  add(card, "div", title, "note");
  add(card, "b", value);
  add(card, "div", note, "note");
}

const { shards, cache } = data;
const path = data.critical.map((name) => named.get(name));
const busy = sum(steps.filter(isSlot)), asked = shards.compiled + shards.restored;
const outcomes = Object.entries(shards).filter(([name, number]) => number && name !== "total");
const verdict = data.failures.length ? "Failed" : data.succeeded ? "Built" : "Stopped early";

document.title = `${data.title} - opkiln report`;
byId("title").textContent = data.title;
byId("when").textContent = new Date(data.started * 1000).toLocaleString();
Object.assign(byId("verdict"), { textContent: verdict, className: verdict === "Built" ? "" : "bad" });
figure("Build time", duration(data.seconds), `critical path ${duration(sum(path))}`);
figure("Shards", count(shards.total), outcomes.map(([name, n]) => `${count(n)} ${name.replaceAll("_", " ")}`).join(", "));
figure("Tool time", duration(busy), `${count(data.jobs, "slot")}, ${percent(busy, total * (data.jobs || 1))} busy`);
figure("Cache hits", asked ? percent(shards.restored, asked) : "none asked", `${count(cache.local_hits)} local, ${count(cache.remote_hits)} remote`);
figure("Saved by the cache", cache.seconds_saved ? duration(cache.seconds_saved) : "0 s", "of tool time");

const legend = { compiled: "kernel", definition: "other tool", restored: "restored", failed: "failed", critical: "critical path" };
for (const [name, text] of Object.entries(legend)) {
  if (name !== "critical" && !steps.some((step) => step.colour === name)) continue;
  add(byId("legend"), "span", text, name === "critical" ? "outline" : "").style.setProperty("--tint", `var(--${name})`);
}

for (const [text, names] of data.failures) {
  byId("failures").hidden = false;
  add(byId("failures"), "h3", names[0]);
  add(byId("failures"), "pre", text);
  if (names.length === 1) continue;
  const others = add(byId("failures"), "details");
  add(others, "summary", `${count(names.length - 1, "more step")} failed the same way`, "note");
  add(others, "pre", names.slice(1).join("\n"));
}

panel("Critical path", "The chain of steps that more slots could not shorten.",
  path.map((step) => [step.name, step.seconds]), duration, "compiled");
panel("Headers that cost most to touch", "The compile time of the shards that read each.",
  data.headers.map(([name, seconds, readers]) => [name, seconds, count(readers, "shard")]), duration, "compiled");
panel("Slowest shards", "Of all in the build folder, as last compiled, with their peak memory.",
  data.slowest.map(([name, seconds, memory]) => [name, seconds, memory ? size(memory) : ""]), duration, "compiled");
panel("Largest shards", "Of all in the build folder, by the size of their objects.", data.largest, size, "definition");
panel("Cache misses", "Why the cache did not have the shards that were compiled.",
  data.misses, (number) => count(number, "shard"), "ran");
draw();
