import { element } from "./dom.js";
import { whole } from "./format.js";

const moreAtOnce = 100;
// The server shows no more of one list; see maxShown there.
const maxShown = 2000;

// query is what the reader wants to see. The server filters, sorts and cuts the lists.
// The filter is also in the address, so that a reload or a link keeps it.
export const query = { filter: new URLSearchParams(location.hash.slice(1)).get("filter") ?? "", sort: "state", reversed: false, lengths: new Map() };

// The server waits for each open page to fetch its final state, and knows them by this.
const viewer = Math.random().toString(36).slice(2);

export function queryString() {
  const parameters = new URLSearchParams({ viewer, filter: query.filter, sort: query.sort });
  if (query.reversed) parameters.set("reversed", "");
  for (const [key, length] of query.lengths) parameters.append("show", `${length} ${key}`);
  return parameters.toString();
}

export function setFilter(filter) {
  query.filter = filter;
  history.replaceState(null, "", filter ? `#${new URLSearchParams({ filter })}` : location.pathname + location.search);
}

// press changes the query as a button from this file says.
export function press({ dataset: { sort, list, length } }) {
  if (sort) Object.assign(query, { sort, reversed: sort === query.sort && !query.reversed });
  else if (length === "0") query.lengths.delete(list);
  else query.lengths.set(list, Number(length));
}

export const sortButton = (sort, title) => element("button", { "data-sort": sort }, title);

export function openButton({ key }, ...label) {
  const open = query.lengths.has(key);
  return element("button", { "data-list": key, "data-length": open ? 0 : moreAtOnce, "aria-expanded": open }, ...label);
}

// moreButton returns false if the list is whole.
export function moreButton({ key, items = [], more }) {
  if (!more) return false;
  if (items.length >= maxShown) return element("span", "empty", `${whole(more)} more; use the filter`);
  const label = more > moreAtOnce ? `Show ${moreAtOnce} of ${whole(more)} more` : `Show ${more} more`;
  return element("button", { class: "more", "data-list": key, "data-length": items.length + moreAtOnce }, label);
}
