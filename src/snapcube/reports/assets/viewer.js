// The page: its state, its controls, and what they redraw. Names enter it only as text nodes.

const COLOURS = ["#ffc857", "#5cc8ff", "#ff7b9c", "#7ee08a", "#b69cff", "#ff9f5a", "#5ee0d0"];
const DASHES = ["none", "8 5", "12 4 1 4", "4 4", "16 6"];
const REFERENCE_DASHES = "0.5 4";

const $ = (id) => document.getElementById(id);
const cycle = (list, index) => list[index % list.length];
const gradient = (colours) => `linear-gradient(90deg, ${[colours[0], ...colours].map((rgb) => `rgb(${rgb})`)})`;

const cubes = await unpackCubes();
const [reference, ...others] = cubes;
const panels = [];
const state = {
  band: scene.band ?? Math.floor(bands / 2),
  inColour: scene.band === null,
  gain: 1,
  panning: false,
  selections: [],
  pointed: null, // like a selection, but follows the pointer
};

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function dashesOf(cube) {
  return cube === reference && others.length ? REFERENCE_DASHES : cycle(DASHES, Math.max(others.indexOf(cube), 0));
}

function measure(region, colour, number) {
  return { region, colour, number, spectra: cubes.map((cube) => meanSpectrum(cube, region)) };
}

function select(region) {
  const count = state.selections.at(-1)?.number ?? 0;
  update({ selections: [...state.selections, measure(region, cycle(COLOURS, count), count + 1)], pointed: null });
}

// Redrawing

function update(changes) {
  Object.assign(state, changes);
  const changed = (...keys) => keys.some((key) => key in changes);
  if (changed("band", "inColour", "gain")) renderPictures();
  if (changed("band", "selections")) listSelections();
  showControls();
  draw();
}

function renderPictures() {
  for (const panel of panels) panel.picture = panel.render(state.inColour ? null : state.band, state.gain);
  for (const limit of document.querySelectorAll(".limit")) {
    limit.textContent = shortNumber(scene.errorLimit / state.gain, 2);
  }
}

function draw() {
  const marks = [...state.selections, state.pointed].filter(Boolean);
  for (const panel of panels) panel.draw(marks);
  const spectra = marks.flatMap(({ spectra, colour }) =>
    spectra.map((values, i) => ({ values, colour, dashes: dashesOf(cubes[i]) })),
  );
  drawChart($("spectra"), spectra, state.band, spectra.length ? [0] : [0, scene.valueLimit]);
  if (scene.scores.length) {
    const psnrs = scene.scores.map((scores, i) => ({ values: scores.psnr_per_band, colour: cycle(COLOURS, i) }));
    drawChart($("psnr"), psnrs, state.band);
  }
}

function showControls() {
  $("show-colour").ariaPressed = state.inColour;
  $("show-band").ariaPressed = !state.inColour;
  $("tool-select").ariaPressed = !state.panning;
  $("tool-pan").ariaPressed = state.panning;
  $("panels").classList.toggle("panning", state.panning);
  $("band").value = state.band;
  $("band").ariaValueText = $("band-label").value = scene.bandLabels[state.band];
  $("download").disabled = $("clear").disabled = !state.selections.length;
  $("cursor").textContent = state.pointed ? describeRegion(state.pointed.region) : "";
}

function listSelections() {
  const items = state.selections.map((selection) => {
    const badge = element("b", "", selection.number);
    badge.style.background = selection.colour;
    const values = selection.spectra.map((spectrum) => shortNumber(spectrum[state.band]));
    const value = element("span", "value muted", values.at(-1));
    value.title = cubes.map(({ name }, i) => `${name} at ${scene.bandLabels[state.band]}: ${values[i]}`).join("\n");
    const remove = Object.assign(element("button", "", "×"), { ariaLabel: `Remove ${selection.number}` });
    remove.onclick = () => update({ selections: state.selections.filter((other) => other !== selection) });
    return element("li", "", badge, element("span", "name", describeRegion(selection.region)), value, remove);
  });
  $("selections").replaceChildren(...items);
}

// Built once

function describeScene() {
  document.title = $("title").textContent = (others.length ? others : cubes).map(({ name }) => name).join(", ");
  const span = [...new Set([scene.bandLabels[0], scene.bandLabels.at(-1)])].join(" to ");
  $("shape").textContent = `${scene.shape.join(" × ")} · ${span}`;
  $("reduced").hidden = scene.stride === 1;
  $("reduced").textContent = `Reduced for display to ${rows} × ${columns}: one row and column in ${scene.stride}`;
  $("show-colour").textContent = scene.trueColour ? "True colour" : "False colour";
  $("band").max = bands - 1;
  $("band").style.background = gradient(scene.tints);
  const tolerance = Math.max(...cubes.flatMap(({ steps }) => steps)) / 2;
  $("precision").textContent = `Values are in the cube's units, to about ±${tolerance.toExponential(1)}.`;
}

function addPanel(name, detail, render) {
  const canvas = element("canvas", "");
  const caption = element("figcaption", "", Object.assign(element("span", "name", name), { title: name }), detail);
  $("panels").append(element("figure", "", caption, canvas));
  const app = {
    isPanning: () => state.panning,
    point: (region) => update({ pointed: region && measure(region, "#ffffff") }),
    select,
    moved: draw,
  };
  panels.push(new Panel(canvas, render, app));
}

function addPanels() {
  $("panels").style.gridTemplateColumns = `repeat(${cubes.length}, minmax(200px, 1fr))`;
  for (const cube of cubes) addPanel(cube.name, "", (band, gain) => cubePicture(cube, band, gain));
  for (const cube of others) {
    const colours = element("i", "");
    colours.style.background = gradient(scene.errorColours);
    const scale = element("span", "scale muted", "0", colours, element("span", "limit"));
    scale.title = "Absolute error of the band shown, or its mean over bands in colour";
    addPanel(`Error of ${cube.name}`, scale, (band, gain) => errorPicture(cube, reference, band, gain));
  }
}

function addComparison() {
  $("psnr-card").hidden = $("scores-card").hidden = false;
  $("against").textContent = `against ${reference.name}`;
  $("scoring").textContent = scene.scoring;
  $("scores").hidden = !scene.scores.length;
  scene.scores.forEach(({ psnr, ssim, sam }, i) => {
    const name = element("td", "name", others[i].name);
    name.style.color = cycle(COLOURS, i);
    const cells = [`${psnr.toFixed(2)} dB`, ssim.toFixed(4), `${sam.toFixed(2)}°`];
    $("scores").tBodies[0].append(element("tr", "", name, ...cells.map((text) => element("td", "", text))));
  });
  for (const cube of cubes) {
    const sample = svgElement("svg", {}, linePath("M1,4H27", { colour: "currentColor", dashes: dashesOf(cube) }));
    $("legend").append(element("li", "", sample, element("span", "name", cube.name)));
  }
}

function connectControls() {
  const zoom = (factor) => () => {
    zoomBy(factor);
    draw();
  };
  $("zoom-in").onclick = zoom(2);
  $("zoom-out").onclick = zoom(0.5);
  $("zoom-fit").onclick = zoom(0);
  $("show-colour").onclick = () => update({ inColour: true });
  $("show-band").onclick = () => update({ inColour: false });
  $("band").oninput = ({ target }) => update({ band: target.valueAsNumber, inColour: false });
  $("exposure").oninput = ({ target }) => update({ gain: 2 ** target.valueAsNumber });
  $("tool-select").onclick = () => update({ panning: false });
  $("tool-pan").onclick = () => update({ panning: true });
  $("clear").onclick = () => update({ selections: [] });
  $("download").onclick = () => {
    const href = `data:text/csv;charset=utf-8,${encodeURIComponent(toCsv(state.selections).toWellFormed())}`;
    Object.assign(element("a", ""), { href, download: "spectra.csv" }).click();
  };
  addEventListener("resize", draw);
}

describeScene();
addPanels();
if (others.length) addComparison();
connectControls();
update(state);
if (scene.region) select(keptRegion(scene.region));
document.body.ariaBusy = false;
