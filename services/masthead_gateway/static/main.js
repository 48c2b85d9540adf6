// Entry point: handles gateway updates, keys and clicks, and renders the page.

import { UnauthorizedError, downloadFile, subscribeToChanges } from "./api.js";
import { checkSections, getCheckedAlerts, renderBatchBar, submitBatch, toggleChecked } from "./batch.js";
import { fitChart, onTrackTapped, renderChart, zoomChart } from "./chart.js";
import { copyPosition } from "./clipboard.js";
import { renderDetail } from "./detail.js";
import { querySelector } from "./dom.js";
import { togglePositionFormat } from "./formatting.js";
import { renderHeader } from "./header.js";
import { openHistory } from "./history.js";
import { inspectAlert, inspectFlight, onClassSaved } from "./inspector.js";
import { getListedAlerts, hasCardJustMoved, pinCard, renderQueue, revealCard } from "./queue.js";
import { advanceSelection, findAdjacentAlert, hasSelectionJustMoved, selectAlert, updateSelection } from "./selection.js";
import { applySession, promptForToken, readTokenFromUrl, signOut } from "./session.js";
import { applyChanges, findPrimaryAlert, getSelectedAlert, getSortedFlights, isAlarming, state } from "./state.js";
import { isShowingEvidence, onBoxTapped, pollPreviews, renderStreams } from "./streams.js";
import { cycleTheme } from "./theme.js";
import { showError } from "./toast.js";
import { getAllowedActions, submitVerdicts, undoVerdicts } from "./verdicts.js";

const RENDER_INTERVAL_MS = 700;
const ZOOM_FACTOR = 1.6;

let renderTimer;

function renderPage() {
  clearTimeout(renderTimer);
  renderTimer = setTimeout(renderPage, RENDER_INTERVAL_MS);
  renderHeader();
  renderBatchBar();
  renderQueue();
  if (updateSelection()) renderQueue();
  renderStreams();
  renderDetail();
  renderChart();
}

function showAlert(alert) {
  if (!alert) return;
  selectAlert(alert);
  renderPage();
  revealCard(alert.id);
}

// The selection stays on an alert until it is dismissed or closed, so that consecutive keys act on one object.
function submitSelectedVerdict(alert, action) {
  submitVerdicts([alert], action).then(renderPage);
  const isResolving = (action === "dismiss" || action === "close") && state.session.role === "operator";
  return isResolving ? advanceSelection(alert) : undefined;
}

function handleVerdictKey(action) {
  if (getCheckedAlerts().length > 0) return submitBatch(action)?.then(renderPage);
  const alert = getSelectedAlert();
  const isAnswered = alert && (alert.decision !== "new" || state.savingIds.includes(alert.id));
  if (action === "acknowledge" && isAnswered)
    return showAlert(getListedAlerts().find((other) => other !== alert && isAlarming(other)));
  if (!alert || !(action === "acknowledge" || getAllowedActions(alert).includes(action))) return;
  if (action === "dismiss" && alert.person && hasSelectionJustMoved())
    return showError(`#${alert.track_number} is a person. Look, and press D again to dismiss.`);
  showAlert(submitSelectedVerdict(alert, action));
}

function handleVerdictClick(button, { detail: clickCount }) {
  // The second click of a double click would hit the card that replaced the first one.
  if (clickCount > 1) return;
  const [alert, { action }] = [getCardAlert(button), button.dataset];
  if (clickCount && action !== "acknowledge" && action !== "restore" && hasCardJustMoved(alert.id))
    return showError(`The list has just moved. This card is #${alert.track_number}: look, and press again.`);
  selectAlert(alert);
  if (action === "acknowledge") pinCard(alert.id);
  const next = submitSelectedVerdict(alert, action);
  if (next) selectAlert(next);
}

function stepStream(offset) {
  const flights = getSortedFlights();
  const index = flights.findIndex((flight) => flight.id === state.focusedId);
  state.focusedId = flights.at((index + offset) % flights.length)?.id;
}

function drawMissedPerson() {
  if (isShowingEvidence()) inspectAlert(getSelectedAlert(), { isDrawing: state.session.role === "operator" });
  else inspectFlight(state.flights.get(state.focusedId));
}

const getCardAlert = (element) => state.alerts.get(element.closest(".card").dataset.id);
const undoAndSelect = async () => showAlert(state.alerts.get((await undoVerdicts())?.id));
const inspectSelectedAlert = () => inspectAlert(getSelectedAlert());
const uncheckCards = () => state.checkedVerdictIds.clear();
const openMenu = () => querySelector("#menu").showModal();

const VERDICT_KEYS = { a: "acknowledge", c: "confirm", p: "person", d: "dismiss", l: "close", r: "restore" };
const KEY_HANDLERS = {
  j: () => showAlert(findAdjacentAlert(1)),
  k: () => showAlert(findAdjacentAlert(-1)),
  arrowdown: () => showAlert(findAdjacentAlert(1)),
  arrowup: () => showAlert(findAdjacentAlert(-1)),
  arrowright: () => stepStream(1),
  arrowleft: () => stepStream(-1),
  z: undoAndSelect,
  x: () => state.session?.role === "operator" && toggleChecked(getSelectedAlert()),
  escape: uncheckCards,
  e: inspectSelectedAlert,
  m: drawMissedPerson,
  h: openHistory,
  s: () => querySelector("#resolved").toggleAttribute("open"),
  t: cycleTheme,
  f: fitChart,
  "+": () => zoomChart(ZOOM_FACTOR),
  "=": () => zoomChart(ZOOM_FACTOR),
  "-": () => zoomChart(1 / ZOOM_FACTOR),
  "?": openMenu,
};
const CLICK_HANDLERS = {
  "#people": () => showAlert(getListedAlerts().find((alert) => alert.person)),
  "#theme": cycleTheme,
  "#open-menu": openMenu,
  "#open-history": openHistory,
  "#position-format": togglePositionFormat,
  "#fit": fitChart,
  "#zoom-in": () => zoomChart(ZOOM_FACTOR),
  "#zoom-out": () => zoomChart(1 / ZOOM_FACTOR),
  "#toast button": undoAndSelect,
  "#sign-out": signOut,
  "#copy, #detail dd:first-of-type": copyPosition,
  "#inspect, .thumbnails": inspectSelectedAlert,
  "#report-person": drawMissedPerson,
  "#check-all": checkSections,
  "#uncheck": uncheckCards,
  "[data-close]": (button) => button.closest("dialog").close(),
  "[data-download]": ({ dataset }) => downloadFile(dataset.download).catch(({ message }) => showError(message)),
  "#streams .stream": ({ dataset }) => (state.focusedId = dataset.id),
  "[data-batch]": ({ dataset }) => submitBatch(dataset.batch)?.then(renderPage),
  "[data-action]": handleVerdictClick,
  ".check": (button) => toggleChecked(getCardAlert(button)),
  ".card": (card) => showAlert(getCardAlert(card)),
  ".more": () => {},
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || querySelector("dialog[open]")) return;
  if (!Object.hasOwn(KEY_HANDLERS, key) && !Object.hasOwn(VERDICT_KEYS, key)) return;
  event.preventDefault();
  if (KEY_HANDLERS[key]) KEY_HANDLERS[key]();
  else if (!event.repeat) handleVerdictKey(VERDICT_KEYS[key]); // auto-repeat must not dismiss the whole queue
  renderPage();
});

addEventListener("click", (event) => {
  const selector = Object.keys(CLICK_HANDLERS).find((candidate) => event.target.closest(candidate));
  if (!selector) return;
  CLICK_HANDLERS[selector](event.target.closest(selector), event);
  renderPage();
});

onTrackTapped((track) => {
  if (state.flights.has(track.flight_id)) state.focusedId = track.flight_id;
  showAlert(findPrimaryAlert(track.id));
});

onBoxTapped((flightId, trackId) => {
  const alert = findPrimaryAlert(trackId);
  if (alert) showAlert(alert);
  else if (isShowingEvidence()) inspectAlert(getSelectedAlert(), { trackId });
  else inspectFlight(state.flights.get(flightId), trackId);
});

onClassSaved(showAlert);
readTokenFromUrl();
renderPage();
pollPreviews();
subscribeToChanges({
  onSession: applySession,
  onChanges(changes) {
    applyChanges(changes);
    renderPage();
  },
  async onDisconnect(error) {
    Object.assign(state, { isConnected: false, hasDisconnected: true });
    const tokenPrompt = error instanceof UnauthorizedError && promptForToken(error);
    renderPage();
    await tokenPrompt;
  },
});
