// The client's copy of the gateway's state, and the user's selection.

const ENTITY_KINDS = ["flights", "tracks", "alerts", "areas"];
const STREAM_COLLATOR = new Intl.Collator("en", { numeric: true });

export const state = {
  ...Object.fromEntries(ENTITY_KINDS.map((kind) => [kind, new Map()])),
  session: null,
  isConnected: false,
  // False until the first connection attempt has failed.
  hasDisconnected: false,
  isSignedOut: false,
  lastUpdateMs: null,
  isCatchingUp: false,
  cotError: null,
  webhookError: null,
  // The header's label if it applies to every stream, such as "simulated".
  exerciseLabel: null,
  selectedId: null,
  focusedId: null,
  // Maps the id of each checked alert to its verdict's id at that time.
  checkedVerdictIds: new Map(),
  // The ids of the alerts whose verdicts are queued or being sent, in order.
  savingIds: [],
  // The gateway's clock minus this device's clock, which may be wrong.
  clockOffsetMs: 0,
};

export function applyChanges(changes) {
  for (const kind of ENTITY_KINDS) {
    if (changes.reset) state[kind].clear();
    for (const id of changes.removed[kind] ?? []) state[kind].delete(id);
    for (const item of changes[kind]) state[kind].set(item.id, item);
  }
  state.lastUpdateMs = Date.parse(changes.time);
  state.clockOffsetMs = state.lastUpdateMs - Date.now();
  Object.assign(state, { isConnected: true, isCatchingUp: changes.catching_up, cotError: changes.cot_fault });
  state.webhookError = changes.webhook_fault;
}

export function clearState() {
  for (const kind of ENTITY_KINDS) state[kind].clear();
  Object.assign(state, { isSignedOut: true, lastUpdateMs: null, cotError: null, webhookError: null });
}

export const getNowMs = () => Date.now() + state.clockOffsetMs;
export const getSelectedAlert = () => state.alerts.get(state.selectedId);
export const isResolved = (item) => item.decision === "dismissed" || item.decision === "closed";
export const isAlarming = (alert) => alert.person && alert.decision === "new" && !alert.superseded;

// While disconnected, no flight counts as analyzed and no track as tracked.
export const getFlightStatus = (flight) =>
  state.isConnected || flight.state === "ended" ? flight.state : "not_looking";
export const isTracked = (track) => state.isConnected && track.state === "tracked";

export const getDriftRate = (track) => (state.isConnected ? track.drift_m_s : state.session.drift_m_s);

export function computeRadiusM(track) {
  const ageS = Math.max(getNowMs() - Date.parse(track.position.time), 0) / 1000;
  return track.position.error_radius_m + getDriftRate(track) * ageS;
}

// The thumbnail of a person_lost alert shows empty water, so the person's earlier alert is used.
export function getThumbnailAlert(alert) {
  if (alert.reason !== "person_lost") return alert;
  const isPersonAlert = (other) => other.track_id === alert.track_id && other.reason === "person_in_water";
  return [...state.alerts.values()].find(isPersonAlert) ?? alert;
}

export function findPrimaryAlert(trackId) {
  const alerts = [...state.alerts.values()].filter((alert) => alert.track_id === trackId && !alert.superseded);
  return alerts.sort((a, b) => b.priority - a.priority)[0];
}

// Returns the object's latest position. Its radius includes drift only while the track is listed.
export function getAlertLocation(alert) {
  const track = state.tracks.get(alert.track_id);
  if (track?.position) return { track, position: track.position, errorRadiusM: computeRadiusM(track) };
  const position = alert.last_position ?? alert.position;
  return { track, position, errorRadiusM: position?.error_radius_m };
}

// Returns the classes that an operator can assign, people first.
export function listLabels() {
  const trackLabels = [...state.tracks.values()].map((track) => track.label);
  const labels = new Set([...(state.session?.person_labels ?? []), ...(state.session?.labels ?? []), ...trackLabels]);
  return [...labels].filter((label) => label !== "unknown");
}

export function getSortedFlights() {
  const compareFlights = (a, b) =>
    (a.state === "ended") - (b.state === "ended") || STREAM_COLLATOR.compare(a.stream, b.stream);
  return [...state.flights.values()].sort(compareFlights);
}
