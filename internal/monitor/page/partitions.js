import { element } from "./dom.js";
import { age, duplicateShare, percent, rate, size, whole } from "./format.js";
import { openButton } from "./query.js";
import { moreRow, row, shownColumns, table } from "./table.js";

const same = (item) => item;

// A topic's row has the sums of its partitions, in the same columns.
const figures = [
  { title: "State", sort: "state", className: "condition", value: same, format: state },
  { title: "Lag", sort: "lag", className: "lag", value: (p) => p.lag, format: whole, missing: "unknown" },
  { title: "In/s", sort: "in", className: "medium", value: (p) => p.in, format: rate },
  { title: "Duplicates", sort: "duplicates", className: "medium", value: (p) => (p.in > 0 ? duplicateShare(p) : undefined), format: percent },
  { title: "Position", className: "wide", value: (p) => p.position, format: whole, optional: true, missing: "" },
  { title: "Held", className: "wide", value: (p) => p.held, format: whole, optional: true },
  { title: "Commit", sort: "commit", className: "wide", value: (p) => p.commitAge, format: age },
  { title: "Store", sort: "store", className: "medium", value: (p) => p.storeBytes, format: size },
  { title: "State topic", className: "wide", value: (p) => p.stateTopic, format: (t) => (t.whole ? size(t.bytes) : "filling"), optional: true, missing: "" },
  { title: "Backup", className: "wide", value: (p) => p.backupAge, format: age, optional: true, missing: "" },
];

function state({ state, rebuild, inState, count }) {
  if (!rebuild) return element("span", "state", count === undefined ? state : `${inState}${inState < count ? ` of ${count}` : ""} ${state}`);
  const title = `Rebuilding the store from the ${rebuild.source === "state" ? "state topic" : rebuild.source}`;
  return element("span", { class: "state", title }, `rebuilding ${Math.floor(rebuild.share * 100)}%`, element("progress", { value: rebuild.share }));
}

const partitionsOf = (topic) => topic.partitions.items ?? [];
const partitionRows = (columns, topic) => [...partitionsOf(topic).map((p) => row(columns, p.number, "partition", p)), moreRow(columns, topic.partitions)];

// partitionTable is for a pipeline with one input.
export function partitionTable(topic) {
  const name = { title: "#", sort: "name", className: "name", value: (p) => p.number, format: String };
  const columns = shownColumns([name, ...figures], partitionsOf(topic));
  return table("", columns, element("tbody", "", ...partitionRows(columns, topic)));
}

// topicTable has a row for each topic, and below it the partitions that the server has listed.
export function topicTable(topics, namesStages) {
  const label = (item) => (item.partitions ? openButton(item.partitions, item.topic, namesStages && element("small", "", ` ${item.stage}`)) : `#${item.number}`);
  const name = { title: "Topic", sort: "name", className: "name", value: same, format: label };
  const columns = shownColumns([name, ...figures], topics.flatMap((topic) => [topic, ...partitionsOf(topic)]));
  return table("many", columns, ...topics.map((topic) =>
    element("tbody", { "data-key": topic.partitions.key }, row(columns, "topic", "topic", topic), ...partitionRows(columns, topic))));
}
