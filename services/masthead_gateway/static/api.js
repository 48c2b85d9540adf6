// The gateway's HTTP client. The token is sent in a header, which a cross-site request cannot set.

export const TOKEN_KEY = "masthead-token";
const IDLE_TIMEOUT_MS = 4000;
const RETRY_INTERVAL_MS = 500;
const REQUEST_TIMEOUT_MS = 15000;

export class ResponseError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export class UnauthorizedError extends ResponseError {
  // `isRedirect` is true if a proxy redirected the request to its sign-in page.
  constructor({ isRedirect }) {
    super("You are not signed in.", 401);
    this.isRedirect = isRedirect;
  }
}

export function setToken(token) {
  if (token) localStorage.setItem(TOKEN_KEY, token);
  else localStorage.removeItem(TOKEN_KEY);
}

export const hasToken = () => localStorage.getItem(TOKEN_KEY) !== null;

export async function sendRequest(
  path,
  { method = "GET", json, signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS) } = {},
) {
  const headers = { "Content-Type": "application/json" };
  const token = localStorage.getItem(TOKEN_KEY) ?? "";
  // fetch throws on other characters, such as the ellipsis of a truncated link.
  if (/^[!-~]+$/.test(token)) headers.Authorization = `Bearer ${token}`;
  const body = json && JSON.stringify(json);
  const response = await fetch(`api/v1/${path}`, { method, headers, signal, body, redirect: "manual" });
  if (response.ok) return response;
  const isRedirect = response.type === "opaqueredirect";
  if (isRedirect || response.status === 401) throw new UnauthorizedError({ isRedirect });
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `The gateway answered ${response.status}.`;
  throw new ResponseError(message, response.status);
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Reconnects forever. The gateway sends an event every second, so an idle connection has failed.
export async function subscribeToChanges({ onSession, onChanges, onDisconnect }) {
  for (;;) {
    const connection = new AbortController();
    let watchdog;
    const resetWatchdog = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => connection.abort(), IDLE_TIMEOUT_MS);
    };
    let failure;
    try {
      resetWatchdog();
      onSession(await (await sendRequest("session", { signal: connection.signal })).json());
      const response = await sendRequest("changes", { signal: connection.signal });
      for await (const changes of readEvents(response, resetWatchdog)) onChanges(changes);
    } catch (error) {
      failure = error;
    }
    clearTimeout(watchdog);
    connection.abort();
    await onDisconnect(failure);
    await sleep(RETRY_INTERVAL_MS);
  }
}

async function* readEvents(response, resetWatchdog) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    resetWatchdog();
    const blocks = (buffer + chunk.value).split("\n\n");
    buffer = blocks.pop();
    for (const block of blocks) yield JSON.parse(block.slice("data: ".length));
  }
}

export async function downloadFile(name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await sendRequest(name)).blob());
  link.download = `masthead-${name}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), REQUEST_TIMEOUT_MS);
}
