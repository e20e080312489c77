import { element } from "./dom.js";
import { moreButton, query, sortButton } from "./query.js";

// A column has a title, a value of a row, and a format for that. Optionally it has a class,
// a key to sort by, and words for a missing value. One that is optional shows only if some row has a value.

export const shownColumns = (columns, rows) => columns.filter((column) => !column.optional || rows.some((row) => column.value(row) !== undefined));

function heading({ title, sort, className }) {
  // Names start from the lowest, and all else from the highest or worst.
  const direction = (sort === "name") === query.reversed ? "descending" : "ascending";
  return element("th", { class: className, scope: "col", "data-key": title, "aria-sort": sort === query.sort ? direction : undefined },
    sort ? sortButton(sort, title) : title);
}

export function table(className, columns, ...bodies) {
  return element("div", "table", element("table", className, element("thead", "", element("tr", "", ...columns.map(heading))), ...bodies));
}

export function row(columns, key, className, item) {
  const cell = ({ title, className, value, format, missing = "–" }) =>
    element("td", { class: className, "data-key": title }, value(item) === undefined ? missing : format(value(item)));
  return element("tr", { class: `${className} ${item.state.replace(" ", "-")}`, "data-key": key }, ...columns.map(cell));
}

// moreRow returns false if the list is whole.
export function moreRow(columns, list) {
  return Boolean(list.more) && element("tr", "partition", element("td", { class: "name", colspan: columns.length }, moreButton(list)));
}
