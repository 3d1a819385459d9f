// Line charts over the bands, in SVG.

const MARGIN = { top: 10, right: 12, bottom: 36, left: 50 };

const shortNumber = (value, digits = 4) => String(Number(value.toPrecision(digits)));

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function linePath(d, { colour, dashes = "none" }) {
  return svgElement("path", { d, class: "series", stroke: colour, "stroke-dasharray": dashes });
}

/** A map from the range of `values` to the screen's `from`..`to`, and round ticks about `spacing` apart on it. */
function axis(values, from, to, spacing) {
  let low = values.reduce((a, b) => Math.min(a, b));
  let high = values.reduce((a, b) => Math.max(a, b));
  if (low === high) [low, high] = [low - 1, high + 1];
  const rough = ((high - low) * spacing) / Math.max(Math.abs(to - from), spacing);
  const step = [1, 2, 5, 10].map((m) => m * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
  return { ticks, at: (value) => from + ((value - low) / (high - low)) * (to - from) };
}

/** Draw `series` of `{values, colour, dashes}` on a scale that includes `span`, and mark one band. */
function drawChart(svg, series, band, span = []) {
  const [right, bottom] = [svg.clientWidth - MARGIN.right, svg.clientHeight - MARGIN.bottom];
  const x = axis(scene.positions, MARGIN.left, right, 48);
  const y = axis([...span, ...series.flatMap(({ values }) => values)], bottom, MARGIN.top, 28);
  const text = (content, x, y, anchor) => svgElement("text", { x, y, "text-anchor": anchor }, content);
  const rule = (d, kind) => svgElement("path", { d, class: kind });
  const across = scene.positions.map(x.at);
  svg.replaceChildren(
    ...y.ticks.map((tick) => rule(`M${MARGIN.left},${y.at(tick)}H${right}`, "grid")),
    ...y.ticks.map((tick) => text(shortNumber(tick, 6), MARGIN.left - 8, y.at(tick) + 4, "end")),
    ...x.ticks.map((tick) => text(shortNumber(tick, 6), x.at(tick), bottom + 17, "middle")),
    text(scene.axisLabel, (MARGIN.left + right) / 2, bottom + 32, "middle"),
    rule(`M${across[band]},${MARGIN.top}V${bottom}`, "marker"),
    ...series.flatMap((line) => [
      linePath(`M${line.values.map((value, i) => `${across[i]},${y.at(value)}`).join("L")}`, line),
      svgElement("circle", { cx: across[band], cy: y.at(line.values[band]), r: 3, fill: line.colour }),
    ]),
  );
}
