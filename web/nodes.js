// The map of nodes and their GPUs. It is a canvas, since 5,000 nodes have 40,000 of them.
import { Refusal, ask } from "./api.js";
import { colourOf, swatch } from "./colours.js";
import { byId, fill, html, quoted, say } from "./dom.js";
import { counted, number } from "./words.js";

/** @typedef {[queue: number | null, gpus: number, device?: number]} Holding */
/** @typedef {{name: string, model: number | null, gpus: number, unavailable?: true, held: Holding[]}} MapNode */
/** @typedef {{total: number, nodes: MapNode[], queues: string[], models: string[]}} Nodes */
/** @typedef {{namespace: string, name: string, queue?: string, gpus: number, devices?: number[], leaving?: true}} Pod */

/** Tiles shrink as the nodes grow in number. A label is the height of the node's name. */
const TILE_SIZES = [
  { upTo: 96, width: 98, height: 50, margin: 5, gap: 2, label: 16 },
  { upTo: 700, width: 44, height: 25, margin: 3, gap: 1, label: 0 },
  { upTo: Infinity, width: 14, height: 8, margin: 1, gap: 0, label: 0 },
];
const FAINT = "40"; // an alpha, to follow a colour of six hex digits
const MOST_CELLS = 64;
const TALLEST_CANVAS = 16000;

/**
 * The parts of each cell that are held: whole GPUs first, and then the shared ones. A node with
 * more GPUs than cells is drawn in proportion.
 * @param {MapNode} node
 */
function cellsOf(node) {
  const count = Math.min(Math.ceil(node.gpus), MOST_CELLS);
  /** @type {{queue: number | null, part: number}[][]} */
  const cells = [];
  let lastDevice;
  for (const [queue, gpus, device] of node.held) {
    if (device === undefined) {
      const whole = Math.min(Math.round((gpus * count) / node.gpus), count);
      for (let i = 0; i < whole; i++) cells.push([{ queue, part: 1 }]);
    } else if (device === lastDevice) cells[cells.length - 1].push({ queue, part: gpus });
    else cells.push([{ queue, part: gpus }]);
    lastDevice = device;
  }
  while (cells.length < count) cells.push([]);
  return cells.slice(0, count);
}

/** The end of a name tells nodes apart. @param {CanvasRenderingContext2D} pen @param {string} name @param {number} width */
function fitting(pen, name, width) {
  let kept = name.slice(-24);
  if (kept === name && pen.measureText(name).width <= width) return name;
  while (kept && pen.measureText(`…${kept}`).width > width) kept = kept.slice(1);
  return `…${kept}`;
}

/** @param {Pod} pod */
function podLine(pod) {
  const shared = pod.devices ? ` of GPU ${pod.devices.join(", ")}` : "";
  const amount = shared ? number(pod.gpus) + shared : counted(pod.gpus, "GPU");
  return html("li", { title: pod.queue ? `Queue ${pod.queue}` : "Outside any queue" },
    swatch(pod.queue), quoted(`${pod.namespace}/${pod.name}`),
    html("small", {}, pod.leaving ? `${amount}, leaving` : amount));
}

export class NodeMap {
  /** @type {Nodes} */
  #answer = { total: 0, nodes: [], queues: [], models: [] };
  /** @type {import("./queues.js").Choice} */
  #choice = null;
  /** @type {MapNode[]} */
  #shown = [];
  #tile = TILE_SIZES[0];
  #columns = 1;
  #chosenName = "";
  #map = byId("map");
  #canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
  #filter = /** @type {HTMLInputElement} */ (byId("node-filter"));

  constructor() {
    let width = 0;
    new ResizeObserver(() => {
      if (width !== this.#map.clientWidth) requestAnimationFrame(() => this.draw());
      width = this.#map.clientWidth;
    }).observe(this.#map);
    this.#filter.addEventListener("input", () => this.draw());
    this.#map.addEventListener("keydown", (event) => this.#onKey(event));
    this.#canvas.addEventListener("click", (event) => this.#chooseNode(this.#placeUnder(event)));
    this.#canvas.addEventListener("pointermove", (event) => {
      this.#canvas.title = this.#shown[this.#placeUnder(event)]?.name ?? "";
    });
  }

  /** @param {Nodes} answer @param {import("./queues.js").Choice} choice */
  show(answer, choice) {
    this.#answer = answer;
    this.#choice = choice;
    this.draw();
  }

  draw() {
    const { nodes, models, total } = this.#answer;
    const wanted = this.#filter.value.trim().toLowerCase();
    const shown = nodes.filter((node) =>
      `${node.name} ${models[node.model ?? -1] ?? ""}`.toLowerCase().includes(wanted));
    const tile = TILE_SIZES.find((size) => shown.length <= size.upTo) ?? this.#tile;
    const room = this.#map.clientWidth;

    this.#shown = shown;
    this.#columns = Math.max(1, Math.floor(room / tile.width));
    this.#tile = { ...tile, width: Math.max(tile.width, Math.floor(room / this.#columns)) };
    say(byId("node-count"), `${shown.length < total ? `${number(shown.length)} of ` : ""}${number(total)} with GPUs`);
    if (!shown.some((node) => node.name === this.#chosenName)) this.#chosenName = shown[0]?.name ?? "";
    this.#paint();
    this.#showChosen();
  }

  #paint() {
    const canvas = this.#canvas;
    const tile = this.#tile;
    const width = this.#columns * tile.width;
    const height = Math.ceil(this.#shown.length / this.#columns) * tile.height;
    const density = Math.min(devicePixelRatio, TALLEST_CANVAS / height);
    const style = getComputedStyle(canvas);
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

    canvas.width = width * density;
    canvas.height = height * density;
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
    pen.scale(density, density);
    pen.font = `11px ${style.fontFamily}`;

    const [free, soft, bad] = ["--free", "--soft", "--bad"].map((name) => style.getPropertyValue(name));
    const inks = [null, ...this.#answer.queues].map((queue) => {
      const colour = style.getPropertyValue(colourOf(queue));
      const chosen = this.#choice?.names.has(queue ?? "") ?? true;
      return chosen ? colour : `${colour}${FAINT}`;
    });
    // Setting a colour costs more than filling a cell.
    let colourInUse = "";
    const use = (/** @type {string} */ colour) => {
      if (colour !== colourInUse) pen.fillStyle = colourInUse = colour;
    };

    pen.strokeStyle = bad;

    for (const [place, node] of this.#shown.entries()) {
      const left = (place % this.#columns) * tile.width + tile.margin;
      const top = Math.floor(place / this.#columns) * tile.height + tile.margin;
      const inner = { width: tile.width - 2 * tile.margin, height: tile.height - 2 * tile.margin - tile.label };
      const cells = cellsOf(node);
      const across = tile.label ? (cells.length > 32 ? 16 : 8) : Math.max(4, Math.ceil(Math.sqrt(2 * cells.length)));
      const down = Math.max(tile.label ? 1 : 2, Math.ceil(cells.length / across));
      const stepX = Math.floor((inner.width + tile.gap) / across) || inner.width / across;
      const stepY = Math.floor((inner.height + tile.gap) / down) || inner.height / down;

      for (const [i, parts] of cells.entries()) {
        const x = left + (i % across) * stepX;
        let bottom = top + tile.label + (Math.floor(i / across) + 1) * stepY - tile.gap;
        if (parts[0]?.part !== 1) {
          use(free);
          pen.fillRect(x, bottom, stepX - tile.gap, tile.gap - stepY);
        }
        for (const { queue, part } of parts) {
          use(inks[(queue ?? -1) + 1]);
          pen.fillRect(x, bottom, stepX - tile.gap, part * (tile.gap - stepY));
          bottom += part * (tile.gap - stepY);
        }
      }
      if (tile.label) {
        use(node.unavailable ? bad : soft);
        pen.fillText(fitting(pen, node.name, inner.width), left, top + 11);
      }
      if (node.unavailable) {
        pen.beginPath();
        pen.moveTo(left, top + tile.label + inner.height);
        pen.lineTo(left + across * stepX - tile.gap, top + tile.label);
        pen.stroke();
      }
    }
  }

  #chosenPlace() {
    return this.#shown.findIndex((node) => node.name === this.#chosenName);
  }

  /** @param {MouseEvent} event */
  #placeUnder(event) {
    const { width, height } = this.#tile;
    return Math.floor(event.offsetY / height) * this.#columns + Math.floor(event.offsetX / width);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const at = this.#chosenPlace();
    /** @type {Record<string, number>} */
    const targets = {
      ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - this.#columns, ArrowDown: at + this.#columns,
      Home: 0, End: this.#shown.length - 1,
    };
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    this.#chooseNode(targets[event.key]);
  }

  /** @param {number} place */
  #chooseNode(place) {
    if (!this.#shown[place]) return;
    this.#chosenName = this.#shown[place].name;
    this.#showChosen();
    byId("cursor").scrollIntoView({ block: "nearest" });
  }

  #showChosen() {
    const place = this.#chosenPlace();
    const { width, height } = this.#tile;
    const cursor = byId("cursor");

    cursor.hidden = place < 0;
    Object.assign(cursor.style, {
      left: `${(place % this.#columns) * width}px`,
      top: `${Math.floor(place / this.#columns) * height}px`,
      width: `${width}px`,
      height: `${height}px`,
    });
    void this.describe();
  }

  /** Lists the pods of the chosen node, which may change though the map does not. */
  async describe() {
    const node = this.#shown[this.#chosenPlace()];
    if (!node) {
      fill(byId("node"), html("p", {}, this.#answer.total ? "No node matches." : "No node has GPUs."));
      return;
    }

    const used = node.held.reduce((sum, holding) => sum + holding[1], 0);
    const facts = [this.#answer.models[node.model ?? -1], `${number(used)} of ${counted(node.gpus, "GPU")} in use`,
      node.unavailable && "It takes no new pods."];
    /** @type {HTMLElement[]} */
    const lines = await ask(`node?name=${encodeURIComponent(node.name)}`).then(
      (answer) => answer.pods.map(podLine),
      (error) => [html("li", {}, error instanceof Refusal ? error.message : "Its pods could not be fetched.")]);
    if (node.name !== this.#chosenName) return;
    fill(byId("node"), html("h3", {}, quoted(node.name)),
      ...facts.map((fact) => fact && html("p", {}, quoted(fact))), html("ul", {}, ...lines));
  }
}
