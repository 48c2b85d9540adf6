// The chart. It fits all content until the user pans or zooms.

import { drawGraticule, drawScale, drawTiles } from "./chart_background.js";
import { drawAircraft, drawCoverage, drawTracks, drawZones, getRings } from "./chart_markers.js";
import { observeSize, querySelector, resetContext, setAttribute, setVisible } from "./dom.js";
import { wrapDegrees } from "./formatting.js";
import { computeRadiusM, state } from "./state.js";
import { Viewport, toLatitude, toLongitude } from "./viewport.js";

const DRAG_THRESHOLD_PX = 6;
const HIT_RADIUS_PX = 24;
// Limits the effect on the fit of an error circle that has grown for hours.
const MAX_FITTED_RADIUS_M = 500;

const canvas = querySelector("#chart canvas");
const viewport = new Viewport(observeSize(canvas, renderChart));
const pointers = new Map();
let isAutoFit = true;
let markers = [];
let draggedPx = 0;
let animationFrameId = 0;

function getFitCircles() {
  const circles = [];
  for (const track of state.tracks.values()) {
    const { position } = track;
    if (position)
      circles.push([position.longitude, position.latitude, Math.min(computeRadiusM(track), MAX_FITTED_RADIUS_M)]);
  }
  for (const { aircraft, footprint } of state.flights.values()) {
    if (aircraft) circles.push([aircraft.longitude, aircraft.latitude], ...footprint);
  }
  const areas = [...state.areas.values()];
  const coverageAreas = areas.filter((area) => area.kind === "searched");
  const fittedAreas = circles.length + coverageAreas.length > 0 ? coverageAreas : areas;
  return circles.concat(fittedAreas.flatMap((area) => getRings(area.geometry).flat()));
}

function drawChart() {
  animationFrameId = 0;
  const context = resetContext(canvas, viewport.size);
  const circles = getFitCircles();
  setVisible(querySelector("#chart .empty"), circles.length === 0);
  document.body.classList.toggle("no-positions", circles.length === 0);
  setAttribute(querySelector("#fit"), "aria-pressed", isAutoFit);
  markers = [];
  if (circles.length === 0 || !viewport.size.width || !viewport.size.height) return;
  if (isAutoFit) viewport.fit(circles);
  if (state.session.tile_url) drawTiles(context, viewport, state.session.tile_url);
  drawCoverage(context, viewport);
  drawGraticule(context, viewport);
  drawZones(context, viewport);
  drawAircraft(context, viewport);
  markers = drawTracks(context, viewport);
  drawScale(context, viewport);
}

export function renderChart() {
  animationFrameId ||= requestAnimationFrame(drawChart);
}

function moveViewport(move) {
  isAutoFit = false;
  move();
  renderChart();
}

export const zoomChart = (factor) => moveViewport(() => viewport.zoom(factor));

export function fitChart() {
  isAutoFit = true;
  viewport.scale = 0;
  renderChart();
}

// Returns [west, south, east, north], or null while the chart is empty.
export function getChartBounds() {
  const { width, height } = viewport.size;
  if (!width || getFitCircles().length === 0) return null;
  const [[west, north], [east, south]] = [viewport.toWorld(0, 0), viewport.toWorld(width, height)];
  const longitudes = east - west >= 1 ? [-180, 180] : [west, east].map((x) => wrapDegrees(toLongitude(x)));
  return [longitudes[0], toLatitude(south), longitudes[1], toLatitude(north)];
}

// Centers a position that is outside the viewport, unless auto-fit is on.
export function panToPosition({ longitude, latitude }) {
  const [left, top] = viewport.toScreen(longitude, latitude);
  const { width, height } = viewport.size;
  if (!isAutoFit && !(left > 0 && top > 0 && left < width && top < height))
    viewport.pan(width / 2 - left, height / 2 - top);
}

export function onTrackTapped(listener) {
  canvas.addEventListener("click", ({ offsetX, offsetY }) => {
    const getDistancePx = ({ screenPoint }) => Math.hypot(screenPoint[0] - offsetX, screenPoint[1] - offsetY);
    const [nearest] = markers
      .filter((marker) => getDistancePx(marker) < HIT_RADIUS_PX)
      .sort((a, b) => getDistancePx(a) - getDistancePx(b));
    if (nearest && draggedPx < DRAG_THRESHOLD_PX) listener(nearest.track);
  });
}

canvas.addEventListener("pointerdown", ({ pointerId, offsetX, offsetY }) => {
  canvas.setPointerCapture(pointerId);
  pointers.set(pointerId, [offsetX, offsetY]);
  draggedPx = 0;
});

canvas.addEventListener("pointermove", ({ pointerId, offsetX: x, offsetY: y }) => {
  if (!pointers.has(pointerId)) return;
  const [oldX, oldY] = pointers.get(pointerId);
  pointers.set(pointerId, [x, y]);
  draggedPx += Math.hypot(x - oldX, y - oldY);
  if (draggedPx < DRAG_THRESHOLD_PX) return;
  const otherPointer = [...pointers].find(([id]) => id !== pointerId)?.[1];
  const getPinchSpanPx = (left, top) => Math.max(Math.hypot(left - otherPointer[0], top - otherPointer[1]), 1);
  moveViewport(() =>
    otherPointer
      ? viewport.zoom(getPinchSpanPx(x, y) / getPinchSpanPx(oldX, oldY), ...otherPointer)
      : viewport.pan(x - oldX, y - oldY),
  );
});

canvas.addEventListener("lostpointercapture", ({ pointerId }) => pointers.delete(pointerId));

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  moveViewport(() => viewport.zoom(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY));
});
