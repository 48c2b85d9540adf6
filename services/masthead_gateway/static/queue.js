// The alert queue: one card per object, ordered by urgency.

import { cloneTemplate, querySelector, setAttribute, setChildren, setText, setVisible } from "./dom.js";
import {
  formatAge,
  formatDistance,
  formatPosition,
  formatStreamTime,
  formatTrackStatus,
  formatVerdict,
  getAlertTitle,
  isolateBidi,
} from "./formatting.js";
import { getAlertLocation, getFlightStatus, getThumbnailAlert, isResolved, isTracked, state } from "./state.js";
import { loadThumbnail } from "./thumbnails.js";
import { getAllowedActions } from "./verdicts.js";

const PAGE_SIZE = 40;
const MOVE_GUARD_MS = 600;
const sections = ["new", "in-progress", "deprioritized", "resolved"].map((name) => {
  const section = { name, element: querySelector(`#${name}`), limit: PAGE_SIZE, listedAlerts: [] };
  querySelector(".more", section.element).addEventListener("click", () => (section.limit += PAGE_SIZE));
  return section;
});
const cards = new Map();
let previousOrder = [];
// An alert that was acknowledged by pointer. Its card does not move until it is judged or deselected.
let pinnedId = null;

export const pinCard = (alertId) => (pinnedId = alertId);
// True if another card was at this card's index so recently that a click may have been meant for that one.
export const hasCardJustMoved = (alertId) => performance.now() - (cards.get(alertId).movedMs ?? -Infinity) < MOVE_GUARD_MS;

const visibilityObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) target.isInView = isIntersecting;
    for (const { target } of entries) loadCardThumbnail(target);
  },
  { root: querySelector("#queue"), rootMargin: "300px" },
);

function loadCardThumbnail(card) {
  const alert = state.alerts.get(card.dataset.id);
  if (alert && card.isInView) loadThumbnail(querySelector("img", card), getThumbnailAlert(alert));
}

export function getSectionName(alert) {
  if (isResolved(alert)) return "resolved";
  if (alert.decision === "acknowledged" && alert.id === pinnedId) return "new";
  if (alert.decision !== "new") return "in-progress";
  return alert.look_alike ? "deprioritized" : "new";
}

const compareByUrgency = (a, b) => b.priority - a.priority || a.time.localeCompare(b.time) || a.id.localeCompare(b.id);
const compareByDecisionTime = (a, b) => b.decision_time.localeCompare(a.decision_time);

function updateCard(card, alert) {
  const { track, position, errorRadiusM } = getAlertLocation(alert);
  const isMissing = alert.person && track && !isTracked(track) && !isResolved(alert);
  const kind = alert.simulated ? "simulated" : alert.replay && "recording";
  const newLabel = track && track.label !== (alert.operator_label ?? alert.label) && `now ${isolateBidi(track.label)}`;
  const age = state.session.review ? !alert.still && formatStreamTime(alert.time_s) : `${formatAge(alert.time)} ago`;
  const identity = [`#${alert.track_number}`, newLabel, isolateBidi(alert.stream), age];
  const isSaving = state.savingIds.includes(alert.id);
  const status = [
    alert.still ? isolateBidi(alert.text) : formatTrackStatus(track),
    isSaving ? "Saving…" : alert.decision !== "new" && formatVerdict(alert),
    kind !== state.exerciseLabel && kind,
  ];
  const classes = ["card", alert.reason, alert.decision, alert.person && "person", isMissing && !state.session.review && "missing"];
  setAttribute(card, "class", classes.filter(Boolean).join(" "));
  setAttribute(card, "aria-current", alert.id === state.selectedId);
  setAttribute(card, "aria-busy", isSaving);
  setAttribute(querySelector(".check", card), "aria-checked", state.checkedVerdictIds.has(alert.id));
  setText(querySelector("h3", card), getAlertTitle(alert));
  setText(querySelector(".identity", card), identity.filter(Boolean).join(" · "));
  setText(
    querySelector(".position", card),
    position ? `${formatPosition(position)} ±${formatDistance(errorRadiusM)}` : "No position",
  );
  setText(querySelector(".status", card), status.filter(Boolean).join(" · "));
  const actions = getAllowedActions(alert);
  for (const button of querySelector(".actions", card).children)
    setVisible(button, actions.includes(button.dataset.action));
  loadCardThumbnail(card);
}

function renderCard(alert) {
  if (!cards.has(alert.id)) {
    const card = cloneTemplate("#card");
    card.dataset.id = alert.id;
    visibilityObserver.observe(card);
    cards.set(alert.id, card);
  }
  const card = cards.get(alert.id);
  // An off-screen card is updated only when its alert changes.
  if (card.isInView !== false || card.alert !== alert || card.ariaCurrent === "true") updateCard(card, alert);
  card.alert = alert;
  return card;
}

function recordCardMoves() {
  const order = getListedAlerts().map((alert) => alert.id);
  order.forEach((id, index) => {
    if (index < previousOrder.length && previousOrder[index] !== id) cards.get(id).movedMs = performance.now();
  });
  previousOrder = order;
}

export function renderQueue() {
  if (pinnedId !== state.selectedId) pinnedId = null;
  const alerts = [...state.alerts.values()].filter((alert) => !alert.superseded);
  for (const section of sections) {
    const sectionAlerts = alerts.filter((alert) => getSectionName(alert) === section.name);
    sectionAlerts.sort(section.name === "resolved" ? compareByDecisionTime : compareByUrgency);
    const isAlwaysListed = (alert) => alert.id === state.selectedId || (alert.person && !isResolved(alert));
    section.listedAlerts = sectionAlerts.filter((alert, index) => index < section.limit || isAlwaysListed(alert));
    if (section.name === "new" && sectionAlerts.some((alert) => alert.person)) section.element.open = true;
    setVisible(section.element, sectionAlerts.length > 0);
    setText(querySelector("summary b", section.element), String(sectionAlerts.length));
    setChildren(querySelector("ol", section.element), section.listedAlerts.map(renderCard));
    setVisible(querySelector(".more", section.element), sectionAlerts.length > section.listedAlerts.length);
    setText(
      querySelector(".more", section.element),
      `Show more (${sectionAlerts.length - section.listedAlerts.length} not shown)`,
    );
  }
  for (const [id, card] of cards) {
    if (card.isConnected) continue;
    visibilityObserver.unobserve(card);
    cards.delete(id);
  }
  recordCardMoves();
  const isAnalyzing = [...state.flights.values()].some((flight) => getFlightStatus(flight) === "looking");
  setVisible(querySelector("#no-alerts"), state.isConnected && alerts.every(isResolved));
  setText(querySelector("#no-alerts"), isAnalyzing ? "No open alerts." : "No open alerts, but nobody is looking.");
}

// Returns the alerts in keyboard navigation order.
export const getListedAlerts = () => sections.flatMap((section) => (section.element.open ? section.listedAlerts : []));

export function revealCard(alertId) {
  const card = cards.get(alertId);
  if (!card) return;
  card.closest("details").open = true;
  card.scrollIntoView({ block: "nearest" });
}
