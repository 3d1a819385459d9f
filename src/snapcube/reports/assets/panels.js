// Canvases that share one zoom and position.

const MAX_ZOOM = Math.max(rows, columns, 16) / 4;

/** The point at the centre of every panel, and the magnification from the size that fits. */
const viewport = { row: rows / 2, column: columns / 2, zoom: 1 };

function moveViewport(row, column, zoom) {
  const within = (centre, size) => clamp(centre, size / 2 / zoom, size - size / 2 / zoom);
  Object.assign(viewport, { row: within(row, rows), column: within(column, columns), zoom });
}

/** Zoom, keeping the `anchor` point still. */
function zoomBy(factor, anchor = viewport) {
  const zoom = clamp(viewport.zoom * factor, 1, MAX_ZOOM);
  const towards = (axis) => anchor[axis] + ((viewport[axis] - anchor[axis]) * viewport.zoom) / zoom;
  moveViewport(towards("row"), towards("column"), zoom);
}

function panBy(down, right) {
  moveViewport(viewport.row + down, viewport.column + right, viewport.zoom);
}

/** The pixels that the rectangle between two points touches, or null if it lies beside the picture. */
function regionWithin(a, b) {
  const pixel = (edge) => ({ row: Math.floor(edge(a.row, b.row)), column: Math.floor(edge(a.column, b.column)) });
  const [first, last] = [pixel(Math.min), pixel(Math.max)];
  if (last.row < 0 || last.column < 0 || first.row >= rows || first.column >= columns) return null;
  return regionBetween(nearestPixel(first), nearestPixel(last));
}

function nearestPixel({ row, column }) {
  return { row: clamp(Math.floor(row), 0, rows - 1), column: clamp(Math.floor(column), 0, columns - 1) };
}

class Panel {
  /** `render(band, limit)` gives the picture, `limitOf(band)` the top of its scale, and `shades` the scale's colours. */
  constructor(caption, { render, limitOf, shades, isError = false }) {
    Object.assign(this, { render, limitOf, isError });
    this.canvas = Object.assign(element("canvas", ""), { tabIndex: 0, role: "application", ariaLabel: caption.textContent });
    this.canvas.setAttribute("aria-describedby", "keys");
    this.limit = element("span", "limit");
    this.bar = element("i", "");
    this.bar.style.background = gradient(shades);
    this.scaleRow = element("div", "scale muted");
    this.figure = element("figure", "", element("figcaption", "", caption), this.canvas, this.scaleRow);
  }

  /** Render a band, or all of them, and state the scale. */
  show(band, gain) {
    const limit = this.limitOf(band) / gain;
    this.picture = this.render(band, limit);
    this.limit.textContent = shortNumber(limit, 3);
    const inColour = band === null && !this.isError;
    const quantity = element("span", "quantity", `${band === null ? "mean" : scene.bandLabels[band]}:`);
    this.scaleRow.replaceChildren(...(inColour ? ["white at"] : [quantity, "0", this.bar]), this.limit);
  }

  /** Screen pixels per cube pixel. */
  get scale() {
    return viewport.zoom * Math.min(this.canvas.clientHeight / rows, this.canvas.clientWidth / columns);
  }

  /** The point of the cube under a point of the screen, or under the nearest edge of the canvas. */
  pointAt({ x, y }) {
    const box = this.canvas.getBoundingClientRect();
    return {
      row: viewport.row + (clamp(y - box.top, 0, box.height) - box.height / 2) / this.scale,
      column: viewport.column + (clamp(x - box.left, 0, box.width) - box.width / 2) / this.scale,
    };
  }

  /** Draw the picture under `marks`, each a region with a colour and perhaps a number. */
  draw(marks) {
    const { canvas, scale } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const x = (column) => canvas.clientWidth / 2 + (column - viewport.column) * scale;
    const y = (row) => canvas.clientHeight / 2 + (row - viewport.row) * scale;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingEnabled = scale < 3;
    context.drawImage(this.picture, x(0), y(0), columns * scale, rows * scale);
    for (const { region, colour, number = "", faint } of marks) {
      const [width, height] = [region.width, region.height].map((size) => Math.max(size * scale, 8));
      const left = x(region.left + region.width / 2) - width / 2;
      const top = y(region.top + region.height / 2) - height / 2;
      context.globalAlpha = faint ? 2 * FAINT : 1;
      drawMark(context, [left, top, width, height], colour, number);
    }
  }
}

function drawMark(context, [left, top, width, height], colour, number) {
  Object.assign(context, { font: "bold 12px system-ui", lineJoin: "round", strokeStyle: "#000b", lineWidth: 4 });
  const [room, needed] = [context.canvas.clientWidth, context.measureText(number).width + 4];
  const flips = left < room && left + width + needed > room; // keep the number in sight at the right edge
  const label = [number, flips ? left - needed : left + width + 4, top + 9];
  context.strokeRect(left, top, width, height);
  context.strokeText(...label);
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.6 });
  context.strokeRect(left, top, width, height);
  context.fillText(...label);
}
