// Canvases that share one zoom and position, and turn the pointer into regions.

const CLICK_SLACK = 4; // screen pixels that a click may move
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

class Panel {
  /** `render(band, gain)` gives the picture. `app` has `isPanning()`, `point(region)`, `select(region)` and `moved()`. */
  constructor(canvas, render, app) {
    Object.assign(this, { canvas, render, app, drag: null });
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.move(event);
    canvas.onpointerup = (event) => this.release(event);
    canvas.onpointercancel = () => (this.drag = null);
    canvas.onpointerleave = () => app.point(null);
    canvas.onwheel = (event) => {
      event.preventDefault();
      zoomBy(2 ** (-event.deltaY / 300), this.pointAt(event));
      app.moved();
    };
  }

  /** Screen pixels per cube pixel. */
  get scale() {
    return viewport.zoom * Math.min(this.canvas.clientHeight / rows, this.canvas.clientWidth / columns);
  }

  pointAt({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return {
      row: viewport.row + (clientY - box.top - box.height / 2) / this.scale,
      column: viewport.column + (clientX - box.left - box.width / 2) / this.scale,
    };
  }

  /** The rectangle dragged so far, or else the pixel under the pointer, or null beside the picture. */
  regionAt(event) {
    const pixel = ({ row, column }) => ({
      row: clamp(Math.floor(row), 0, rows - 1),
      column: clamp(Math.floor(column), 0, columns - 1),
    });
    const here = this.pointAt(event);
    if (this.drag?.moved) return regionBetween(pixel(this.drag.start), pixel(here));
    const inside = here.row >= 0 && here.row < rows && here.column >= 0 && here.column < columns;
    return inside ? regionBetween(pixel(here), pixel(here)) : null;
  }

  press(event) {
    if (event.button > 1) return;
    this.canvas.setPointerCapture(event.pointerId);
    const pans = this.app.isPanning() || event.shiftKey || event.button === 1;
    this.drag = { start: this.pointAt(event), x: event.clientX, y: event.clientY, pans, moved: false };
  }

  move(event) {
    const { drag } = this;
    if (drag) drag.moved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > CLICK_SLACK;
    if (drag?.pans) {
      const here = this.pointAt(event);
      const dragged = (axis) => viewport[axis] + drag.start[axis] - here[axis];
      moveViewport(dragged("row"), dragged("column"), viewport.zoom);
      this.app.moved();
    } else {
      this.app.point(this.regionAt(event));
    }
  }

  release(event) {
    const region = this.drag && !(this.drag.pans && this.drag.moved) && this.regionAt(event);
    this.drag = null;
    if (region) this.app.select(region);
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
    for (const { region, colour, number = "" } of marks) {
      const [width, height] = [region.width, region.height].map((size) => Math.max(size * scale, 8));
      const left = x(region.left + region.width / 2) - width / 2;
      const top = y(region.top + region.height / 2) - height / 2;
      drawMark(context, [left, top, width, height], colour, number);
    }
  }
}

function drawMark(context, [left, top, width, height], colour, number) {
  const label = [number, left + width + 4, top + 8];
  Object.assign(context, { font: "bold 12px system-ui", lineJoin: "round", strokeStyle: "#000b", lineWidth: 4 });
  context.strokeRect(left, top, width, height);
  context.strokeText(...label);
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.6 });
  context.strokeRect(left, top, width, height);
  context.fillText(...label);
}
