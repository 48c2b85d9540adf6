// Renders each stream's status and live preview. A preview includes its own boxes, so they are always aligned.

import { sendRequest, sleep } from "./api.js";
import {
  cloneTemplate,
  observeSize,
  querySelector,
  resetContext,
  setAttribute,
  setChildren,
  setText,
  setVisible,
} from "./dom.js";
import { capitalize, formatAge, formatDuration, formatStreamTime } from "./formatting.js";
import { decodeFrame, getCachedEvidence } from "./frames.js";
import { drawBoxes, drawImage, drawTileBoxes, findMarkAt } from "./preview_boxes.js";
import { getFlightStatus, getSelectedAlert, getSortedFlights, state } from "./state.js";
import { colors } from "./theme.js";

const STATUS_LABELS = { looking: "Looking", not_looking: "Not looking", ended: "Ended" };
const POLL_INTERVAL_MS = 80;
const TILE_POLL_INTERVAL_MS = 1000;
const MAX_FLIGHTS = 64;
const MAX_PREVIEW_AGE_S = 4;

const previews = new Map();
const tiles = new Map();

function isStale(flight) {
  const previewTimeS = previews.get(flight.id)?.time_s ?? -Infinity;
  return getFlightStatus(flight) === "looking" && flight.time_s - previewTimeS > MAX_PREVIEW_AGE_S;
}

class StreamPanel {
  constructor(element, { hasCaptions }) {
    Object.assign(this, { element, hasCaptions, canvas: querySelector("canvas", element) });
    this.size = observeSize(this.canvas, () => this.draw(this.preview, { isForced: true }));
  }

  // `evidence` is a stored frame that replaces the flight's last preview.
  render(flight, evidence) {
    const status = flight ? getFlightStatus(flight) : "ended";
    const preview = evidence ?? previews.get(flight?.id);
    const heading = flight?.partial ? "Ended early" : STATUS_LABELS[status];
    const classes = ["stream", status, flight && isStale(flight) && "stale", evidence && "evidence"];
    setAttribute(this.element, "class", classes.filter(Boolean).join(" "));
    setText(querySelector(".name", this.element), flight?.stream ?? "");
    setText(querySelector(".state", this.element), this.hasCaptions && flight ? heading : "");
    setText(querySelector(".overlay b", this.element), flight ? heading : "No stream");
    setText(querySelector(".overlay span", this.element), flight ? formatExplanation(flight) : "");
    this.draw(preview);
  }

  draw(preview, { isForced = false } = {}) {
    const styleKey = `${this.hasCaptions && state.selectedId} ${colors.person}`;
    if (!isForced && preview === this.preview && styleKey === this.styleKey) return;
    Object.assign(this, { preview, styleKey });
    const context = resetContext(this.canvas, this.size);
    // A closed bitmap has width 0.
    if (!preview?.bitmap.width) return;
    const { scale, offset } = this.getTransform();
    context.translate(...offset);
    drawImage(context, preview, scale);
    (this.hasCaptions ? drawBoxes : drawTileBoxes)(context, preview, scale, getSelectedAlert()?.track_id);
  }

  // Maps source pixels to the canvas.
  getTransform() {
    const { size, preview } = this;
    const scale = Math.min(size.width / preview.width, size.height / preview.height);
    return { scale, offset: [(size.width - preview.width * scale) / 2, (size.height - preview.height * scale) / 2] };
  }
}

function formatExplanation(flight) {
  if (!state.isConnected && flight.state !== "ended") return "No contact with the gateway";
  const lastAnalysis = flight.looked_time && `Last looked ${formatAge(flight.looked_time)} ago`;
  return [capitalize(flight.detail), lastAnalysis].filter(Boolean).join(" · ");
}

function formatStatistics(flight) {
  return [
    isStale(flight) && "no current picture",
    flight.not_analysed_s >= 0.5 && `${formatDuration(flight.not_analysed_s)} not analysed`,
    flight.delay_s !== null && `${flight.delay_s.toFixed(1)} s behind`,
    flight.aircraft?.height_m && `${Math.round(flight.aircraft.height_m)} m up`,
    flight.replay || flight.simulated
      ? `${flight.simulated ? "simulated" : "recording"} ${formatStreamTime(flight.time_s)}`
      : "live",
  ]
    .filter(Boolean)
    .join(" · ");
}

const focusPanel = new StreamPanel(querySelector("#focus"), { hasCaptions: true });

export const isShowingEvidence = () => focusPanel.element.classList.contains("evidence");

// The box is found at the press, because it can move before the release.
export function onBoxTapped(listener) {
  let pressed = null;
  focusPanel.canvas.addEventListener("pointerdown", ({ offsetX, offsetY }) => {
    const { preview } = focusPanel;
    if (!preview) return;
    const { scale, offset } = focusPanel.getTransform();
    const mark = findMarkAt(preview, [(offsetX - offset[0]) / scale, (offsetY - offset[1]) / scale], scale);
    pressed = mark && [preview.flight_id, mark.track_id];
  });
  focusPanel.canvas.addEventListener("click", () => pressed && listener(...pressed));
}

// A stream that has ended shows the frame of the selected alert.
function getFocusedEvidence(flight) {
  const alert = getSelectedAlert();
  const isEnded = !flight || (flight.state === "ended" && flight.id === alert?.flight_id);
  return alert && isEnded && state.isConnected ? getCachedEvidence(alert, renderStreams) : undefined;
}

function renderTile(flight) {
  if (!tiles.has(flight.id)) tiles.set(flight.id, new StreamPanel(cloneTemplate("#tile"), { hasCaptions: false }));
  const tile = tiles.get(flight.id);
  tile.render(flight);
  setAttribute(tile.element, "data-id", flight.id);
  setAttribute(tile.element, "aria-pressed", flight.id === state.focusedId);
  setAttribute(tile.element, "aria-label", `${flight.stream}: ${STATUS_LABELS[getFlightStatus(flight)]}`);
  return tile.element;
}

export function renderStreams() {
  const flights = getSortedFlights();
  const focused = state.flights.get(state.focusedId);
  // Focus moves from a stream that ends to a running one, unless it was focused after it ended.
  const hasJustEnded = focused?.state === "ended" && focusPanel.runningId === focused.id;
  if (!focused || (hasJustEnded && flights[0].state !== "ended")) state.focusedId = flights[0]?.id;
  const flight = state.flights.get(state.focusedId);
  if (flight?.state !== "ended") focusPanel.runningId = flight?.id;
  const evidence = getFocusedEvidence(flight);
  focusPanel.render(flight, evidence);
  const statistics = [evidence && `still frame of #${getSelectedAlert().track_number}`, flight && formatStatistics(flight)];
  setText(querySelector("#focus .statistics"), statistics.filter(Boolean).join(" · "));
  setVisible(querySelector("#report-person"), evidence || (flight && getFlightStatus(flight) === "looking"));
  setVisible(querySelector("#streams"), flights.length > 1);
  setChildren(querySelector("#streams"), flights.length > 1 ? flights.map(renderTile) : []);
  for (const cache of [tiles, previews]) for (const id of cache.keys()) if (!state.flights.has(id)) cache.delete(id);
}

async function receivePreview(preview) {
  const decoded = await decodeFrame(preview);
  previews.get(preview.flight_id)?.bitmap.close();
  const flight = state.flights.get(preview.flight_id);
  const wasStale = flight && isStale(flight);
  previews.set(preview.flight_id, decoded);
  if (wasStale) renderStreams();
  else if (preview.flight_id === state.focusedId && !isShowingEvidence()) focusPanel.draw(decoded);
}

// Sends one request at a time, so a slow connection or device lowers the preview rate and adds no delay.
export async function pollPreviews() {
  let tilesDueMs = 0;
  for (;;) {
    await sleep(POLL_INTERVAL_MS);
    if (!state.isConnected || document.hidden) continue;
    const areTilesDue = performance.now() >= tilesDueMs;
    if (areTilesDue) tilesDueMs = performance.now() + TILE_POLL_INTERVAL_MS;
    const isDue = (flight) => areTilesDue || (flight.id === state.focusedId && flight.state === "looking");
    const dueFlights = getSortedFlights().filter(isDue).slice(0, MAX_FLIGHTS);
    const entries = dueFlights.map(({ id }) => [
      id,
      { large: id === state.focusedId, after: previews.get(id)?.sequence },
    ]);
    if (entries.length === 0) continue;
    try {
      const response = await sendRequest("pictures", {
        method: "POST",
        json: { flights: Object.fromEntries(entries) },
      });
      await Promise.all((await response.json()).map(receivePreview));
    } catch {
      // The caption reports a stale preview, and the banner reports a lost connection.
    }
  }
}
