// The transient message at the bottom of the page.

import { querySelector, setText, setVisible } from "./dom.js";

const DURATION_MS = 8000;

let hideTimer;

export function showToast(text, { isError = false, canUndo = false, isPersistent = false } = {}) {
  const element = querySelector("#toast");
  setText(querySelector("span", element), text);
  setVisible(querySelector("button", element), canUndo);
  setVisible(element, true);
  element.classList.toggle("error", isError);
  clearTimeout(hideTimer);
  if (!isPersistent) hideTimer = setTimeout(() => setVisible(element, false), DURATION_MS);
}

export const showError = (text) => showToast(text, { isError: true });
