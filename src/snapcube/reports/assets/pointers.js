// Mouse, pen and fingers on the pictures. One gesture spans all panels, since a pinch may straddle two.

const SLACK = { mouse: 4, touch: 10 }; // screen pixels that a click or tap may move
const WHEEL_PER_DOUBLING = 300;
const TRACKPAD_PER_DOUBLING = 70; // browsers report a pinch on a trackpad as a wheel with Ctrl

const pressed = new Map(); // where on the screen each pointer that is down was last seen
let gesture = null; // from the first pointer down to the last one up

const screenPoint = ({ clientX, clientY }) => ({ x: clientX, y: clientY });
const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
const deviceOf = (event) => (event.pointerType === "mouse" ? "mouse" : "touch");

/** Until a tool is chosen, a mouse selects and a finger pans. */
const dragPans = (device) => (state.tool ? state.tool === "pan" : device === "touch");

function connectPointers(panels) {
  panels.forEach(connectCanvas);
  addEventListener("pointerdown", (event) => {
    // A second finger makes a pinch, even if it lands beside the pictures.
    if (gesture && (pressed.size > 1 || !event.isPrimary)) Object.assign(gesture, { pans: true, selects: false });
    state.device = deviceOf(event);
  });
}

function connectCanvas(panel) {
  const { canvas } = panel;
  canvas.onpointerdown = (event) => press(panel, event);
  canvas.onpointermove = (event) => (pressed.has(event.pointerId) ? drag(event) : hover(panel, event));
  canvas.onpointerup = release;
  canvas.onpointercancel = canvas.onlostpointercapture = lift;
  canvas.oncontextmenu = abandonGesture;
  canvas.onpointerleave = () => point(null);
  canvas.onwheel = (event) => {
    event.preventDefault();
    const doublings = -event.deltaY / (event.ctrlKey ? TRACKPAD_PER_DOUBLING : WHEEL_PER_DOUBLING);
    zoomBy(2 ** clamp(doublings, -2, 2), panel.pointAt(screenPoint(event)));
    update({});
  };
}

function hover(panel, event) {
  if (gesture) return;
  const here = panel.pointAt(screenPoint(event));
  state.device = deviceOf(event);
  point(regionWithin(here, here));
}

function press(panel, event) {
  if (event.button > 1) return;
  const [from, device, middle] = [screenPoint(event), deviceOf(event), event.button === 1];
  if (middle) event.preventDefault(); // or Windows starts to scroll
  panel.canvas.setPointerCapture(event.pointerId);
  pressed.set(event.pointerId, from);
  const pans = dragPans(device) || event.shiftKey || middle;
  gesture ??= { panel, from, start: panel.pointAt(from), pans, selects: !middle, moved: false };
  update({ device, pointed: null });
}

function drag(event) {
  const here = screenPoint(event);
  gesture.moved ||= pressed.size > 1 || distance(here, gesture.from) > SLACK[deviceOf(event)];
  if (!gesture.moved) return;
  const before = grip();
  pressed.set(event.pointerId, here);
  if (gesture.pans) follow(before, grip());
  else point(chosenRegion(event));
}

/** The centre of the pressed pointers, and their mean distance from it. */
function grip() {
  const points = [...pressed.values()];
  const mean = (of) => points.reduce((sum, point) => sum + of(point), 0) / points.length;
  const centre = { x: mean(({ x }) => x), y: mean(({ y }) => y) };
  return { ...centre, spread: mean((point) => distance(point, centre)) };
}

/** Keep what lay under the pointers under them. */
function follow(before, after) {
  const { panel } = gesture;
  if (before.spread && after.spread) zoomBy(after.spread / before.spread, panel.pointAt(before));
  panBy((before.y - after.y) / panel.scale, (before.x - after.x) / panel.scale);
  update({});
}

/** What the gesture would keep if it ended here: the pixel first pressed, the rectangle dragged, or nothing. */
function chosenRegion(event) {
  const { panel, start, pans, selects, moved } = gesture;
  if (!selects || (pans && moved)) return null;
  return regionWithin(start, moved ? panel.pointAt(screenPoint(event)) : start);
}

function release(event) {
  if (!pressed.has(event.pointerId)) return;
  drag(event);
  const region = chosenRegion(event);
  lift(event);
  if (!region) return;
  placeCursor({ row: region.top, column: region.left });
  select(region);
}

function lift({ pointerId }) {
  if (!pressed.delete(pointerId)) return;
  if (!pressed.size) gesture = null;
  point(null);
}

function abandonGesture() {
  pressed.clear();
  gesture = null;
  point(null);
}
