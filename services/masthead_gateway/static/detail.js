// The detail panel of the selected alert.

import { querySelector, setText, setVisible } from "./dom.js";
import {
  formatDistance,
  formatObservationTime,
  formatPosition,
  formatStreamTime,
  formatTrackStatus,
  formatUtc,
  formatVerdict,
  getAlertTitle,
  hasDecimalDegrees,
  isolateBidi,
} from "./formatting.js";
import { getAlertLocation, getDriftRate, getSelectedAlert, getThumbnailAlert, isTracked, state } from "./state.js";
import { loadThumbnail } from "./thumbnails.js";

const KNOT_M_S = 1852 / 3600;
const MAX_VERDICT_COUNT = 4;

function formatMotion({ speed_m_s: speed, course_deg: course, size_m: size }) {
  const parts = [];
  if (speed !== null) parts.push(`${(speed / KNOT_M_S).toFixed(1)} kn`);
  if (course !== null) parts.push(`toward ${String(Math.round(course) % 360).padStart(3, "0")}°`);
  return [parts.join(" "), size !== null && `about ${size.toFixed(1)} m long`].filter(Boolean).join(", ");
}

// Newest first.
function formatVerdictHistory({ verdicts }) {
  const lines = verdicts.slice(-MAX_VERDICT_COUNT).map((verdict) => {
    const label = verdict.label ? ` as ${isolateBidi(verdict.label)}` : "";
    return `${formatVerdict(verdict)}${label} at ${formatUtc(verdict.time)}`;
  });
  return lines.reverse().join("\n");
}

function getDetailRows(alert) {
  const { track, position, errorRadiusM } = getAlertLocation(alert);
  const isCurrent = track && isTracked(track);
  const basis = position?.basis === "aircraft" ? " of the aircraft, whose position this is" : "";
  const drift = track && getDriftRate(track) > 0 ? ", growing with drift" : "";
  const raisedTimes = [
    !state.session.review && formatUtc(alert.time),
    alert.replay && !alert.still && `seen at ${formatStreamTime(alert.time_s)} in the video`,
  ];
  return [
    [isCurrent ? "Position" : "Last known", position ? formatPosition(position) : "No telemetry"],
    ["Within", position && `${formatDistance(errorRadiusM)}${basis}${drift}`],
    ["There", position && !isCurrent && formatObservationTime(alert, position)],
    ["Now", !state.session.review && formatTrackStatus(track)],
    ["Seen as", position && formatMotion(position)],
    ["Raised", raisedTimes.filter(Boolean).join(" · ")],
    [alert.still ? "Image" : "Why", alert.text !== getAlertTitle(alert) && alert.text],
    ["Verdicts", formatVerdictHistory(alert)],
  ];
}

export function renderDetail() {
  const [panel, alert] = [querySelector("#detail"), getSelectedAlert()];
  setVisible(panel, alert);
  setText(querySelector("#position-format"), hasDecimalDegrees ? "Decimal degrees" : "Degrees and minutes");
  if (!alert) return;
  setText(
    querySelector("h2", panel),
    `${getAlertTitle(alert)} · #${alert.track_number} · ${isolateBidi(alert.stream)}`,
  );
  const [objectImage, lossImage] = panel.querySelectorAll("img");
  loadThumbnail(objectImage, getThumbnailAlert(alert));
  setVisible(lossImage.parentElement, getThumbnailAlert(alert) !== alert);
  if (getThumbnailAlert(alert) !== alert) loadThumbnail(lossImage, alert);
  const list = querySelector("dl", panel);
  getDetailRows(alert).forEach((row, index) => {
    ["dt", "dd"].forEach((tag, column) => {
      const cell = list.children[2 * index + column] ?? list.appendChild(document.createElement(tag));
      setVisible(cell, row[1]);
      setText(cell, row[column] || "");
    });
  });
}
