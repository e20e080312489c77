import { element } from "./dom.js";
import { age, size, whole } from "./format.js";
import { moreRow, row, table } from "./table.js";

// standbyParts shows the stores that the process keeps warm for other owners.
export function standbyParts({ standbys, manyInputs }) {
  if (!standbys) return [];
  const rows = standbys.rows.items ?? [];
  const namesStages = rows.some((s) => s.stage !== rows[0].stage);
  const nameOf = (s) => (manyInputs ? `${s.topic} #${s.number}` : s.number) + (namesStages ? ` ${s.stage}` : "");
  const columns = [
    { title: manyInputs ? "Partition" : "#", className: "name", value: nameOf, format: String },
    { title: "State", className: "condition", value: (s) => s.state, format: (state) => element("span", "state", state) },
    { title: "Behind", className: "lag", value: (s) => s.behind, format: whole, missing: "unknown" },
    { title: "Caught up", className: "medium", value: (s) => s.caughtUpAge, format: age, missing: "not yet" },
    { title: "Store", className: "medium", value: (s) => s.storeBytes, format: size },
  ];
  const body = element("tbody", "", ...rows.map((s) => row(columns, `${s.stage} ${s.topic} ${s.number}`, "standby", s)), moreRow(columns, standbys.rows));
  return [element("div", { class: "standbys", "data-key": "standbys" },
    element("h3", "", "Standbys ", element("span", "", `· ${whole(standbys.warm)} of ${whole(standbys.count)} warm · ${size(standbys.storeBytes)} on disk`)),
    rows.length > 0 && table(manyInputs ? "many" : "", columns, body),
  )];
}
