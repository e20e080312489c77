import { drawChart } from "./chart.js";
import { element, patch } from "./dom.js";
import { brief, briefPercent, counted, duplicateShare, percent, rate, whole } from "./format.js";
import { noticeSections } from "./notices.js";
import { pipelineSections, routeOf } from "./pipelines.js";
import { poll } from "./poll.js";
import { press, query, queryString, setFilter } from "./query.js";
import { verdict } from "./verdict.js";

// One pipeline with one input has no filter, unless it has more rows than this.
const unfilteredRows = 12;

const find = (selector) => document.querySelector(selector);
const records = (amount) => (amount === "1" ? "record" : "records");

const charts = {
  throughput: { lines: [(p) => p.in, (p) => p.out], label: brief, headline: rate, unit: (amount) => `${records(amount)}/s in`, floor: 10 },
  duplicates: { lines: [duplicateShare], label: briefPercent, headline: percent, unit: () => "of the input", floor: 0.01 },
  lag: { lines: [(p) => p.lag], label: brief, headline: whole, unit: (amount) => `${records(amount)} behind`, floor: 10 },
};

// last is the view that is shown.
let last = null;

// The verdict and the banner change even while they are selected, since they must never be out of date.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function showVerdict({ tone, words }) {
  find("#verdict").className = `verdict ${tone}`;
  setText(find("#verdict"), words);
  document.title = `${find("#name").textContent}: ${words}`;
}

// showBanner says why the figures are not live, or with "" that they are.
function showBanner(text) {
  setText(find("#silence"), text);
  find("#silence").hidden = text === "";
  document.body.classList.toggle("stale", text !== "");
}

function showCharts(points) {
  for (const [id, chart] of Object.entries(charts)) {
    const latest = points.length > 0 ? chart.lines[0](points.at(-1)) : null;
    const amount = latest === null ? "unknown" : chart.headline(latest);
    patch(find(`#${id} p`), element("strong", "", amount), " ", latest !== null && element("span", "", chart.unit(amount)));
    drawChart(find(`#${id} svg`), points, chart);
  }
}

function totals(total) {
  const doubts = Object.entries(total.doubts ?? {});
  const doubted = doubts.reduce((sum, [, count]) => sum + count, 0);
  return [
    `Since the start: ${whole(total.in)} in`, `${whole(total.out)} out`, counted(total.duplicates, "duplicate"),
    `${whole(total.bad)} with no usable id`, counted(total.deadLetters, "dead letter"),
    doubted > 0 && `${whole(doubted)} passed in doubt (${doubts.map(([reason, count]) => `${whole(count)} ${reason}`).join(", ")})`,
  ].filter(Boolean).join(" · ");
}

function needsFilter([first, ...others]) {
  const rows = Object.values(first.counts).reduce((sum, count) => sum + count, first.standbys?.count ?? 0);
  return others.length > 0 || first.manyInputs || rows > unfilteredRows || query.filter !== "" || document.activeElement === find("#filter");
}

function show(view) {
  last = view;
  const { pipelines } = view;
  const alone = pipelines.length === 1;
  patch(find("#name"), alone ? pipelines[0].name : "dedup");
  patch(find("#route"), alone ? routeOf(pipelines[0]) : counted(pipelines.length, "pipeline"));
  const { tone, words } = verdict(pipelines);
  showVerdict({ tone, words: view.ended ? `Ended: ${words}` : words });
  showBanner(view.ended ? "The worker has ended. This is its final state." : "");
  patch(find("#notices"), ...noticeSections(view.notices));
  find("#tools").hidden = !needsFilter(pipelines);
  patch(find("#pipelines"), ...pipelineSections(pipelines));
  showCharts(view.points ?? []);
  patch(find("#totals"), totals(view.total));
}

function showSilence(lastAnswer) {
  const time = lastAnswer?.toLocaleString("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short" });
  if (last?.ended) {
    showBanner(`The process has exited. Its last answer, on ${time}, had this final state.`);
    return;
  }
  showVerdict({ tone: "stopped", words: "No answer" });
  showBanner(`The process does not answer. ${time ? `Its last answer, on ${time}, is shown below.` : "It has not answered this page yet."}`);
}

const refresh = poll(() => `page/data.json?${queryString()}`, show, showSilence);

find("#filter").value = query.filter;
find("#filter").addEventListener("input", (event) => {
  setFilter(event.target.value);
  refresh();
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  getSelection().removeAllRanges(); // Selected rows would stay where they are.
  press(button);
  refresh();
});
