// Signing in and out. All tabs of a browser share one token.

import { TOKEN_KEY, hasToken, setToken } from "./api.js";
import { querySelector, setText, setVisible } from "./dom.js";
import { clearState, state } from "./state.js";

const dialog = querySelector("#sign-in");
const input = querySelector("input", dialog);

export function readTokenFromUrl() {
  // URLSearchParams would turn a "+" in the token into a space.
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (!token) return;
  setToken(token);
  history.replaceState(null, "", location.pathname);
  dialog.close();
}

export function applySession(session) {
  Object.assign(state, { session, isSignedOut: false });
  document.body.classList.toggle("viewer", session.role !== "operator");
  setText(querySelector("#signed-in"), `Signed in as ${[...new Set([session.name, session.role])].join(", ")}`);
  setText(querySelector("#tile-credit"), session.tile_credit);
  setVisible(querySelector("#sign-out"), hasToken());
}

// Removes all data from the page, and resolves when there may be another token to try.
export async function promptForToken({ isRedirect }) {
  clearState();
  for (const other of document.querySelectorAll("dialog[open]")) other.close();
  const rejection = "That token is not accepted. It is incomplete, or the gateway has restarted with a new one.";
  const explanation = isRedirect ? "Your sign-in has expired. Reload the page." : hasToken() ? rejection : "";
  setText(querySelector("#sign-in-error"), explanation);
  input.value = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (input.value.trim()) setToken(input.value.trim());
}

export function signOut() {
  setToken(null);
  location.reload();
}

dialog.addEventListener("cancel", (event) => event.preventDefault());
addEventListener("hashchange", readTokenFromUrl);
addEventListener("storage", ({ key }) => {
  if (key !== TOKEN_KEY && key !== null) return;
  if (hasToken()) dialog.close();
  else location.reload();
});
