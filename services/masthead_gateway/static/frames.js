// Loads whole frames: live previews, and the stored frames that are the evidence for alerts.

import { sendRequest } from "./api.js";

const RETRY_MS = 3000;

export async function decodeFrame(preview) {
  const text = atob(preview.jpeg);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return { ...preview, jpeg: null, bitmap: await createImageBitmap(new Blob([bytes])) };
}

export const getFramesPath = (flightId) => `flights/${encodeURIComponent(flightId)}/frames`;

// Stores the flight's latest preview, so that an object in it can be reported.
export async function captureFrame(flightId) {
  return decodeFrame(await (await sendRequest(getFramesPath(flightId), { method: "POST", json: {} })).json());
}

// The alert's box is added, because a lost or operator-drawn object has none in the frame's update.
export async function loadEvidence(alert) {
  const response = await sendRequest(`${getFramesPath(alert.flight_id)}/${alert.sequence}`);
  const frame = await decodeFrame(await response.json());
  if (frame.marks.some((mark) => mark.track_id === alert.track_id)) return frame;
  const evidence = alert.reason === "person_lost" ? "predicted" : "detected";
  const mark = { track_id: alert.track_id, number: alert.track_number, label: alert.label, box: alert.box, evidence };
  return { ...frame, marks: [...frame.marks, mark] };
}

let cached = {};

// Returns the alert's frame if it is loaded. Otherwise it starts loading, and calls `onLoad` afterwards.
export function getCachedEvidence(alert, onLoad) {
  if (cached.alertId !== alert.id || performance.now() > cached.retryMs) {
    const entry = (cached = { alertId: alert.id });
    loadEvidence(alert).then(
      (frame) => onLoad((entry.frame = frame)),
      (error) => (entry.retryMs = error.status === 404 ? Infinity : performance.now() + RETRY_MS),
    );
  }
  return cached.frame;
}
