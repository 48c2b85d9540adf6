// The dialog that searches current and past alerts by time, area and class.

import { sendRequest } from "./api.js";
import { getChartBounds } from "./chart.js";
import { cloneTemplate, querySelector, setText } from "./dom.js";
import { formatAlertName, formatCount, formatDistance, formatPosition, formatVerdict, getAlertTitle } from "./formatting.js";
import { listLabels } from "./state.js";
import { loadThumbnail } from "./thumbnails.js";

const MAX_ROW_COUNT = 100;

const dialog = querySelector("#history");
const form = querySelector("form", dialog);
let latestQuery = null;

function createRow(alert) {
  const row = cloneTemplate("#history-row");
  const position = alert.last_position ?? alert.position;
  const time = `${alert.time.slice(0, 19).replace("T", " ")} UTC`;
  setText(querySelector("h3", row), `${getAlertTitle(alert)} · ${formatAlertName(alert)}`);
  setText(querySelector(".status", row), `${time} · ${alert.decision === "new" ? "No verdict" : formatVerdict(alert)}`);
  setText(
    querySelector(".position", row),
    position ? `${formatPosition(position)} ±${formatDistance(position.error_radius_m)}` : "No position",
  );
  loadThumbnail(querySelector("img", row), alert);
  return row;
}

async function searchHistory() {
  const { since, until, label, area } = form.elements;
  const query = (latestQuery = new URLSearchParams({ limit: MAX_ROW_COUNT + 1 }));
  if (since.value) query.set("since", `${since.value}Z`);
  if (until.value) query.set("until", `${until.value}Z`);
  if (label.value) query.set("label", label.value);
  if (area.checked) query.set("bbox", getChartBounds());
  let [alerts, status] = [[], ""];
  try {
    alerts = await (await sendRequest(`alerts?${query}`)).json();
    status = alerts.length > MAX_ROW_COUNT ? `The latest ${MAX_ROW_COUNT} alerts` : formatCount(alerts.length, "alert");
  } catch (error) {
    status = `The search failed. ${error.message}`;
  }
  if (query !== latestQuery) return;
  setText(querySelector("[role=status]", dialog), status);
  querySelector("ol", dialog).replaceChildren(...alerts.slice(0, MAX_ROW_COUNT).map(createRow));
}

export function openHistory() {
  querySelector("#menu").close();
  form.elements.label.replaceChildren(new Option("Any", ""), ...[...listLabels(), "unknown"].map((name) => new Option(name)));
  form.elements.area.disabled = !getChartBounds();
  form.elements.area.checked = false;
  dialog.showModal();
  searchHistory();
}

form.addEventListener("change", searchHistory);
dialog.addEventListener("close", () => querySelector("ol", dialog).replaceChildren());
