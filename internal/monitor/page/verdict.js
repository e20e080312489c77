import { counted, whole } from "./format.js";

const states = ["stopped", "stalled", "lagging", "recovering", "running", "finished"];
const faultWords = { brokers: "Kafka does not answer", topic: "A topic cannot be used", input: "There is nothing to read" };

// verdict sums pipelines up, in a tone and in words that begin with the worst.
export function verdict(pipelines) {
  const sum = (countOf) => pipelines.reduce((sum, pipeline) => sum + (countOf(pipeline) ?? 0), 0);
  const parts = [];
  const add = (tone, words) => parts.push({ tone, words });
  if (pipelines.some((p) => p.stuck)) add("stopped", "Stuck");
  for (const fault of new Set(pipelines.map((p) => p.fault).filter(Boolean))) add("stopped", faultWords[fault]);
  const unusable = sum((p) => p.unusableTopics);
  if (unusable > 0) add("stopped", `${counted(unusable, "topic")} unusable`);
  const waiting = pipelines.filter((p) => p.waiting && !p.fault);
  if (waiting.length > 0) add("recovering", pipelines.length > 1 ? `${counted(waiting.length, "pipeline")} waiting` : waiting[0].waiting);
  for (const state of states) {
    const count = sum((p) => p.counts[state]);
    if (count > 0) add(state, `${whole(count)} ${state}`);
  }
  if (parts.length === 0) add("finished", "standing by, with no partitions");
  parts.sort(worstFirst);
  return { tone: parts[0].tone, words: parts.map((part) => part.words).join(" · ") };
}

export const worstFirst = (a, b) => states.indexOf(a.tone) - states.indexOf(b.tone);
