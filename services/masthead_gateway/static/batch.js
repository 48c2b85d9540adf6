// One verdict on all checked cards.

import { querySelector, setText, setVisible } from "./dom.js";
import { formatCount } from "./formatting.js";
import { getSectionName } from "./queue.js";
import { isResolved, state } from "./state.js";
import { getAllowedActions, submitVerdicts } from "./verdicts.js";

// A checked card is unchecked when its verdict changes or its object gets a more urgent alert.
export function getCheckedAlerts() {
  for (const [id, verdictId] of state.checkedVerdictIds) {
    const alert = state.alerts.get(id);
    if (!alert || alert.superseded || alert.verdict_id !== verdictId) state.checkedVerdictIds.delete(id);
  }
  return [...state.checkedVerdictIds.keys()].map((id) => state.alerts.get(id));
}

export function toggleChecked(alert) {
  if (alert && !state.checkedVerdictIds.delete(alert.id)) state.checkedVerdictIds.set(alert.id, alert.verdict_id);
}

// Checks the other cards of the checked cards' sections. An open person must be checked individually.
export function checkSections() {
  const sectionNames = new Set(getCheckedAlerts().map(getSectionName));
  for (const alert of state.alerts.values()) {
    if (sectionNames.has(getSectionName(alert)) && !alert.superseded && (!alert.person || isResolved(alert)))
      state.checkedVerdictIds.set(alert.id, alert.verdict_id);
  }
}

const isAllowed = (alerts, action) => alerts.every((alert) => getAllowedActions(alert).includes(action));

export function submitBatch(action) {
  const alerts = getCheckedAlerts();
  if (alerts.length === 0 || !isAllowed(alerts, action)) return;
  state.checkedVerdictIds.clear();
  return submitVerdicts(alerts, action);
}

export function renderBatchBar() {
  const [bar, alerts] = [querySelector("#batch"), getCheckedAlerts()];
  const personCount = alerts.filter((alert) => alert.person).length;
  const people = personCount > 0 ? `, including ${formatCount(personCount, "person", "people")}` : "";
  setVisible(bar, alerts.length > 0);
  setText(querySelector("b", bar), `${alerts.length} checked${people}`);
  for (const button of bar.querySelectorAll("[data-batch]")) setVisible(button, isAllowed(alerts, button.dataset.batch));
}
