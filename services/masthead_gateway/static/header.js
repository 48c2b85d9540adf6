// The header and banners: the person count, the alarm, and whether each stream is being analyzed.

import { setAlarm } from "./alarm.js";
import { querySelector, setText, setVisible } from "./dom.js";
import { capitalize, formatAge, formatCount, formatUtc, isolateBidi } from "./formatting.js";
import { getFlightStatus, getNowMs, getSortedFlights, isAlarming, isResolved, isTracked, state } from "./state.js";

// Returns [heading, explanation, isError], or null if every running stream is being analyzed.
function getAnalysisWarning(flights) {
  if (state.isSignedOut) return ["Signed out", "This page shows no alerts until you sign in.", true];
  if (!state.isConnected && !state.hasDisconnected) return ["Connecting", "Waiting for the gateway.", false];
  if (!state.isConnected) {
    const since = state.lastUpdateMs ? ` for ${formatAge(state.lastUpdateMs)}. What is shown is out of date` : "";
    return ["Not looking", `No contact with the gateway${since}.`, true];
  }
  if (state.isCatchingUp) return ["Catching up", "The gateway has just started. Positions may be out of date.", true];
  if (state.session.review) return ["Not looking", "This is a review of finished results.", false];
  const inactiveFlights = flights.filter((flight) => flight.state === "not_looking");
  if (inactiveFlights.length > 0) {
    const reasons = inactiveFlights.map((flight) => {
      const duration = flight.looked_time ? ` for ${formatAge(flight.looked_time)}` : "";
      return `${isolateBidi(flight.stream)}${duration}: ${flight.detail}.`;
    });
    return ["Not looking", reasons.join(" "), true];
  }
  if (flights.some((flight) => flight.state === "looking")) return null;
  return ["Not looking", flights.length > 0 ? "Every stream has ended." : "No stream is playing.", false];
}

function renderBanner(warning) {
  const banner = querySelector("#not-looking");
  setVisible(banner, warning);
  if (!warning) return;
  const [heading, explanation, isError] = warning;
  setText(querySelector("b", banner), heading);
  setText(querySelector("span", banner), explanation);
  banner.classList.toggle("idle", !isError);
}

function renderPersonCount() {
  const people = [...state.tracks.values()].filter((track) => track.person && !isResolved(track));
  const trackedCount = people.filter(isTracked).length;
  const parts = [];
  if (trackedCount > 0) parts.push(`${formatCount(trackedCount, "person", "people")} in view`);
  if (people.length > trackedCount) parts.push(formatCount(people.length - trackedCount, "last known position"));
  setVisible(querySelector("#people"), people.length > 0);
  setText(querySelector("#people"), parts.join(" · "));
}

function renderExerciseLabel(flights) {
  const running = flights.filter((flight) => flight.state !== "ended");
  const relevantFlights = running.length > 0 ? running : flights;
  const replays = relevantFlights.filter((flight) => flight.replay || flight.simulated);
  const kind = replays.every((flight) => flight.simulated) ? "simulated" : "recording";
  state.exerciseLabel = replays.length > 0 && replays.length === relevantFlights.length ? kind : null;
  setVisible(querySelector("#exercise"), replays.length > 0);
  setText(querySelector("#exercise"), state.exerciseLabel ?? `${replays.length} not live`);
}

export function renderHeader() {
  const flights = getSortedFlights();
  const running = flights.filter((flight) => flight.state !== "ended");
  const analyzingCount = running.filter((flight) => getFlightStatus(flight) === "looking").length;
  const alarmCount = state.session?.review ? 0 : [...state.alerts.values()].filter(isAlarming).length;
  const warning = getAnalysisWarning(flights);
  renderBanner(warning);
  renderPersonCount();
  renderExerciseLabel(flights);
  setAlarm(alarmCount > 0, { isEnabled: !state.session?.review });
  setText(
    querySelector("#looking"),
    running.length > 0 ? `Looking on ${analyzingCount} of ${formatCount(running.length, "stream")}` : "",
  );
  for (const line of document.querySelectorAll(".dialog-warning")) {
    const texts = [alarmCount > 0 && `${formatCount(alarmCount, "person", "people")} unanswered`, warning?.[2] && warning[0]];
    setVisible(line, texts.some(Boolean));
    setText(line, texts.filter(Boolean).join(" · "));
  }
  setText(querySelector("#clock"), formatUtc(getNowMs()));
  setVisible(querySelector("#cot-error"), state.cotError);
  setText(
    querySelector("#cot-error"),
    `Markers are not reaching the TAK receiver. ${capitalize(state.cotError ?? "")}.`,
  );
  setVisible(querySelector("#webhook-error"), state.webhookError);
  setText(querySelector("#webhook-error"), `Alerts are not reaching the webhook. ${capitalize(state.webhookError ?? "")}.`);
  const status = state.isSignedOut ? "SIGNED OUT" : warning && "NOT LOOKING";
  const titleWarnings = [alarmCount > 0 && `${alarmCount} PERSON`, status];
  setText(querySelector("title"), [...titleWarnings.filter(Boolean), "Masthead"].join(" · "));
}
