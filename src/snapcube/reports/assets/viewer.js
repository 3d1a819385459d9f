// The page: its state, its controls, and what they redraw.

const PSNR_COLOUR = "#c9d1dc"; // colours belong to the selections
const PHONE = matchMedia("(max-width: 560px)"); // as in viewer.css

const cubes = await unpackCubes();
const [reference, ...others] = cubes;
const panels = [];
const state = {
  band: scene.band ?? Math.floor(bands / 2),
  inColour: scene.band === null,
  gain: 1,
  tool: null, // "select" or "pan", once chosen
  device: matchMedia("(pointer: coarse)").matches ? "touch" : "mouse", // the last one used, which may be "keys"
  selections: [],
  singled: null, // the selection that is pointed at in the list
  pointed: null, // like a selection, but follows the pointer or the cursor
};

const shownBand = () => (state.inColour ? null : state.band);

// Redrawing

function update(changes) {
  Object.assign(state, changes);
  const changed = (...keys) => keys.some((key) => key in changes);
  if (changed("band", "inColour", "gain")) for (const panel of panels) panel.show(shownBand(), state.gain);
  if (changed("band", "inColour", "selections")) listSelections(shownBand());
  showControls();
  draw();
}

function draw() {
  const marks = [...state.selections, state.pointed]
    .filter(Boolean)
    .map((mark) => ({ ...mark, faint: state.singled !== null && mark !== state.singled }));
  for (const panel of panels) panel.draw(marks);
  const spectra = marks.flatMap(({ spectra, colour, number, faint }) =>
    spectra.map((values, i) => ({ values, colour, faint, dashes: dashesOf(i), badge: i === 0 && number })),
  );
  drawChart($("spectra"), spectra, shownBand(), spectra.length ? [0] : [0, scene.white]);
  const psnrs = scene.scores.map(({ psnr_per_band: values }, i) => {
    return { values, colour: PSNR_COLOUR, dashes: dashesOf(i + 1), badge: letterOf(i + 1) };
  });
  if (psnrs.length) drawChart($("psnr"), psnrs, shownBand());
}

function showControls() {
  const panning = dragPans(state.device);
  document.body.dataset.device = state.device;
  $("show-colour").ariaPressed = state.inColour;
  $("show-band").ariaPressed = !state.inColour;
  $("tool-select").ariaPressed = !panning;
  $("tool-pan").ariaPressed = panning;
  $("panels").classList.toggle("panning", panning);
  $("panels").classList.toggle("swipe-scrolls", dragPans("touch") && viewport.zoom === 1);
  $("band").value = state.band;
  $("band").classList.toggle("idle", state.inColour);
  $("band").ariaValueText = $("band-label").value = state.inColour ? "all bands" : scene.bandLabels[state.band];
  $("download").disabled = $("clear").disabled = !state.selections.length;
  $("cursor").textContent = state.pointed ? describeRegion(state.pointed.region) : "";
}

// Built once

function describeScene() {
  const named = others.length ? others : cubes;
  document.title = $("title").textContent = named.length > 2 ? `${named.length} cubes` : named.map(({ name }) => name).join(", ");
  const span = [...new Set([scene.bandLabels[0], scene.bandLabels.at(-1)])].join(" to ");
  $("shape").textContent = `${scene.shape.join(" × ")} · ${span}`;
  $("reduced").hidden = scene.stride === 1;
  $("reduced").textContent = `Reduced for display to ${rows} × ${columns}: one row and column in ${scene.stride}`;
  $("show-colour").textContent = scene.trueColour ? "True colour" : "False colour";
  $("band").max = bands - 1;
  $("band").style.backgroundImage = gradient(scene.tints);
  const tolerance = Math.max(...cubes.flatMap(({ steps }) => steps)) / 2;
  $("precision").textContent = `Values are in the cube's units, to about ±${tolerance.toExponential(1)}.`;
}

function addPanel(index, caption, contents) {
  const panel = new Panel(cubeName(index, caption), contents);
  panel.figure.style.setProperty("--cube", index);
  $("panels").append(panel.figure);
  panels.push(panel);
}

function addPanels() {
  $("panels").style.setProperty("--cubes", cubes.length);
  $("panels").style.setProperty("--aspect", rows / columns);
  $("panels").classList.toggle("single", !others.length);
  cubes.forEach((cube, i) => {
    const render = (band, limit) => cubePicture(cube, band, limit);
    addPanel(i, cube.label, { render, limitOf: valueLimit, shades: GREYS });
  });
  others.forEach((cube, i) => {
    const render = (band, limit) => errorPicture(cube, reference, band, limit);
    addPanel(i + 1, `Error of ${cube.label}`, { render, limitOf: errorLimit, shades: scene.errorColours, isError: true });
  });
}

function addComparison() {
  $("psnr-card").hidden = $("scores-card").hidden = false;
  $("against").append("against ", cubeName(0));
  $("scoring").textContent = scene.scoring;
  $("scores").hidden = !scene.scores.length;
  scene.scores.forEach(({ psnr, ssim, sam }, i) => {
    const cells = [cubeName(i + 1), `${psnr.toFixed(2)} dB`, ssim.toFixed(4), `${sam.toFixed(2)}°`];
    $("scores").tBodies[0].append(element("tr", "", ...cells.map((cell) => element("td", "", cell))));
    $("psnr-legend").append(legendEntry(i + 1));
  });
  if (!scene.scores.length) $("psnr").replaceWith(element("p", "muted", scene.scoring));
  PHONE.onchange = () => (PHONE.matches ? $("scores-card").after($("psnr-card")) : $("panels").prepend($("psnr-card")));
  PHONE.onchange();
}

function connectControls() {
  const zoom = (factor) => () => {
    zoomBy(factor);
    update({});
  };
  $("zoom-in").onclick = zoom(2);
  $("zoom-out").onclick = zoom(0.5);
  $("zoom-fit").onclick = zoom(0);
  $("show-colour").onclick = () => update({ inColour: true });
  $("show-band").onclick = () => update({ inColour: false });
  $("band").oninput = $("band").onclick = ({ target }) => update({ band: target.valueAsNumber, inColour: false });
  $("exposure").oninput = ({ target }) => update({ gain: 2 ** target.valueAsNumber });
  $("tool-select").onclick = () => update({ tool: "select" });
  $("tool-pan").onclick = () => update({ tool: "pan" });
  $("clear").onclick = () => update({ selections: [], singled: null });
  $("download").onclick = () => {
    const href = `data:text/csv;charset=utf-8,${encodeURIComponent(toCsv(state.selections).toWellFormed())}`;
    Object.assign(element("a", ""), { href, download: "spectra.csv" }).click();
  };
  connectPointers(panels);
  connectKeys(panels);
  const resizes = new ResizeObserver(draw);
  for (const resized of [$("spectra-card"), $("psnr-card"), ...panels.map(({ canvas }) => canvas)]) resizes.observe(resized);
}

describeScene();
addPanels();
$("legend").append(...cubes.map(({ name }, i) => legendEntry(i, name)));
if (others.length) addComparison();
connectControls();
update(state);
if (scene.region) select(keptRegion(scene.region));
document.body.ariaBusy = false;
