// Copies the selected alert's position as one line that can be read out or pasted into a log.

import { formatDistance, formatObservationTime, formatPosition, formatUtc } from "./formatting.js";
import { getAlertLocation, getNowMs, getSelectedAlert, isTracked } from "./state.js";
import { showError, showToast } from "./toast.js";

function formatPositionReport(alert) {
  const { track, position, errorRadiusM } = getAlertLocation(alert);
  if (!position) return null;
  const name = `${alert.person ? "Person" : (alert.operator_label ?? track?.label ?? alert.label)} #${alert.track_number}`;
  const [radius, currentRadius] = [position.error_radius_m, errorRadiusM].map(formatDistance);
  return [
    alert.simulated ? "SIMULATED " : alert.replay && "RECORDING ",
    `${name}, ${alert.stream}: `,
    !(track && isTracked(track)) && "last known ",
    position.basis === "aircraft" && "aircraft's position ",
    `${formatPosition(position)} ±${radius} ${formatObservationTime(alert, position)}`,
    currentRadius !== radius && `; with drift ±${currentRadius} at ${formatUtc(getNowMs())}`,
  ]
    .filter(Boolean)
    .join("")
    .replaceAll("\u00a0", " ");
}

// Runs for the copy button, and for Ctrl-C while no text is selected.
function handleCopyEvent(event, isForced) {
  const alert = getSelectedAlert();
  if (!alert || (!isForced && (String(getSelection()) || document.querySelector("dialog[open]")))) return;
  const text = formatPositionReport(alert);
  // The clipboard is always replaced, so that another object's position cannot be pasted instead.
  const copiedText = text ?? `#${alert.track_number}, ${alert.stream}: no position`;
  event.clipboardData.setData("text/plain", copiedText);
  event.preventDefault();
  showToast(`Copied: ${copiedText}`);
}

let isButtonPressed = false;

// navigator.clipboard is unavailable over plain HTTP, and execCommand is synchronous.
export function copyPosition() {
  isButtonPressed = true;
  if (!document.execCommand("copy")) showError("The browser refused to copy. The clipboard is unchanged.");
  isButtonPressed = false;
}

addEventListener("copy", (event) => handleCopyEvent(event, isButtonPressed));
