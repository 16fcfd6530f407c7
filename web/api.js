// Asking the scheduler; see docs/dashboard.md. Every path is relative to the page, which may lie
// under a proxy's prefix.

const PATIENCE_MS = 8000;
const apiRoot = `${location.origin}${location.pathname.replace(/\/?$/, "/")}api/v1/`;

/** @type {Map<string, {tag: string, body: unknown}>} */
const lastAnswers = new Map();

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function hasToken() {
  return sessionStorage.getItem("allot-token") !== null;
}

/** @param {string | null} token */
export function keepToken(token) {
  if (token) sessionStorage.setItem("allot-token", token);
  else sessionStorage.removeItem("allot-token");
}

/**
 * An answer that has not changed is not sent again, and is the very same object as before.
 * @param {string} path
 * @returns {Promise<any>}
 */
export async function ask(path) {
  const token = sessionStorage.getItem("allot-token");
  const last = lastAnswers.get(path);
  const response = await fetch(apiRoot + path, {
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(last && { "If-None-Match": last.tag }),
    },
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (last && response.status === 304) return last.body;
  if (!response.ok) {
    const said = await response.json().catch(() => ({}));
    throw new Refusal(response.status, said.error ?? said.message ?? `status ${response.status}`);
  }

  const body = await response.json();
  const tag = response.headers.get("ETag");
  if (tag) lastAnswers.set(path, { tag, body });
  return body;
}
