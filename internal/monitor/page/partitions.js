import { age, duplicateShare, element, groupBy, percent, rate, size, whole } from "./format.js";

// More partitions than this are set in two tables, side by side if there is room.
const oneTableRows = 12;

// An optional column shows only if some partition has a value for it.
const columns = [
  { title: "#", value: (p) => p.number, format: String },
  { title: "State", value: (p) => p, format: state },
  { title: "In/s", value: (p) => p.in, format: rate },
  { title: "Duplicates", value: (p) => (p.in > 0 ? duplicateShare(p) : undefined), format: percent },
  { title: "Lag", value: (p) => p.lag ?? null, format: (lag) => (lag === null ? "unknown" : whole(lag)) },
  { title: "Position", value: (p) => p.position, format: whole },
  { title: "Held", value: (p) => p.held, format: whole, optional: true },
  { title: "Commit", value: (p) => p.commitAge, format: age },
  { title: "Store", value: (p) => p.storeBytes, format: size },
  { title: "State topic", value: (p) => p.stateTopic, format: (topic) => (topic.whole ? size(topic.bytes) : "filling"), optional: true },
  { title: "Backup", value: (p) => p.backupAge, format: age, optional: true },
];

function state(partition) {
  if (!partition.rebuild) return element("span", "state", partition.state);
  const { source, share } = partition.rebuild;
  const bar = element("progress");
  bar.value = share;
  const label = element("span", "state", `rebuilding ${Math.floor(share * 100)}%`, bar);
  label.title = `Rebuilding the store from the ${source === "state" ? "state topic" : source}`;
  return label;
}

function table(partitions, shown) {
  const cell = (column, p) => element("td", "", column.value(p) === undefined ? "–" : column.format(column.value(p)));
  return element("table", "",
    element("thead", "", element("tr", "", ...shown.map((column) => element("th", "", column.title)))),
    element("tbody", "", ...partitions.map((p) => element("tr", p.state, ...shown.map((column) => cell(column, p))))),
  );
}

// editLines sums each recent command that has changed ids, over this process's partitions.
function editLines(partitions) {
  const edits = partitions.flatMap((p) => p.stateTopic?.edits ?? []).sort((a, b) => a.at - b.at);
  return groupBy(edits, (edit) => `${edit.kind} ${edit.at}`).map((group) => {
    const [{ kind, at }] = group;
    const ids = whole(group.reduce((sum, edit) => sum + edit.ids, 0));
    const unfinished = group.some((edit) => edit.unfinished) ? ", unfinished" : "";
    return element("p", "edit", `Edit at ${new Date(at).toISOString().slice(0, 19)}Z: ${kind}, ${ids} ids${unfinished}`);
  });
}

function stage(partitions) {
  const shown = columns.filter((column) => !column.optional || partitions.some((p) => column.value(p) !== undefined));
  const half = Math.ceil(partitions.length / 2);
  const parts = partitions.length > oneTableRows ? [partitions.slice(0, half), partitions.slice(half)] : [partitions];
  const windows = [...new Set(partitions.map((p) => p.window).filter(Boolean))];
  const stateTopics = [...new Set(partitions.map((p) => p.stateTopic?.name).filter(Boolean))];
  const facts = [
    `stage ${partitions[0].stage}`,
    `${partitions.length} in this process`,
    ...windows.map((length) => `window ${length}`),
    `${size(partitions.reduce((sum, p) => sum + p.storeBytes, 0))} on disk`,
    ...stateTopics.map((name) => `state topic ${name}`),
  ];
  return element("section", "",
    element("h2", "", "Partitions ", element("span", "", `· ${facts.join(" · ")}`)),
    element("div", "tables", ...parts.map((part) => table(part, shown))),
    ...editLines(partitions),
  );
}

export const stageSections = (partitions) => groupBy(partitions, (p) => p.stage).map(stage);
