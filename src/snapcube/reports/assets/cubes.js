// The cubes' values: unpacking what packing.py wrote, and reading spectra.

const scene = JSON.parse(document.getElementById("scene").textContent);
const [fullRows, fullColumns, bands] = scene.shape;

// The page holds every stride-th row and column. Positions count those, except in text that is shown.
const rows = Math.ceil(fullRows / scene.stride);
const columns = Math.ceil(fullColumns / scene.stride);
const pixels = rows * columns;

/** Each cube as its name and, per band, an offset, a step and a plane of levels. */
function unpackCubes() {
  const packed = document.getElementById("levels").textContent.split(" ");
  return Promise.all(scene.cubes.map(async (cube, i) => ({ ...cube, planes: toPlanes(await inflate(packed[i])) })));
}

async function inflate(base64) {
  const text = atob(base64);
  const deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const { body } = new Response(deflated);
  return new Uint8Array(await new Response(body.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
}

function toPlanes(bytes) {
  const plane = (index) => bytes.subarray(index * pixels, (index + 1) * pixels);
  let previous = new Uint16Array(pixels);
  return scene.positions.map((_, band) => (previous = addChanges(previous, plane(band), plane(bands + band))));
}

function addChanges(previous, lowBytes, highBytes) {
  const levels = new Uint16Array(previous.length);
  for (let i = 0, change = 0; i < levels.length; i++) {
    const zigzag = lowBytes[i] | (highBytes[i] << 8);
    change = (change + ((zigzag >> 1) ^ -(zigzag & 1))) & 0xffff;
    levels[i] = previous[i] + change;
  }
  return levels;
}

/** Add `weight` times one band's values to `sums`. */
function accumulate(sums, cube, band, weight) {
  const levels = cube.planes[band];
  const offset = weight * cube.offsets[band];
  const step = weight * cube.steps[band];
  for (let i = 0; i < sums.length; i++) sums[i] += offset + step * levels[i];
  return sums;
}

/** The mean spectrum of a region, in the cube's units. */
function meanSpectrum(cube, { top, left, height, width }) {
  return cube.planes.map((levels, band) => {
    let sum = 0;
    for (let row = top; row < top + height; row++) {
      for (let column = left; column < left + width; column++) sum += levels[row * columns + column];
    }
    return cube.offsets[band] + (cube.steps[band] * sum) / (height * width);
  });
}

/** The kept pixels that cover a region of the full cube. */
function keptRegion([top, left, height, width]) {
  const kept = (row, column) => ({ row: Math.floor(row / scene.stride), column: Math.floor(column / scene.stride) });
  return regionBetween(kept(top, left), kept(top + height - 1, left + width - 1));
}

function regionBetween(a, b) {
  return {
    top: Math.min(a.row, b.row),
    left: Math.min(a.column, b.column),
    height: Math.abs(a.row - b.row) + 1,
    width: Math.abs(a.column - b.column) + 1,
  };
}

/** A region in the full cube's rows and columns, ends included. */
function describeRegion({ top, left, height, width }) {
  const { stride } = scene;
  const span = (noun, first, count) =>
    count === 1 ? `${noun} ${first * stride}` : `${noun}s ${first * stride}-${(first + count - 1) * stride}`;
  const sampled = stride > 1 && height * width > 1 ? `, in steps of ${stride}` : "";
  return `${span("row", top, height)}, ${span("column", left, width)}${sampled}`;
}

/** One line per band, and one column per selection and cube. */
function toCsv(selections) {
  // A name never starts a cell, even where a spreadsheet splits at semicolons, so it cannot be read as a formula.
  const quoted = (text) => `"${text.replace(/[\p{Cc};]/gu, " ").replaceAll('"', '""')}"`;
  const headings = selections.flatMap(({ region }) =>
    scene.cubes.map(({ name }) => quoted(`${describeRegion(region)}: ${name}`)),
  );
  const spectra = selections.flatMap((selection) => selection.spectra);
  const lines = scene.positions.map((position, band) => [
    position,
    ...spectra.map((spectrum) => Number(spectrum[band].toPrecision(9))),
  ]);
  return [[scene.axisLabel, ...headings], ...lines].map((cells) => `${cells.join(",")}\r\n`).join("");
}
