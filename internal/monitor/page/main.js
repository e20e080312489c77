import { drawChart } from "./chart.js";
import { brief, briefPercent, duplicateShare, percent, rate, whole } from "./format.js";
import { faultTitles, notices } from "./notices.js";
import { stageSections } from "./partitions.js";

const refreshMs = 1000;
const timeoutMs = 15000;
const find = (selector) => document.querySelector(selector);

const charts = {
  throughput: { lines: [(p) => p.in, (p) => p.out], label: brief, headline: rate, unit: "records/s in", floor: 10 },
  duplicates: { lines: [duplicateShare], label: briefPercent, headline: percent, unit: "of the input", floor: 0.01 },
  lag: { lines: [(p) => p.lag], label: brief, headline: whole, unit: "records behind", floor: 10 },
};

// verdict returns the tone and the words that sum the process up.
function verdict({ stuck, waiting, stalls, partitions }) {
  if (stuck) return ["stopped", "Stuck"];
  const fault = stalls.find((stall) => stall.fault);
  if (fault) return ["stopped", faultTitles[fault.cause]];
  const counts = ["stopped", "stalled", "recovering", "running", "finished"]
    .map((state) => ({ state, count: partitions.filter((p) => p.state === state).length }))
    .filter(({ count }) => count > 0);
  if (counts.length > 0) return [counts[0].state, counts.map(({ state, count }) => `${count} ${state}`).join(" · ")];
  return waiting ? ["recovering", waiting] : ["finished", "standing by, with no partitions"];
}

function showVerdict(tone, words) {
  const node = find("#verdict");
  node.className = `verdict ${tone}`;
  if (node.textContent !== words) node.textContent = words;
  document.title = `${find("#name").textContent}: ${words}`;
}

function showCharts(points) {
  for (const [id, chart] of Object.entries(charts)) {
    const latest = points.length > 0 ? chart.lines[0](points.at(-1)) : null;
    find(`#${id} p strong`).textContent = latest === null ? "unknown" : chart.headline(latest);
    find(`#${id} p span`).textContent = latest === null ? "" : chart.unit;
    drawChart(find(`#${id} svg`), points, chart);
  }
}

// Notices are left alone while they do not change, so that they can be copied.
function showNotices(nodes) {
  if (nodes.map((node) => node.textContent).join("") !== find("#notices").textContent) find("#notices").replaceChildren(...nodes);
}

// withStalls shows a partition that is held up as stalled, whatever its task is doing.
function withStalls(view) {
  const holdsUp = (stall, p) => stall.stage === p.stage && (stall.fault || stall.partition === p.number);
  const isStalled = (p) => ["running", "recovering"].includes(p.state) && view.stalls.some((stall) => holdsUp(stall, p));
  return { ...view, partitions: view.partitions.map((p) => (isStalled(p) ? { ...p, state: "stalled", rebuild: null, error: null } : p)) };
}

function doubts({ doubts = {} }) {
  const reasons = Object.entries(doubts);
  if (reasons.length === 0) return "";
  const sum = reasons.reduce((sum, [, count]) => sum + count, 0);
  return ` · ${whole(sum)} passed in doubt (${reasons.map(([reason, count]) => `${whole(count)} ${reason}`).join(", ")})`;
}

function show(view) {
  const { total } = view;
  find("#name").textContent = view.name;
  find("#route").textContent = `${view.input} → ${view.output}`;
  showVerdict(...verdict(view));
  showNotices(notices(view));
  find("#stages").replaceChildren(...stageSections(view.partitions));
  showCharts(view.points);
  find("#totals").textContent = `Since the start: ${whole(total.in)} in · ${whole(total.out)} out · ` +
    `${whole(total.duplicates)} duplicates · ${whole(total.bad)} with no usable id · ${whole(total.deadLetters)} dead letters` + doubts(total);
}

async function refresh() {
  const view = await fetch("page/data.json", { signal: AbortSignal.timeout(timeoutMs) })
    .then((response) => response.json())
    .catch(() => null);
  setTimeout(refresh, refreshMs);
  document.body.classList.toggle("stale", !view);
  if (view) show(withStalls({ points: [], partitions: [], stalls: [], ...view }));
  else showVerdict("stopped", "no answer from the process");
}

refresh();
