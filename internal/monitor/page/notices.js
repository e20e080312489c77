import { element, groupBy } from "./format.js";

// names writes partitions as "Partitions 0, 3-5".
function names(partitions) {
  const runs = [];
  for (const { number } of partitions) {
    if (runs.at(-1)?.last === number - 1) runs.at(-1).last = number;
    else runs.push({ first: number, last: number });
  }
  const list = runs.map(({ first, last }) => (first === last ? first : `${first}-${last}`)).join(", ");
  return `${partitions.length > 1 ? "Partitions" : "Partition"} ${list}`;
}

const line = (lead, text) => element("p", "", element("b", "", lead), text);
const notice = (tone, title, ...body) => element("section", `notice ${tone}`, element("h2", "", title), ...body);

// details shows the first partition's text, and folds the others' away.
function details([first, ...others], textOf) {
  if (others.every((p) => textOf(p) === textOf(first))) return [element("p", "", textOf(first))];
  const labelled = (p) => line(`Partition ${p.number}: `, textOf(p));
  return [labelled(first), element("details", "", element("summary", "", `${others.length} more`), ...others.map(labelled))];
}

export const faultTitles = { brokers: "Kafka does not answer", topic: "A topic cannot be used" };

// lasting is coarse, so that a notice does not change while someone copies its text.
function lasting(seconds) {
  if (seconds < 60) return "";
  return seconds < 7200 ? ` for ${Math.floor(seconds / 60)} min` : ` for ${Math.floor(seconds / 3600)} h`;
}

// stallNotices makes one notice for each stage and cause. A fault of a whole stage hides the stalls of its partitions.
function stallNotices(stalls, subject) {
  const explained = (stall) => !stall.fault && stalls.some((other) => other.fault && other.stage === stall.stage);
  const shown = stalls.filter((stall) => stall.cause !== "backup" && !explained(stall)).map((stall) => ({ ...stall, number: stall.partition }));
  return groupBy(shown, (stall) => (stall.fault ? stall.detail : `${stall.stage} ${stall.cause} ${stall.number === undefined}`)).map((group) => {
    const [{ fault, cause, number, seconds, wayOut }] = group;
    const title = fault ? faultTitles[cause] + (seconds < 60 ? "" : `,${lasting(seconds)} now`) : `${number === undefined ? "The process" : subject(group)} stalled${lasting(seconds)}: ${cause}`;
    return notice(fault ? "stopped" : "stalled", title, ...details(group, (stall) => stall.detail), line("Way out: ", wayOut));
  });
}

// notices says what needs attention, the worst first.
export function notices({ stuck, stalls, total, partitions }) {
  const staged = partitions.some((p) => p.stage !== partitions[0].stage);
  const subject = (group) => names(group) + (staged ? ` of stage ${group[0].stage}` : "");
  const stops = groupBy(partitions.filter((p) => p.stop), (p) => `${p.stage} ${p.stop.cause}`).map((group) =>
    notice("stopped", `${subject(group)} stopped: ${group[0].stop.cause}`,
      ...details(group, (p) => p.stop.detail), line("Way out: ", group[0].stop.wayOut)));
  const warnings = (title, textOf) => groupBy(partitions.filter(textOf), (p) => p.stage).map((group) =>
    notice("recovering", `${subject(group)} ${title}`, ...details(group, textOf)));
  return [
    stuck && notice("stopped", "The process is stuck", element("p", "", `${stuck}. Restarting it is safe.`)),
    ...stops,
    ...stallNotices(stalls, subject),
    ...warnings("recovering after an error", (p) => p.error),
    ...warnings("could not be backed up", (p) => p.backupError),
    total.bad > 0 && total.bad === total.in &&
      notice("recovering", "No record so far has a usable id; check the id rule", element("p", "", total.badReason ?? "")),
  ].filter(Boolean);
}
