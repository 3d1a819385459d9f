// The keyboard. Zoom and pan work anywhere on the page; the cursor needs the focus on a picture.

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const PANS = { w: [-1, 0], s: [1, 0], a: [0, -1], d: [0, 1] };
const ZOOMS = { "+": 2, "=": 2, "-": 0.5, "_": 0.5, "−": 0.5, 0: 0 };
const PAN_STEP = 1 / 4; // of the part in view
const HELD_STEP = 1 / 64; // of the part in view, for each repeat of a held arrow

/** The pixel that the arrows move, and the opposite corner of the region that it spans. */
const cursor = { head: nearestPixel(viewport), corner: nearestPixel(viewport) };

function placeCursor(head, corner = head) {
  Object.assign(cursor, { head, corner });
}

const cursorRegion = () => regionBetween(cursor.corner, cursor.head);
const cursorCentre = () => ({ row: cursor.head.row + 0.5, column: cursor.head.column + 0.5 });

/** How far, down and right, the view must move to hold the whole of the cursor's pixel. */
function cursorOverhang({ canvas, scale }) {
  const beyond = (axis, size) => {
    const [offset, reach] = [cursorCentre()[axis] - viewport[axis], Math.max(size / scale / 2 - 0.5, 0)];
    return offset - clamp(offset, -reach, reach);
  };
  return [beyond("row", canvas.clientHeight), beyond("column", canvas.clientWidth)];
}

/** A cursor that the view has left behind starts again at its centre. */
function recallCursor(panel) {
  if (cursorOverhang(panel).some((pixels) => Math.abs(pixels) > 0.5)) placeCursor(nearestPixel(viewport));
}

function moveCursor(panel, [down, right], { shiftKey, repeat }) {
  const step = repeat ? Math.ceil((HELD_STEP * Math.max(rows, columns)) / viewport.zoom) : 1;
  const head = nearestPixel({ row: cursor.head.row + step * down, column: cursor.head.column + step * right });
  placeCursor(head, shiftKey ? cursor.corner : head);
  panBy(...cursorOverhang(panel));
}

/** Act on a key, with the focus on `panel` if on any. Returns whether the key means anything. */
function obey(event, panel) {
  const { key } = event;
  const arrow = panel && ARROWS[key];
  const pan = PANS[key.toLowerCase()] ?? (state.tool === "pan" && arrow);
  if (key in ZOOMS) zoomBy(ZOOMS[key], panel && cursorCentre());
  else if (pan) panBy((pan[0] * PAN_STEP * rows) / viewport.zoom, (pan[1] * PAN_STEP * columns) / viewport.zoom);
  else if (arrow) moveCursor(panel, arrow, event);
  else if (panel && (key === "Enter" || key === " ")) select(cursorRegion());
  else if (key === "Escape") {
    abandonGesture();
    placeCursor(cursor.head);
  } else return false;
  return true;
}

function connectKeys(panels) {
  const showCursor = (panel) => {
    recallCursor(panel);
    state.device = "keys";
    point(cursorRegion());
  };
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return; // the browser's own
    const panel = panels.find(({ canvas }) => canvas === event.target);
    if (panel) recallCursor(panel);
    if (!obey(event, panel)) return;
    event.preventDefault();
    if (panel) showCursor(panel);
    else update({});
  });
  addEventListener("keyup", ({ key }) => key === "Tab" && update({ device: "keys" }));
  for (const panel of panels) {
    panel.canvas.onfocus = () => !gesture && panel.canvas.matches(":focus-visible") && showCursor(panel);
    panel.canvas.onblur = () => point(null);
  }
}
