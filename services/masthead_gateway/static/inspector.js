// The dialog in which an operator examines a whole frame, changes an object's class, or draws a missed person.

import { sendRequest } from "./api.js";
import { querySelector, setAttribute, setText, setVisible } from "./dom.js";
import { formatAlertName, formatStreamTime, isolateBidi } from "./formatting.js";
import { FrameView } from "./frame_view.js";
import { captureFrame, getFramesPath, loadEvidence } from "./frames.js";
import { findPrimaryAlert, listLabels, state } from "./state.js";
import { showToast } from "./toast.js";
import { submitVerdicts } from "./verdicts.js";

const ZOOM_FACTOR = 2;

const dialog = querySelector("#inspector");
const form = querySelector("form", dialog);
const classSelect = querySelector("select", form);
const view = new FrameView(querySelector("canvas", dialog), () => {
  view.isDrawing &&= !view.selectedMark;
  selectSubject(findPrimaryAlert(view.selectedMark?.track_id));
});
// The selected object's alert as the operator saw it, so that a later verdict by another is not overwritten.
let subjectAlert = null;
let pendingFrame = null;

const setStatus = (text) => setText(querySelector("[role=status]", dialog), text);

function selectSubject(alert) {
  const mark = view.selectedMark;
  const { person_labels: personLabels } = state.session;
  subjectAlert = alert;
  const isDrawn = mark && !mark.track_id;
  const label = isDrawn ? personLabels[0] : (alert?.operator_label ?? mark?.label ?? alert?.label);
  const createOption = (name) => new Option(personLabels.includes(name) ? `${name} (person)` : name, name);
  classSelect.replaceChildren(...[...new Set([...listLabels(), label].filter(Boolean))].map(createOption));
  classSelect.value = label;
  // A lost person's frame does not show the object, so it cannot justify another class.
  setVisible(form, !view.isDrawing && (alert ? alert.reason !== "person_lost" : mark));
  setText(querySelector("span", form), isDrawn ? "The drawn box is a" : `#${alert?.track_number ?? mark?.number} is a`);
  setAttribute(querySelector("#draw"), "aria-pressed", view.isDrawing);
  if (view.frame) setStatus(view.isDrawing ? "Drag a box around the person, or tap on them." : "");
}

async function openInspector(title, framePromise, { alert, trackId, isDrawing = false }) {
  pendingFrame = framePromise;
  view.isDrawing = isDrawing;
  view.setFrame(null);
  setText(querySelector("h2", dialog), title);
  selectSubject(alert);
  setStatus("Loading the frame…");
  if (!dialog.open) dialog.showModal();
  const frame = await framePromise.catch((error) => void (pendingFrame === framePromise && setStatus(error.message)));
  if (!frame || pendingFrame !== framePromise) return;
  const mark = frame.marks.find((candidate) => candidate.track_id === trackId);
  const time = alert?.still ? "" : ` at ${formatStreamTime(frame.time_s)}`;
  view.setFrame(frame, mark);
  setText(querySelector("h2", dialog), `${title} · still frame${time}`);
  selectSubject(alert);
}

// Shows the frame in which `alert` was raised. `trackId` selects another object in it, which has no alert.
export function inspectAlert(alert, { trackId, isDrawing } = {}) {
  const subject = trackId ? { trackId } : { alert, trackId: alert?.track_id };
  if (alert) openInspector(formatAlertName(alert), loadEvidence(alert), { ...subject, isDrawing });
}

// Freezes the flight's latest preview. Without `trackId`, the dialog starts in drawing mode.
export function inspectFlight(flight, trackId) {
  if (flight && state.session.role === "operator")
    openInspector(isolateBidi(flight.stream), captureFrame(flight.id), { trackId, isDrawing: !trackId });
}

// Resolves to the id of the object's alert.
async function saveClass() {
  const label = classSelect.value;
  if (subjectAlert) return (await submitVerdicts([subjectAlert], "confirm", label)) && subjectAlert.id;
  const { frame, selectedMark: mark } = view;
  const response = await sendRequest(`${getFramesPath(frame.flight_id)}/${frame.sequence}/alerts`, {
    method: "POST",
    json: mark.track_id ? { label, track_id: mark.track_id } : { label, box: mark.box },
  });
  const alert = await response.json();
  if (!state.alerts.has(alert.id)) state.alerts.set(alert.id, alert);
  showToast(`Reported ${formatAlertName(alert)}.`);
  return alert.id;
}

export function onClassSaved(listener) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = querySelector("button", form);
    button.disabled = true;
    setStatus("Saving…");
    try {
      const alertId = await saveClass();
      dialog.close();
      listener(state.alerts.get(alertId));
    } catch (error) {
      setStatus(`Not saved. ${error.message}`);
    }
    button.disabled = false;
  });
}

querySelector("#frame-zoom-in").addEventListener("click", () => view.zoomBy(ZOOM_FACTOR));
querySelector("#frame-zoom-out").addEventListener("click", () => view.zoomBy(1 / ZOOM_FACTOR));
querySelector("#draw").addEventListener("click", () => {
  view.isDrawing = !view.isDrawing;
  selectSubject(subjectAlert);
});
