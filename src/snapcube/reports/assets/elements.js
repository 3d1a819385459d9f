// Small parts of the page. Names enter it only as text nodes and attribute values.

const FAINT = 0.15; // the opacity of the other selections while one is singled out
const REFERENCE_DASHES = "0.5 4";

const $ = (id) => document.getElementById(id);
const shortNumber = (value, digits = 4) => String(Number(value.toPrecision(digits)));
const gradient = (colours) => `linear-gradient(90deg, ${[colours[0], ...colours].map((rgb) => `rgb(${rgb})`)})`;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function linePath(d, { colour, dashes, faint }) {
  const opacity = faint ? FAINT : 1;
  return svgElement("path", { d, class: "series", stroke: colour, "stroke-dasharray": dashes, opacity });
}

/** A, B, ... Z, AA, AB, ... */
function letterOf(index) {
  return (index < 26 ? "" : letterOf(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + (index % 26));
}

/** The reference is dotted and the next cube solid. Later ones are dashed, with ever more dots between the dashes. */
function dashesOf(index) {
  if (index === 0 && scene.cubes.length > 1) return REFERENCE_DASHES;
  if (index <= 1) return "none";
  return `${index % 2 ? 13 : 5} 5${" 0.5 4".repeat(Math.floor((index - 1) / 2))}`;
}

/** A cube's short label or other `text`, after its letter if there are several cubes. */
function cubeName(index, text = scene.cubes[index].label) {
  const node = Object.assign(element("span", "name", text), { title: scene.cubes[index].name });
  if (scene.cubes.length > 1) node.dataset.letter = letterOf(index);
  return node;
}

function legendEntry(index, text) {
  const sample = svgElement("svg", {}, linePath("M1,4H35", { colour: "currentColor", dashes: dashesOf(index) }));
  return element("li", "", sample, cubeName(index, text));
}
