// GPUs in use over time, stacked by queue, from the ledger.
import { Refusal, ask } from "./api.js";
import { colourOf, swatch } from "./colours.js";
import { button, byId, fill, html, quoted, svg } from "./dom.js";
import { clock, day, number, roughly, shortNumber } from "./words.js";

/** @typedef {{queue: string, gpus: number[]}} Series */
/** @typedef {{from: string, stepSeconds: number, series: Series[], ledger: {problem?: string}}} Usage */

const POINTS = 120;
const MOST_BANDS = 10;
const DAY_SECONDS = 86400;
const SHORTEST_SECONDS = 60;
/** "Fit" is the last day, less the time before anything ran. */
const PERIODS = { Fit: DAY_SECONDS, "1 h": 3600, "24 h": DAY_SECONDS, "7 d": 7 * DAY_SECONDS, "30 d": 30 * DAY_SECONDS };
const PLOT_MARGIN = { left: 38, right: 4, top: 16, bottom: 20 };

/** @param {number[]} numbers */
const sumOf = (numbers) => numbers.reduce((sum, each) => sum + each, 0);
/** @param {Series[]} series */
const totalsOf = (series) => Array.from({ length: POINTS }, (_, at) => sumOf(series.map((each) => each.gpus[at])));

/** The largest queues by name, and then the rest as one. @param {Series[]} series */
function bandsOf(series) {
  const ranked = series.map((each) => ({ ...each, size: sumOf(each.gpus) })).sort((a, b) => b.size - a.size);
  const bands = ranked.slice(0, MOST_BANDS).sort((a, b) => a.queue.localeCompare(b.queue));
  const rest = ranked.slice(MOST_BANDS);
  return rest.length ? [...bands, { queue: "", gpus: totalsOf(rest) }] : bands;
}

/** A round step that divides the height in at most five. @param {number} height */
function gridStep(height) {
  const power = 10 ** Math.floor(Math.log10(height / 5));
  return power * ([1, 2, 5].find((factor) => 5 * factor * power >= height) ?? 10);
}

export class UsageChart {
  /** @type {keyof PERIODS} */
  #period = "Fit";
  /** @type {Usage | null} */
  #usage = null;
  /** @type {import("./queues.js").Choice} */
  #choice = null;
  #capacity = 0;
  #firstUseMs = 0;
  #dueMs = 0;
  #at = POINTS - 1;
  #chart = byId("chart");

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(this.#chart);
    this.#chart.addEventListener("pointermove", (event) => {
      const { left, width } = this.#chart.getBoundingClientRect();
      const across = (event.clientX - left - PLOT_MARGIN.left) / (width - PLOT_MARGIN.left - PLOT_MARGIN.right);
      this.#point(Math.round(across * (POINTS - 1)));
    });
    this.#chart.addEventListener("pointerleave", () => this.#point(POINTS));
    this.#chart.addEventListener("keydown", (event) => {
      const target = { ArrowLeft: this.#at - 1, ArrowRight: this.#at + 1, Home: 0, End: POINTS }[event.key];
      if (target === undefined || event.altKey) return;
      event.preventDefault();
      this.#point(target);
    });
    this.#showPeriods();
  }

  /** @param {number} capacity @param {import("./queues.js").Choice} choice */
  show(capacity, choice) {
    this.#capacity = capacity;
    this.#choice = choice;
    this.#draw();
  }

  /** Asks only when the picture can have changed: a long period is costly and moves slowly. */
  async refresh() {
    if (Date.now() < this.#dueMs) return;
    const period = this.#period;
    const fitted = Math.max(SHORTEST_SECONDS, Math.ceil((Date.now() - this.#firstUseMs) / 1000));
    const seconds = period === "Fit" ? Math.min(PERIODS.Fit, fitted) : PERIODS[period];
    /** @type {Usage} */
    let usage;
    try {
      usage = await ask(`usage/series?since=${seconds}s&points=${POINTS}`);
    } catch (error) {
      if (error instanceof Refusal) fill(byId("readout"), html("li", { class: "trouble" }, error.message));
      return;
    }
    if (period !== this.#period) return;

    const first = totalsOf(usage.series).findIndex((gpus) => gpus > 0);
    const idleSteps = first < 0 ? POINTS - 1 : first;
    if (period === "Fit" && idleSteps > POINTS / 4 && seconds > SHORTEST_SECONDS) {
      this.#firstUseMs = Date.now() - (POINTS - idleSteps) * usage.stepSeconds * 1000;
      await this.refresh();
      return;
    }
    this.#usage = usage;
    this.#dueMs = Date.now() + Math.min(usage.stepSeconds, 60) * 1000;
    this.#draw();
  }

  #showPeriods() {
    const periods = /** @type {(keyof PERIODS)[]} */ (Object.keys(PERIODS));
    fill(byId("periods"), ...periods.map((period) =>
      button({ "data-key": period, "aria-pressed": period === this.#period }, () => {
        this.#period = period;
        this.#dueMs = 0;
        this.#showPeriods();
        void this.refresh();
      }, period)));
  }

  /** @param {number} at */
  #point(at) {
    this.#at = Math.max(0, Math.min(POINTS - 1, at));
    this.#draw();
  }

  #draw() {
    const usage = this.#usage;
    const { clientWidth: width, clientHeight: height } = this.#chart;
    if (!usage || !width) return;

    const bands = bandsOf(usage.series.filter((each) => this.#choice?.names.has(each.queue) ?? true));
    const totals = totalsOf(bands);
    const capacity = this.#choice ? 0 : this.#capacity;
    const most = Math.max(1, capacity, ...totals);
    const { left, right, top, bottom } = PLOT_MARGIN;
    const x = (/** @type {number} */ at) => left + (at * (width - left - right)) / (POINTS - 1);
    const y = (/** @type {number} */ gpus) => height - bottom - (gpus * (height - top - bottom)) / most;
    const level = (/** @type {number} */ gpus) => ({ x1: left, x2: width - right, y1: y(gpus), y2: y(gpus) });
    const timeAt = (/** @type {number} */ at) => Date.parse(usage.from) + (at + 1) * usage.stepSeconds * 1000;
    const clockAt = (/** @type {number} */ at) => clock(timeAt(at), usage.stepSeconds < 5);
    const plot = svg("svg", { "aria-hidden": true });

    for (let gpus = 0; gpus <= most; gpus += gridStep(most)) {
      plot.append(svg("line", level(gpus)),
        svg("text", { x: left - 6, y: y(gpus) + 4, "text-anchor": "end" }, shortNumber(gpus)));
    }
    for (const [at, anchor] of /** @type {const} */ ([[0, "start"], [40, "middle"], [80, "middle"], [POINTS - 1, "end"]])) {
      const words = usage.stepSeconds * POINTS > 2 * DAY_SECONDS ? day(timeAt(at)) : clockAt(at);
      plot.append(svg("text", { x: x(at), y: height - 4, "text-anchor": anchor }, words));
    }
    let floor = totals.map(() => 0);
    for (const band of bands) {
      const roof = floor.map((gpus, at) => gpus + band.gpus[at]);
      const outline = (/** @type {number[]} */ edge) => edge.map((gpus, at) => `${x(at)},${y(gpus)}`);
      const points = [...outline(roof), ...outline(floor).reverse()].join(" ");
      plot.append(svg("polygon", { points, "--colour": `var(${colourOf(band.queue)})` }));
      floor = roof;
    }
    if (capacity) {
      plot.append(svg("line", { class: "capacity", ...level(capacity) }),
        svg("text", { x: width - right, y: y(capacity) - 5, "text-anchor": "end" }, `${number(capacity)} in the cluster now`));
    }
    if (this.#at < POINTS - 1) plot.append(svg("line", { class: "now", x1: x(this.#at), x2: x(this.#at), y1: top, y2: y(0) }));

    fill(this.#chart, plot);
    fill(byId("readout"),
      html("li", {}, bands.length ? `${day(timeAt(this.#at))}, ${clockAt(this.#at)}` : "Nothing ran in this period."),
      ...bands.map((band) => html("li", {}, swatch(band.queue), quoted(band.queue || "others"),
        html("b", {}, roughly(band.gpus[this.#at])))),
      usage.ledger.problem && html("li", { class: "trouble" }, `The ledger is failing: ${usage.ledger.problem}`));
  }
}
