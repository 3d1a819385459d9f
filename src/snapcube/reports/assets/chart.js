// Line charts over the bands, in SVG.

const MARGIN = { top: 10, right: 14, bottom: 36, left: 50 };
const BADGE_RADIUS = 8;
const BADGE_PLACES = 24; // tried along each line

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

/** The point of a line, as far right as can be, that is clear of the `taken` points, or else the clearest. */
function clearPlace(points, taken) {
  const places = Array.from({ length: BADGE_PLACES }, (_, i) => {
    const at = (points.length - 1) * (1 - i / BADGE_PLACES);
    const [before, after] = [points[Math.floor(at)], points[Math.ceil(at)]];
    return before.map((start, axis) => start + (after[axis] - start) * (at % 1));
  });
  const room = ([x, y]) => Math.min(2.4 * BADGE_RADIUS, ...taken.map(([u, v]) => Math.hypot(x - u, y - v)));
  const rooms = places.map(room);
  return places[rooms.indexOf(Math.max(...rooms))];
}

/** Each line that has a `badge` carries it, so that no line is known by colour alone. */
function badges(lines) {
  const taken = [];
  return lines.map(({ points, badge, colour, faint }) => {
    const [x, y] = clearPlace(points, taken);
    taken.push([x, y]);
    const half = Math.max(BADGE_RADIUS, 4 * String(badge).length + 1);
    const box = { x: -half, y: -BADGE_RADIUS, width: 2 * half, height: 2 * BADGE_RADIUS, fill: colour };
    const place = { class: "badge", transform: `translate(${x},${y})`, opacity: faint ? FAINT : 1 };
    return svgElement("g", place, svgElement("rect", box), svgElement("text", { y: 4 }, badge));
  });
}

/** Draw `series` of `{values, colour, dashes, badge, faint}` on a scale that includes `span`. Mark `band`, if any. */
function drawChart(svg, series, band, span = []) {
  const [right, bottom] = [svg.clientWidth - MARGIN.right, svg.clientHeight - MARGIN.bottom];
  const x = axis(scene.positions, MARGIN.left, right, 48);
  const y = axis([...span, ...series.flatMap(({ values }) => values)], bottom, MARGIN.top, 28);
  const text = (content, x, y, anchor) => svgElement("text", { x, y, "text-anchor": anchor }, content);
  const rule = (d, kind) => svgElement("path", { d, class: kind });
  const across = scene.positions.map(x.at);
  const lines = series.map((line) => ({ ...line, points: line.values.map((value, i) => [across[i], y.at(value)]) }));
  const dot = ({ points, colour, faint }) => {
    const [cx, cy] = points[band ?? 0];
    return svgElement("circle", { cx, cy, r: 3, fill: colour, opacity: faint ? FAINT : 1 });
  };
  svg.replaceChildren(
    ...y.ticks.map((tick) => rule(`M${MARGIN.left},${y.at(tick)}H${right}`, "grid")),
    ...y.ticks.map((tick) => text(shortNumber(tick, 6), MARGIN.left - 8, y.at(tick) + 4, "end")),
    ...x.ticks.map((tick) => text(shortNumber(tick, 6), x.at(tick), bottom + 17, "middle")),
    text(scene.axisLabel, (MARGIN.left + right) / 2, bottom + 32, "middle"),
    ...(band === null ? [] : [rule(`M${across[band]},${MARGIN.top}V${bottom}`, "marker")]),
    ...lines.map((line) => linePath(`M${line.points.join("L")}`, line)),
    ...(band === null && bands > 1 ? [] : lines.map(dot)),
    ...badges(lines.filter(({ badge }) => badge)),
  );
}
