// The kept pixels and regions: their colours, their spectra and their list.

const FIRST_COLOURS = ["#ffc857", "#5cc8ff", "#ff7b9c", "#7ee08a", "#b69cff", "#ff7f2a", "#19b8a6", "#f56bff"];
const GOLDEN_ANGLE = 180 * (3 - Math.sqrt(5));

/** Later colours step through hue and lightness by irrational shares of their ranges, and so never come round. */
function colourOf(number) {
  const lightness = 0.66 + 0.24 * ((number * Math.SQRT2) % 1);
  return FIRST_COLOURS[number - 1] ?? `oklch(${lightness} 0.13 ${(number * GOLDEN_ANGLE) % 360})`;
}

function measure(region, colour, number) {
  return { region, colour, number, spectra: cubes.map((cube) => meanSpectrum(cube, region)) };
}

/** Show a region's spectra without keeping them. */
function point(region) {
  update({ pointed: region && measure(region, "#ffffff") });
}

function select(region) {
  if (state.selections.some((kept) => describeRegion(kept.region) === describeRegion(region))) return;
  const number = (state.selections.at(-1)?.number ?? 0) + 1;
  update({ selections: [...state.selections, measure(region, colourOf(number), number)], pointed: null, singled: null });
  $("selections").scrollTop = $("selections").lastChild.offsetTop;
}

function deselect(selection) {
  const index = state.selections.indexOf(selection);
  update({ selections: state.selections.toSpliced(index, 1), singled: null });
  if (state.device !== "keys") return;
  const buttons = $("selections").querySelectorAll("button");
  (buttons[index] ?? buttons[index - 1] ?? panels[0].canvas).focus(); // the focused button is gone
}

/** Each cube's value in the band shown, or its mean over bands in colour. */
function readout(spectra, band) {
  const entries = spectra.flatMap((spectrum, i) => {
    const value = band === null ? spectrum.reduce((a, b) => a + b) / bands : spectrum[band];
    const where = band === null ? ", mean of bands" : ` at ${scene.bandLabels[band]}`;
    return [element("dt", "", cubeName(i), where), element("dd", "value", shortNumber(value))];
  });
  return element("dl", "", ...entries);
}

function listSelections(band) {
  const items = state.selections.map((selection) => {
    const badge = element("b", "", selection.number);
    badge.style.background = selection.colour;
    const remove = Object.assign(element("button", "", "×"), { ariaLabel: `Remove ${selection.number}` });
    remove.onclick = () => deselect(selection);
    const place = element("span", "place", describeRegion(selection.region));
    const item = element("li", "", badge, place, remove, readout(selection.spectra, band));
    item.tabIndex = -1; // a tap focuses it
    item.onpointerenter = item.onfocus = remove.onfocus = () => update({ singled: selection });
    item.onpointerleave = item.onblur = remove.onblur = () => update({ singled: null });
    return item;
  });
  $("selections").replaceChildren(...items);
}
