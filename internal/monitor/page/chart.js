const margin = { left: 44, top: 8, bottom: 20 };

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// roundUp returns a number at or above value whose half is round too.
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

// knownRuns splits the points where a line has no value.
function knownRuns(points, line) {
  const runs = [[]];
  for (const point of points) {
    if (line(point) === null) runs.push([]);
    else runs.at(-1).push(point);
  }
  return runs.filter((run) => run.length > 0);
}

// drawChart draws up to two lines, each a function of a point that may give null.
// The axis goes up to at least floor, so that noise stays small.
export function drawChart(svg, points, { lines, label, floor }) {
  const { width, height } = svg.getBoundingClientRect();
  const endMs = points.at(-1)?.timeMs ?? 0;
  const knownMs = endMs - (points[0]?.timeMs ?? 0);
  const minutes = Math.max(Math.round(knownMs / 60000), 1);
  const shown = points.filter((point) => endMs - point.timeMs <= minutes * 60000);
  const top = roundUp(Math.max(floor, ...lines.flatMap((line) => shown.map(line))));
  const x = (point) => width - ((endMs - point.timeMs) / (minutes * 60000)) * (width - margin.left);
  const y = (value) => margin.top + (1 - value / top) * (height - margin.top - margin.bottom);

  const parts = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: margin.left, x2: width, y1: y(value), y2: y(value) }),
    shape("text", { x: margin.left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
  ]);
  parts.push(
    shape("text", { x: margin.left, y: height - 3 }, `${minutes} min ago`),
    shape("text", { x: width, y: height - 3, "text-anchor": "end" }, "now"),
  );
  for (const [index, line] of lines.entries()) {
    const tone = ["first", "second"][index];
    for (const run of knownRuns(shown, line)) {
      const path = "M" + run.map((point) => `${x(point).toFixed(1)},${y(line(point)).toFixed(1)}`).join("L");
      parts.push(
        shape("path", { class: `area ${tone}`, d: `${path}V${y(0)}H${x(run[0])}Z` }),
        shape("path", { class: `curve ${tone}`, d: path }),
      );
    }
  }
  svg.replaceChildren(...parts);
}
