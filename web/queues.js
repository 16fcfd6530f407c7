// The queue tree. Choosing a queue narrows the rest of the page to its subtree.
import { colourOf, swatch } from "./colours.js";
import { button, byId, fill, html, quoted } from "./dom.js";
import { counted, number } from "./words.js";

/**
 * @typedef {object} Queue
 * @property {string} name
 * @property {string} kind
 * @property {number} depth
 * @property {number | null} guarantee
 * @property {number | null} fairShare
 * @property {number} used
 * @property {number} borrowed
 * @property {number} requested
 * @property {string} [trouble]
 */
/** @typedef {{total: number, queues: Queue[]}} Queues */
/** @typedef {{key: string, name: string, names: Set<string>} | null} Choice */

const ROWS_AT_A_TIME = 100;
const DEEPEST_INDENT = 6;

/** @param {Queue} queue */
const keyOf = (queue) => `${queue.kind}/${queue.name}`;

/** @param {Queue[]} queues @param {number} at */
export function hasChildren(queues, at) {
  return queues[at + 1]?.depth > queues[at].depth;
}

/** @param {Queue[]} queues @param {string} key @returns {Choice} */
export function choiceOf(queues, key) {
  const at = queues.findIndex((queue) => keyOf(queue) === key);
  if (at < 0) return null;
  let end = at + 1;
  while (queues[end]?.depth > queues[at].depth) end++;
  return { key, name: queues[at].name, names: new Set(queues.slice(at, end).map((q) => q.name)) };
}

/** @param {Queue} queue @param {string} colour @param {number} scale */
function gauge(queue, colour, scale) {
  const percent = (/** @type {number} */ gpus) => `${Math.min(100, (100 * gpus) / scale)}%`;
  const mark = (/** @type {string} */ part, /** @type {number} */ from, length = 0) =>
    html("i", { class: part, "--from": percent(from), "--length": percent(length) });
  const within = queue.used - queue.borrowed;
  return html("div", { class: "bar", "--colour": `var(${colour})`, "aria-hidden": true },
    mark("within", 0, within),
    mark("borrowed", within, queue.borrowed),
    queue.guarantee ? mark("guarantee", queue.guarantee) : null,
    queue.fairShare ? mark("share", queue.fairShare) : null);
}

/** @param {number | null} gpus @param {string} [absent] @param {string} [emphasis] */
function figure(gpus, absent = "", emphasis = "") {
  return html("td", { class: gpus ? emphasis : "none" }, gpus === null ? absent : number(gpus));
}

export class QueueTree {
  /** @type {Set<string>} */
  #folded = new Set();
  #mostRows = ROWS_AT_A_TIME;
  #redraw = () => {};
  #choose;

  /** @param {(key: string) => void} choose */
  constructor(choose) {
    this.#choose = choose;
  }

  /** @param {Queues} answer @param {Choice} choice */
  show(answer, choice) {
    const { queues, total } = answer;
    const scale = queues.reduce((most, q) => Math.max(most, q.used, q.guarantee ?? 0, q.fairShare ?? 0), 1);
    const rows = [];
    let foldedAt = Infinity;
    let unshown = 0;

    this.#redraw = () => this.show(answer, choice);
    for (const [at, queue] of queues.entries()) {
      if (queue.depth > foldedAt) continue;
      foldedAt = this.#folded.has(keyOf(queue)) ? queue.depth : Infinity;
      if (rows.length === this.#mostRows) unshown++;
      else rows.push(this.#row(queue, hasChildren(queues, at), scale, choice));
    }

    const headings = ["Queue", "", "Guarantee", "Fair share", "Used", "Borrowed", "Requested"];
    const more = () => {
      this.#mostRows += ROWS_AT_A_TIME;
      this.#redraw();
    };
    fill(byId("queue-list"),
      rows.length
        ? html("table", { "aria-label": "Queues, in GPUs" },
          html("thead", {}, html("tr", {}, ...headings.map((words) => html("th", { scope: "col" }, words)))),
          html("tbody", {}, ...rows))
        : html("p", { class: "empty" }, "There are no queues yet."),
      unshown > 0 && button({ class: "more", "data-key": "more" }, more, `Show more (${number(unshown)} left)`),
      total > queues.length && html("p", { class: "empty" }, `${counted(total - queues.length, "more queue")} not listed.`));
  }

  /** @param {Queue} queue @param {boolean} isParent @param {number} scale @param {Choice} choice */
  #row(queue, isParent, scale, choice) {
    const key = keyOf(queue);
    const fold = () => {
      if (!this.#folded.delete(key)) this.#folded.add(key);
      this.#redraw();
    };
    const folding = { class: "fold", "data-key": `fold ${key}`, "aria-label": `Queues under ${queue.name}` };
    return html("tr", {},
      html("th", { scope: "row" },
        html("div", { class: "branch", "--depth": Math.min(queue.depth, DEEPEST_INDENT) },
          isParent ? button({ ...folding, "aria-expanded": !this.#folded.has(key) }, fold) : swatch(queue.name),
          button({ "data-key": key, title: queue.name, "aria-pressed": choice?.key === key }, () => this.#choose(key), quoted(queue.name)),
          queue.kind !== "Queue" && html("small", {}, queue.kind)),
        queue.trouble && html("p", { class: "trouble" }, quoted(queue.trouble))),
      html("td", { class: "gauge" }, gauge(queue, isParent ? "--outside" : colourOf(queue.name), scale)),
      figure(queue.guarantee, "all"),
      figure(queue.fairShare, "–"),
      figure(queue.used),
      figure(queue.borrowed, "", "notable"),
      figure(queue.requested));
  }
}
