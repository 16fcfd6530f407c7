// A queue has one colour all over the page, and keeps it while the page is open.
import { html } from "./dom.js";

const PALETTE_SIZE = 10;

/** @type {Map<string, string>} */
const queueColours = new Map();

/** The name of a property of the style sheet. @param {string | null | undefined} queue */
export function colourOf(queue) {
  if (!queue) return "--outside";
  const colour = queueColours.get(queue) ?? `--q${queueColours.size % PALETTE_SIZE}`;
  queueColours.set(queue, colour);
  return colour;
}

/** @param {string | null | undefined} queue */
export function swatch(queue) {
  return html("i", { class: "key", "--colour": `var(${colourOf(queue)})` });
}
