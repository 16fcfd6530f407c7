// Keeps the page up to date, and says so when it cannot.
import { Refusal, ask, hasToken, keepToken } from "./api.js";
import { byId, fill, html, say } from "./dom.js";
import { UsageChart } from "./history.js";
import { NodeMap } from "./nodes.js";
import { QueueTree, choiceOf, hasChildren } from "./queues.js";
import { clock, counted, number } from "./words.js";
import { showEvictions, showWaiting } from "./work.js";

/**
 * @typedef {object} Sight
 * @property {{nodes: number, gpus: number, used: number, usedOutsideQueues: number}} cluster
 * @property {import("./queues.js").Queues} queues
 * @property {import("./nodes.js").Nodes} nodes
 * @property {import("./work.js").Waiting} waiting
 */

const REFRESH_MS = 2000;
const MOST_EVICTIONS = 50;

/** @param {string} title @param {number} amount @param {string} detail */
function statistic(title, amount, detail) {
  return html("div", { class: "card" }, html("dt", {}, title),
    html("dd", {}, html("b", {}, number(amount)), " ", html("small", {}, detail)));
}

/** @param {Sight} sight */
function showTotals({ cluster, queues: { queues }, nodes: { nodes }, waiting }) {
  const borrowers = queues.filter((queue, at) => queue.borrowed && !hasChildren(queues, at));
  const closed = nodes.filter((node) => node.unavailable).length;
  const idle = nodes.filter((node) => !node.unavailable && !node.held.length).length;
  const percent = cluster.gpus ? Math.floor((100 * cluster.used) / cluster.gpus) : 0;

  fill(byId("totals"),
    statistic("GPUs in use", cluster.used, `of ${number(cluster.gpus)} · ${percent}%`),
    statistic("GPUs borrowed", borrowers.reduce((sum, queue) => sum + queue.borrowed, 0), `by ${counted(borrowers.length, "queue")}`),
    statistic("Workloads waiting", waiting.total, `for ${counted(waiting.gpus, "GPU")}`),
    statistic("Nodes", cluster.nodes, `${number(idle)} of them idle${closed ? ` · ${number(closed)} unavailable` : ""}`));
}

class Dashboard {
  #tree = new QueueTree((key) => this.#choose(key === this.#chosenKey ? "" : key));
  #map = new NodeMap();
  #chart = new UsageChart();
  /** @type {Sight | null} */
  #sight = null;
  /** @type {import("./work.js").Evictions | Error} */
  #evictions = { evictions: [] };
  #chosenKey = "";
  #seenMs = 0;
  #paused = false;
  #asking = false;
  #askingLedger = false;

  constructor() {
    const systemDark = matchMedia("(prefers-color-scheme: dark)");
    const followTheme = () => this.#setTheme(localStorage.getItem("allot-theme") ?? (systemDark.matches ? "dark" : "light"));

    followTheme();
    systemDark.addEventListener("change", followTheme);
    byId("theme").addEventListener("click", () => {
      const dark = document.documentElement.dataset.theme !== "dark";
      if (dark === systemDark.matches) localStorage.removeItem("allot-theme");
      else localStorage.setItem("allot-theme", dark ? "dark" : "light");
      followTheme();
    });
    byId("pause").addEventListener("click", () => {
      this.#paused = !this.#paused;
      say(byId("pause"), this.#paused ? "Resume" : "Pause");
      if (this.#paused) this.#setStatus("Paused");
      else void this.#refresh();
    });
    byId("unchoose").addEventListener("click", () => {
      this.#choose("");
      byId("queues").focus();
    });
    byId("sign-in").addEventListener("submit", (event) => {
      const field = /** @type {HTMLInputElement} */ (byId("token"));
      event.preventDefault();
      keepToken(field.value.trim());
      field.value = "";
      void this.#refresh();
    });

    const tick = () => {
      if (!this.#paused && !document.hidden && (byId("sign-in").hidden || hasToken())) void this.#refresh();
    };
    document.addEventListener("visibilitychange", tick);
    setInterval(tick, REFRESH_MS);
    void this.#refresh();
  }

  /** @param {string} theme */
  #setTheme(theme) {
    document.documentElement.dataset.theme = theme;
    say(byId("theme"), theme === "dark" ? "Light" : "Dark");
    if (this.#sight) this.#map.draw();
  }

  /** @param {string} status @param {string} [warning] */
  #setStatus(status, warning = "") {
    byId("status").dataset.state = status;
    say(byId("status"), status);
    say(byId("lost"), warning);
    byId("lost").hidden = !warning;
  }

  /** @param {string} key */
  #choose(key) {
    this.#chosenKey = key;
    if (this.#sight) this.#show(this.#sight, null);
  }

  #choice() {
    return choiceOf(this.#sight?.queues.queues ?? [], this.#chosenKey);
  }

  /** Draws what differs from before. @param {Sight} sight @param {Sight | null} before */
  #show(sight, before) {
    this.#sight = sight;
    const choice = this.#choice();

    byId("unchoose").hidden = !choice;
    say(byId("unchoose"), `× Only ${choice?.name}`);
    showTotals(sight);
    if (sight.queues !== before?.queues) this.#tree.show(sight.queues, choice);
    if (sight.nodes !== before?.nodes || (this.#chosenKey && sight.queues !== before.queues)) this.#map.show(sight.nodes, choice);
    else void this.#map.describe();
    this.#chart.show(sight.cluster.gpus, choice);
    showWaiting(sight.waiting, choice);
    showEvictions(this.#evictions, choice);
  }

  async #refresh() {
    if (this.#asking) return;
    this.#asking = true;
    // One goes first, so that a token is checked, or a server found missing, only once.
    const sight = await ask("cluster").then(async (cluster) => {
      const [queues, nodes, waiting] = await Promise.all(["queues", "nodes", "waiting"].map(ask));
      return { cluster, queues, nodes, waiting };
    }).catch((error) => this.#fail(error));
    this.#asking = false;
    if (!sight) return;

    this.#seenMs = Date.now();
    this.#setStatus(this.#paused ? "Paused" : "Live");
    byId("sign-in").hidden = true;
    byId("main").hidden = false;
    this.#show(sight, this.#sight);
    await this.#refreshRecords();
  }

  /** Apart from the rest, which a slow or broken ledger must not hold up. */
  async #refreshRecords() {
    if (this.#askingLedger) return;
    this.#askingLedger = true;
    try {
      this.#evictions = await ask(`evictions?limit=${MOST_EVICTIONS}`).catch((error) => error);
      showEvictions(this.#evictions, this.#choice());
      await this.#chart.refresh();
    } finally {
      this.#askingLedger = false;
    }
  }

  /** @param {unknown} error */
  #fail(error) {
    if (error instanceof Refusal && [401, 403].includes(error.status)) {
      say(byId("refusal"), hasToken() || error.status === 403 ? `Refused: ${error.message}.` : "");
      keepToken(null);
      this.#setStatus("Locked");
      byId("main").hidden = true;
      byId("sign-in").hidden = false;
      byId("proxy-hint").hidden = !location.pathname.includes("/proxy/");
      byId("token").focus();
    } else {
      const cause = error instanceof Refusal ? `No news: ${error.message}.` : "The scheduler does not answer.";
      const since = this.#seenMs ? ` This is how things stood at ${clock(this.#seenMs)}.` : "";
      this.#setStatus("Offline", `${cause}${since} Trying again.`);
    }
    return null;
  }
}

new Dashboard();
