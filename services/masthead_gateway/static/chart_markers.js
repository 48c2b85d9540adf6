// Draws areas, aircraft and tracks on the chart.

import { formatAge, formatDistance } from "./formatting.js";
import { LabelLayout } from "./label_layout.js";
import { computeRadiusM, getFlightStatus, getSelectedAlert, isResolved, isTracked, state } from "./state.js";
import { colors, formatFont, getTrackColor } from "./theme.js";

const MAX_DETAILED_MARKERS = 80;
const MAX_NAME_OFFSET_PX = 60;
const SHAPES = {
  person: new Path2D("M7 0A7 7 0 1 0 -7 0A7 7 0 1 0 7 0"),
  unknown: new Path2D("M0 -7L7 0L0 7L-7 0Z"),
  other: new Path2D("M-5 -5h10v10h-10Z"),
  aircraft: new Path2D("M0 -11L8 9L0 4L-8 9Z"),
};

export const getRings = ({ type, coordinates }) => (type === "Polygon" ? coordinates : coordinates.flat());

function tracePath(context, viewport, lines, { isClosed }) {
  context.beginPath();
  for (const line of lines) {
    line.forEach((corner, index) => context[index ? "lineTo" : "moveTo"](...viewport.toScreen(...corner)));
    if (isClosed) context.closePath();
  }
}

function strokePath(context, color, width, dashes = []) {
  Object.assign(context, { strokeStyle: color, lineWidth: width });
  context.setLineDash(dashes);
  context.stroke();
  context.setLineDash([]);
}

function fillPath(context, color, opacity) {
  Object.assign(context, { fillStyle: color, globalAlpha: opacity });
  context.fill();
  context.globalAlpha = 1;
}

function drawText(context, text, left, top, color, sizePx = 12) {
  Object.assign(context, {
    font: formatFont(sizePx, 700),
    strokeStyle: colors.sea,
    lineWidth: 3,
    lineJoin: "round",
  });
  context.fillStyle = color;
  context.strokeText(text, left, top, 200);
  context.fillText(text, left, top, 200);
}

function drawSymbol(context, shape, [left, top], fillColor, strokeColor, strokeWidth, headingDeg = 0) {
  context.save();
  context.translate(left, top);
  context.rotate((headingDeg * Math.PI) / 180);
  Object.assign(context, { fillStyle: fillColor, strokeStyle: strokeColor, lineWidth: strokeWidth });
  context.fill(SHAPES[shape]);
  context.stroke(SHAPES[shape]);
  context.restore();
}

const getAreas = (kind) => [...state.areas.values()].filter((area) => area.kind === kind);

// One path keeps the opacity of overlaps uniform. Holes have the opposite winding order.
export function drawCoverage(context, viewport) {
  const rings = getAreas("searched").flatMap((area) => getRings(area.geometry));
  tracePath(context, viewport, rings, { isClosed: true });
  fillPath(context, colors.searched, state.session.tile_url ? 0.55 : 1);
}

export function drawZones(context, viewport) {
  for (const zone of getAreas("zone")) {
    const rings = getRings(zone.geometry);
    if (rings.length === 0) continue;
    tracePath(context, viewport, rings, { isClosed: true });
    fillPath(context, colors.zone, 0.08);
    strokePath(context, colors.zone, 2, [8, 5]);
    const [left, top] = viewport.toScreen(...rings[0].reduce((a, b) => (b[1] - b[0] > a[1] - a[0] ? b : a)));
    drawText(context, zone.name, left, top - 6, colors.zone);
  }
}

export function drawAircraft(context, viewport) {
  for (const flight of state.flights.values()) {
    if (getFlightStatus(flight) !== "looking" || !flight.aircraft) continue;
    tracePath(context, viewport, [flight.footprint], { isClosed: true });
    strokePath(context, colors.footprint, flight.id === state.focusedId ? 1.5 : 0.75);
    const { longitude, latitude, heading_deg: heading } = flight.aircraft;
    const screenPoint = viewport.toScreen(longitude, latitude);
    drawSymbol(
      context,
      heading === null ? "other" : "aircraft",
      screenPoint,
      colors.footprint,
      colors.sea,
      1.5,
      heading ?? 0,
    );
    const right = Math.max(screenPoint[0] + 8, ...flight.footprint.map((corner) => viewport.toScreen(...corner)[0]));
    const left = Math.min(right + 4, screenPoint[0] + MAX_NAME_OFFSET_PX);
    if (state.flights.size > 1) drawText(context, flight.stream, left, screenPoint[1] + 4, colors.footprint, 11);
  }
}

function drawUncertainty(context, viewport, { track, screenPoint, isLastKnown, isSelected }) {
  const color = isLastKnown ? colors["urgent-text"] : getTrackColor(track);
  if (track.trail.length > 0) {
    tracePath(context, viewport, [[...track.trail, [track.position.longitude, track.position.latitude]]], {
      isClosed: false,
    });
    strokePath(context, color, 1.5);
  }
  const radiusPx = computeRadiusM(track) * viewport.pxPerM;
  if (radiusPx < 8) return;
  context.beginPath();
  context.arc(...screenPoint, radiusPx, 0, 2 * Math.PI);
  if (track.person || isSelected) fillPath(context, color, isSelected ? 0.16 : 0.07);
  strokePath(context, color, isSelected ? 2.5 : 1.25, isTracked(track) || radiusPx > 5000 ? [] : [6, 5]);
}

function drawTrack(context, { track, screenPoint, isLastKnown, isSelected }) {
  const shape = track.person ? "person" : track.label === "unknown" ? "unknown" : "other";
  if (isSelected) {
    context.beginPath();
    context.arc(...screenPoint, 13, 0, 2 * Math.PI);
    strokePath(context, colors.select, 3);
  }
  context.globalAlpha = isResolved(track) || !(isTracked(track) || track.person) ? 0.4 : 1;
  if (isLastKnown) drawSymbol(context, shape, screenPoint, colors.panel, colors["urgent-text"], 4);
  else drawSymbol(context, shape, screenPoint, getTrackColor(track), colors.outline, 1.25);
  context.globalAlpha = 1;
}

function drawCompactMarker(context, { track, screenPoint }) {
  const [left, top] = screenPoint.map(Math.round);
  context.fillStyle = colors.outline;
  context.fillRect(left - 3, top - 3, 6, 6);
  context.fillStyle = getTrackColor(track);
  context.fillRect(left - 2, top - 2, 4, 4);
}

function drawLabel(context, layout, { screenPoint: [x, y], isSelected }, text, color, sizePx) {
  context.font = formatFont(sizePx, 700);
  const [width, height, gap] = [context.measureText(text).width, sizePx, isSelected ? 16 : 10];
  const corners = [
    [x + gap, y - height / 2],
    [x - gap - width, y - height / 2],
    [x - width / 2, y + gap],
    [x - width / 2, y - gap - height],
  ];
  const box = layout.placeLabel(corners.map((corner) => [...corner, width, height]));
  if (box) drawText(context, text, box[0], box[1] + 0.85 * height, color, sizePx);
}

// Labels are placed in priority order, and all track numbers before any ages.
function drawLabels(context, viewport, markers) {
  const layout = new LabelLayout(
    viewport.size,
    markers.map(({ screenPoint: [x, y] }) => [x - 7, y - 7, 14, 14]),
  );
  const labeledMarkers = markers.slice(-MAX_DETAILED_MARKERS).reverse();
  for (const marker of labeledMarkers) drawLabel(context, layout, marker, String(marker.track.number), colors.text, 13);
  for (const marker of labeledMarkers.filter((marker) => marker.isLastKnown)) {
    const text = `${formatAge(marker.track.position.time)} ago · ±${formatDistance(computeRadiusM(marker.track))}`;
    drawLabel(context, layout, marker, text, colors["urgent-text"], 11);
  }
}

// Returns the visible markers with their screen points. People are drawn last, on top.
export function drawTracks(context, viewport) {
  const selectedId = getSelectedAlert()?.track_id;
  const markers = [...state.tracks.values()]
    .filter((track) => track.position)
    .map((track) => ({
      track,
      screenPoint: viewport.toScreen(track.position.longitude, track.position.latitude),
      isLastKnown: track.person && !isTracked(track),
      isSelected: track.id === selectedId,
    }))
    .sort((a, b) => a.isSelected - b.isSelected || a.track.person - b.track.person);
  const { width, height } = viewport.size;
  const visibleMarkers = markers.filter(
    ({ screenPoint: [x, y] }) => x > -20 && y > -20 && x < width + 20 && y < height + 20,
  );
  // Above MAX_DETAILED_MARKERS, only people and the selection are drawn in detail.
  const isDetailed = (marker) =>
    visibleMarkers.length <= MAX_DETAILED_MARKERS || marker.track.person || marker.isSelected;
  for (const marker of markers.filter(isDetailed)) drawUncertainty(context, viewport, marker);
  for (const marker of visibleMarkers) (isDetailed(marker) ? drawTrack : drawCompactMarker)(context, marker);
  drawLabels(context, viewport, visibleMarkers.filter(isDetailed));
  return visibleMarkers;
}
