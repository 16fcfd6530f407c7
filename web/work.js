// The lists of waiting work and of evictions.
import { swatch } from "./colours.js";
import { byId, fill, html, quoted, say } from "./dom.js";
import { age, counted, number } from "./words.js";

/** @typedef {{namespace: string, queue?: string, pods: number, gpus: number, message?: string}} Work */
/** @typedef {{total: number, gpus: number, waiting: (Work & {name: string, reason: string, since?: string})[]}} Waiting */
/** @typedef {{evictions: (Work & {workload: string, cause?: string, time: string})[]}} Evictions */

/** @param {Work} work @param {string} name @param {string | undefined} reason @param {HTMLElement | null} time */
function entry(work, name, reason, time) {
  return html("li", {},
    html("div", { class: "facts" },
      html("b", {}, quoted(`${work.namespace}/${name}`)),
      work.queue && html("span", {}, swatch(work.queue), quoted(work.queue)),
      work.pods > 0 && html("small", {}, `${counted(work.gpus, "GPU")} in ${counted(work.pods, "pod")}`),
      time),
    html("p", {}, reason && html("span", { class: "reason" }, reason), quoted(work.message ?? "")));
}

/** @param {string} time @param {string} words */
function moment(time, words) {
  return html("time", { datetime: time, title: new Date(time).toLocaleString() }, words);
}

/** @param {import("./queues.js").Choice} choice */
const within = (choice) => (/** @type {Work} */ work) => choice?.names.has(work.queue ?? "") ?? true;

/** @param {string} id @param {HTMLElement[]} entries @param {string} otherwise */
function showList(id, entries, otherwise) {
  fill(byId(id), ...(entries.length ? entries : [html("li", { class: "empty" }, otherwise)]));
}

/** @param {Waiting} answer @param {import("./queues.js").Choice} choice */
export function showWaiting({ waiting, total }, choice) {
  const shown = waiting.filter(within(choice));
  const part = shown.length < total ? `${number(shown.length)} of ` : "";
  const cut = waiting.length < total ? ", the oldest of each queue" : "";

  say(byId("waiting-count"), total ? part + counted(total, "workload") + cut : "");
  showList("waiting-list",
    shown.map((work) => entry(work, work.name, work.reason, work.since ? moment(work.since, `for ${age(work.since)}`) : null)),
    total ? "None of them is in this queue." : "Nothing waits.");
}

/** @param {Evictions | Error} answer @param {import("./queues.js").Choice} choice */
export function showEvictions(answer, choice) {
  if (answer instanceof Error) {
    showList("eviction-list", [], `They could not be fetched: ${answer.message}`);
    return;
  }
  showList("eviction-list",
    answer.evictions.filter(within(choice))
      .map((work) => entry(work, work.workload, work.cause, moment(work.time, `${age(work.time)} ago`))),
    choice ? "None of the latest is in this queue." : "Nothing has been evicted.");
}
