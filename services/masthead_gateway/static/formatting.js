// Formats times, positions and states as text for watch officers.

import { getNowMs, isTracked, state } from "./state.js";

const LOSS_LABELS = { vanished: "Lost in view", left_view: "Left the picture", not_looking: "Not watched" };
const POSITION_FORMAT_KEY = "masthead-position-format";

export let hasDecimalDegrees = localStorage.getItem(POSITION_FORMAT_KEY) === "decimal";

export const formatCount = (count, singular, plural = `${singular}s`) => `${count} ${count === 1 ? singular : plural}`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const formatUtc = (time) => `${new Date(time).toISOString().slice(11, 19)} UTC`;
export const formatAge = (time) => formatDuration((getNowMs() - new Date(time)) / 1000);
// Unicode bidi isolates stop a right-to-left name from reordering the adjacent numbers.
export const isolateBidi = (name) => `\u2068${name}\u2069`;

export function formatDuration(lengthS) {
  const seconds = Math.max(Math.round(lengthS), 0);
  const minutes = Math.floor(seconds / 60);
  if (minutes === 0) return `${seconds} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function formatStreamTime(timeS) {
  const seconds = Math.floor(timeS);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

// Rounds up, because the value is a search radius.
export function formatDistance(lengthM) {
  return lengthM < 1000 ? `${Math.ceil(lengthM)}\u00a0m` : `${Math.ceil(lengthM / 100) / 10}\u00a0km`;
}

// Degrees and decimal minutes.
function formatAngle(degrees, digits, [positive, negative], decimals) {
  const minutes = Number((Math.abs(degrees) * 60).toFixed(decimals));
  const wholeDegrees = String(Math.floor(minutes / 60)).padStart(digits, "0");
  const remainingMinutes = (minutes % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${wholeDegrees}°${remainingMinutes}′${degrees < 0 ? negative : positive}`;
}

export const wrapDegrees = (degrees) => degrees - 360 * Math.round(degrees / 360);
export const formatLatitude = (degrees, decimals = 3) => formatAngle(degrees, 2, "NS", decimals);
export const formatLongitude = (degrees, decimals = 3) => formatAngle(wrapDegrees(degrees), 3, "EW", decimals);

// Decimal degrees, as in the report.
const formatDecimalAngle = (degrees, [positive, negative]) =>
  `${Math.abs(degrees).toFixed(5)}°\u00a0${degrees < 0 ? negative : positive}`;

export function formatPosition({ latitude, longitude }) {
  if (hasDecimalDegrees) return `${formatDecimalAngle(latitude, "NS")}, ${formatDecimalAngle(longitude, "EW")}`;
  return `${formatLatitude(latitude)} ${formatLongitude(longitude)}`;
}

export function togglePositionFormat() {
  hasDecimalDegrees = !hasDecimalDegrees;
  localStorage.setItem(POSITION_FORMAT_KEY, hasDecimalDegrees ? "decimal" : "minutes");
}

// The wall-clock time of a recording's position is only the time at which it was played.
export function formatObservationTime(alert, position) {
  if (alert.still) return "when the image was taken";
  return alert.replay ? `at ${formatStreamTime(position.time_s)} in the video` : `at ${formatUtc(position.time)}`;
}

export const formatAlertName = (alert) => `#${alert.track_number} of ${isolateBidi(alert.stream)}`;

export function getAlertTitle(alert) {
  if (alert.reason === "person_lost") return "Person lost while in view";
  if (alert.reason === "zone_entered") return alert.text;
  if (alert.person) return "Person in the water";
  if (alert.operator_label) return capitalize(alert.operator_label);
  return alert.reason === "unknown_object" ? "Unknown object" : alert.text;
}

export function formatTrackStatus(track) {
  if (!track) return "No longer tracked";
  if (isTracked(track)) return "In view";
  const loss = LOSS_LABELS[state.isConnected ? track.loss_cause : "not_looking"] ?? "Out of sight";
  return track.position && !state.session.review ? `${loss} · seen ${formatAge(track.position.time)} ago` : loss;
}

export const formatVerdict = ({ decision, operator }) =>
  `${decision === "new" ? "Restored" : capitalize(decision)} by ${isolateBidi(operator)}`;
