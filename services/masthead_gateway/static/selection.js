// The selected alert. Only this page's user moves the selection to another object.

import { panToPosition } from "./chart.js";
import { getListedAlerts, getSectionName } from "./queue.js";
import { findPrimaryAlert, getAlertLocation, getSelectedAlert, isResolved, state } from "./state.js";

const PERSON_DISMISS_DELAY_MS = 700;

// True after the user has resolved the last new alert. The next one to arrive is then selected.
let isAwaitingAlert = false;
let movedMs = 0;

export const hasSelectionJustMoved = () => performance.now() - movedMs < PERSON_DISMISS_DELAY_MS;

// Returns whether the selection changed.
export function updateSelection() {
  const selected = getSelectedAlert();
  const listed = getListedAlerts().filter((alert) => alert !== selected && !state.savingIds.includes(alert.id));
  let next;
  if (selected?.superseded) next = findPrimaryAlert(selected.track_id);
  else if (!selected || isAwaitingAlert) next = listed.find((alert) => getSectionName(alert) === "new");
  if (!selected) next ??= listed[0];
  if (!next) return false;
  isAwaitingAlert = isResolved(next);
  state.selectedId = next.id;
  if (state.session.review) state.focusedId = next.flight_id;
  movedMs = performance.now();
  return true;
}

export function selectAlert(alert) {
  isAwaitingAlert = false;
  state.selectedId = alert.id;
  if (state.flights.has(alert.flight_id)) state.focusedId = alert.flight_id;
  const { position } = getAlertLocation(alert);
  if (position) panToPosition(position);
}

export function findAdjacentAlert(offset) {
  const listed = getListedAlerts();
  const index = listed.findIndex((alert) => alert.id === state.selectedId);
  return listed[index < 0 ? 0 : Math.min(Math.max(index + offset, 0), listed.length - 1)];
}

// Returns the new alert to select after the user has dismissed or closed `alert`, if there is one.
export function advanceSelection(alert) {
  const isCandidate = (other) => other === alert || (other.decision === "new" && !state.savingIds.includes(other.id));
  const candidates = getListedAlerts().filter(isCandidate);
  const index = candidates.indexOf(alert);
  const next = alert.decision === "new" ? (candidates[index + 1] ?? candidates[index - 1]) : candidates[0];
  isAwaitingAlert = true;
  movedMs = performance.now();
  return next === alert ? undefined : next;
}
