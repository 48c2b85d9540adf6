// Submits and undoes verdicts. The page shows a verdict only after the gateway has stored it.

import { ResponseError, sendRequest } from "./api.js";
import { capitalize, formatAlertName, formatCount } from "./formatting.js";
import { getThumbnailAlert, isResolved, state } from "./state.js";
import { showError, showToast } from "./toast.js";

const DECISIONS = {
  acknowledge: "acknowledged",
  confirm: "confirmed",
  person: "confirmed",
  dismiss: "dismissed",
  close: "closed",
  restore: "new",
};
const SLOW_SAVE_MS = 1000;
const CONFLICT_STATUS = 409;

// Each item lists the verdicts that one action replaced.
const undoStack = [];
// Maps an alert's id to this page's latest verdict on it, which the change stream may not have delivered yet.
const ownVerdicts = new Map();
let requestQueue = Promise.resolve();

export function getAllowedActions(alert) {
  if (isResolved(alert)) return ["restore"];
  const isNew = alert.decision === "new";
  // One wrong key press must not remove the last known position of a confirmed person.
  const wasConfirmed = getThumbnailAlert(alert) !== alert && getThumbnailAlert(alert).decision === "confirmed";
  return [
    isNew && alert.person && "acknowledge",
    alert.decision !== "confirmed" && "confirm",
    !alert.person && "person",
    !wasConfirmed && "dismiss",
    !isNew && "close",
    !isNew && "restore",
  ].filter(Boolean);
}

// Returns the verdict that the operator intends to replace: the displayed one, or this page's successor to it.
function getKnownVerdict(alert) {
  const own = ownVerdicts.get(alert.id);
  if (own?.replacedIds.includes(alert.verdict_id)) return own;
  const person = alert.person && !alert.reason.startsWith("person_");
  return { id: alert.verdict_id, decision: alert.decision, person, label: alert.operator_label };
}

// The gateway rejects the request unless `expectedId` is the alert's latest verdict.
async function putVerdict(alert, { decision, person, label }, expectedId) {
  const response = await sendRequest(`alerts/${encodeURIComponent(alert.id)}/verdict`, {
    method: "PUT",
    json: { decision, person, label, expected_verdict_id: expectedId },
  });
  const id = response.headers.get("Masthead-Verdict-Id");
  const own = ownVerdicts.get(alert.id);
  const replacedIds = [...(own?.id === expectedId ? own.replacedIds : []), expectedId];
  ownVerdicts.set(alert.id, { id, decision, person, label, replacedIds });
  return id;
}

function describeFailure(alert, error) {
  const name = formatAlertName(alert);
  if (error instanceof ResponseError) return `The verdict on ${name} is not saved. ${error.message}`;
  return `The gateway did not answer. Check whether the verdict on ${name} was saved.`;
}

// Requests are serialized, so that an undo cannot overtake its verdict. `alerts` are shown as being saved.
function enqueueRequest(alerts, task) {
  const ids = alerts.map((alert) => alert.id);
  state.savingIds.push(...ids);
  const showProgress = () => showToast("Saving is slow. The verdict is not stored yet.", { isPersistent: true });
  requestQueue = requestQueue.then(async () => {
    const timer = setTimeout(showProgress, SLOW_SAVE_MS);
    try {
      return await task();
    } finally {
      clearTimeout(timer);
      state.savingIds.splice(0, ids.length);
    }
  });
  return requestQueue;
}

function createVerdict(previous, action, label) {
  const decision = DECISIONS[action];
  if (label) return { decision, person: false, label };
  if (action === "person") return { decision, person: true, label: null };
  // Restoring a closed person must keep the last known position.
  const keepsClass = action === "restore" ? isResolved(previous) : action !== "dismiss";
  return { decision, person: keepsClass && previous.person, label: keepsClass ? previous.label : null };
}

// `label` is a class that replaces the detector's. Resolves to whether all verdicts were stored.
export async function submitVerdicts(alerts, action, label = null) {
  if (state.session?.role !== "operator") {
    showError("Viewers cannot give verdicts.");
    return false;
  }
  return enqueueRequest(alerts, async () => {
    const changes = [];
    const failures = [];
    for (const alert of alerts) {
      const previous = getKnownVerdict(alert);
      try {
        changes.push({ alert, previous, id: await putVerdict(alert, createVerdict(previous, action, label), previous.id) });
      } catch (error) {
        failures.push(describeFailure(alert, error));
        if (error.status !== CONFLICT_STATUS) break;
      }
    }
    if (changes.length > 0) undoStack.push(changes);
    if (failures.length > 0) {
      showError(failures[0] + (alerts.length > 1 ? ` ${changes.length} of ${alerts.length} are saved.` : ""));
      return false;
    }
    const outcome = action === "restore" ? "restored" : DECISIONS[action];
    const subject = alerts.length > 1 ? formatCount(alerts.length, "alert") : formatAlertName(alerts[0]);
    showToast(`${capitalize(outcome)} ${subject}.`, { canUndo: true });
    return true;
  });
}

async function undoChange({ alert, previous, id }) {
  const restoredId = await putVerdict(alert, previous, id);
  // The restored verdict has a new id, which the next undo on this alert must expect.
  for (const change of undoStack.flat())
    if (change.alert.id === alert.id && change.id === previous.id) change.id = restoredId;
}

// Resolves to the first restored alert, if any. A verdict that another operator has replaced is not undone.
export function undoVerdicts() {
  return enqueueRequest([], async () => {
    const restored = [];
    const failures = [];
    const retryable = [];
    for (const change of undoStack.pop() ?? []) {
      try {
        if (retryable.length > 0) retryable.push(change);
        else restored.push(await undoChange(change).then(() => change));
      } catch (error) {
        failures.push(`The verdict on ${formatAlertName(change.alert)} is not undone. ${error.message}`);
        if (error.status !== CONFLICT_STATUS) retryable.push(change);
      }
    }
    if (retryable.length > 0) undoStack.push(retryable);
    const [first] = restored;
    if (failures.length > 0) showError(failures[0]);
    else if (restored.length > 1) showToast(`${restored.length} verdicts are undone.`);
    else if (first) showToast(`${formatAlertName(first.alert)} is ${first.previous.decision} again.`);
    return first?.alert;
  });
}
