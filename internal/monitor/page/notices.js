import { element } from "./dom.js";
import { moreButton } from "./query.js";

// withCode sets what the pattern finds between backticks as code.
const withCode = (text, pattern) => text.split(pattern).map((part, index) => (index % 2 ? element("code", "", part) : part));

// A detail may quote a user's text, so only dedup's own commands are taken for code there.
const detail = ({ where, detail }) => element("p", "", where && element("b", "", `${where}: `), ...withCode(detail, /`(dedup [^`]*)`/));
const wayOut = (text) => text && element("p", "", element("b", "", "Way out: "), ...withCode(`${text}.`, /`([^`]*)`/));

function notice({ tone, title, findings, restart, wayOut: shared }) {
  return element("section", { class: `notice ${tone}`, "data-key": findings.key },
    element("h2", "", title),
    ...findings.items.map((finding) => element("div", "", detail(finding), wayOut(finding.wayOut))),
    moreButton(findings),
    wayOut(shared),
    restart && element("p", "", element("b", "", "Then restart the process. "), "A stopped partition does not resume by itself."),
  );
}

export const noticeSections = (notices) => [...(notices.items ?? []).map(notice), moreButton(notices)];
