import { element } from "./dom.js";
import { counted, size, whole } from "./format.js";
import { partitionTable, topicTable } from "./partitions.js";
import { moreButton, query } from "./query.js";
import { standbyParts } from "./standbys.js";
import { verdict, worstFirst } from "./verdict.js";

export const routeOf = ({ input, output }) => `${input.length > 120 ? `${input.slice(0, 120)}…` : input} → ${output}`;

function stageHeading(tag, stage, manyInputs) {
  const facts = [
    `stage ${stage.name}`,
    `${whole(stage.partitions)} in this process`,
    manyInputs && counted(stage.topics, "topic"),
    ...(stage.windows ?? []).map((length) => `window ${length}`),
    `${size(stage.storeBytes)} on disk`,
    !manyInputs && stage.stateTopic && `state topic ${stage.stateTopic}`,
  ];
  return element(tag, "", "Partitions ", element("span", "", `· ${facts.filter(Boolean).join(" · ")}`));
}

function editLine({ at, kind, ids, topic, unfinished }) {
  const when = `${new Date(at).toISOString().slice(0, 19)}Z`;
  return element("p", "edit", `Edit${topic ? ` of ${topic}` : ""} at ${when}: ${kind}, ${counted(ids, "id")}${unfinished ? ", unfinished" : ""}`);
}

function partitionParts({ manyInputs, stages = [], topics }, headingTag) {
  const shown = topics.items ?? [];
  if (manyInputs) {
    return [...stages.map((stage) => stageHeading(headingTag, stage, true)), shown.length > 0 && topicTable(shown, stages.length > 1), moreButton(topics)];
  }
  return shown.map((topic) =>
    element("div", { "data-key": topic.stage }, stageHeading(headingTag, stages.find((stage) => stage.name === topic.stage), false), partitionTable(topic)));
}

// section returns false for the only pipeline if it has nothing to list. The page's header speaks for it.
function section(pipeline, alone) {
  const unmatched = query.filter.trim() !== "" && !pipeline.topics.items && !pipeline.standbys?.rows.items;
  if (alone && !pipeline.stages && !pipeline.standbys) return false;
  const { tone, words } = verdict([pipeline]);
  return element("section", { class: "pipeline", "data-key": pipeline.name },
    !alone && element("header", "",
      element("h2", "", `${pipeline.name} `, element("span", "", routeOf(pipeline))), element("p", `verdict ${tone}`, words)),
    ...partitionParts(pipeline, alone ? "h2" : "h3"),
    unmatched && element("p", "empty", "Nothing here matches the filter."),
    ...(pipeline.edits ?? []).map(editLine),
    ...standbyParts(pipeline),
  );
}

export function pipelineSections(pipelines) {
  const ranked = pipelines.map((pipeline) => ({ pipeline, ...verdict([pipeline]) })).sort(worstFirst);
  return ranked.map(({ pipeline }) => section(pipeline, pipelines.length === 1));
}
