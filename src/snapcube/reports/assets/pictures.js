// Cubes as pictures. A band of null stands for all bands, and `limit` is the value at the top of the scale.

const SRGB_STEPS = 8191;
const SRGB = Uint8ClampedArray.from({ length: SRGB_STEPS + 1 }, (_, step) => {
  const linear = step / SRGB_STEPS;
  return 255 * (linear <= 0.0031308 ? 12.92 * linear : 1.055 * linear ** (1 / 2.4) - 0.055);
});

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const encodeSrgb = (linear) => SRGB[Math.round(clamp(linear, 0, 1) * SRGB_STEPS)];

const GREYS = Array.from({ length: 65 }, (_, step) => Array(3).fill(encodeSrgb(step / 64)));

const valueLimit = (band) => (band === null ? scene.white : scene.valueLimits[band]);

/** Never so low that the page's own rounding of the values would fill the scale. */
function errorLimit(band) {
  const steps = scene.cubes.flatMap(({ steps }) => (band === null ? steps : [steps[band]]));
  return steps.reduce((limit, step) => Math.max(limit, 2 * step), scene.errorLimits.at(band ?? -1));
}

function cubePicture(cube, band, limit) {
  if (band === null) {
    cube.rgb ??= [0, 1, 2].map((channel) =>
      scene.rgbWeights.reduce((sums, rgb, i) => accumulate(sums, cube, i, rgb[channel]), new Float32Array(pixels)),
    );
    return paint((i, channel) => encodeSrgb(cube.rgb[channel][i] / limit));
  }
  const values = accumulate(new Float32Array(pixels), cube, band, 1 / limit);
  return paint((i) => encodeSrgb(values[i]));
}

function errorPicture(cube, reference, band, limit) {
  const errors = band === null ? (cube.meanError ??= meanError(cube, reference)) : bandError(cube, reference, band);
  const scale = 255 / limit;
  return paint((i, channel) => scene.errorColours[Math.min(Math.round(errors[i] * scale), 255)][channel]);
}

function bandError(cube, reference, band) {
  const errors = accumulate(accumulate(new Float32Array(pixels), cube, band, 1), reference, band, -1);
  for (let i = 0; i < errors.length; i++) errors[i] = Math.abs(errors[i]);
  return errors;
}

function meanError(cube, reference) {
  const means = new Float32Array(pixels);
  for (let band = 0; band < bands; band++) {
    const errors = bandError(cube, reference, band);
    for (let i = 0; i < means.length; i++) means[i] += errors[i] / bands;
  }
  return means;
}

function paint(byteAt) {
  const image = new ImageData(columns, rows);
  const bytes = image.data.fill(255);
  for (let i = 0; i < pixels; i++) {
    for (let channel = 0; channel < 3; channel++) bytes[4 * i + channel] = byteAt(i, channel);
  }
  const picture = new OffscreenCanvas(columns, rows);
  picture.getContext("2d").putImageData(image, 0, 0);
  return picture;
}
