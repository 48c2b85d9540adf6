// The color scheme of the page and the canvases.

import { querySelector, setText } from "./dom.js";
import { capitalize } from "./formatting.js";

const THEMES = ["day", "dusk", "night"];
const THEME_KEY = "masthead-theme";
const CSS_VARIABLES =
  "text muted panel outline select person unknown other urgent-text sea grid searched footprint zone " +
  "tile-filter image-shade selected-box";

export const colors = {};
export const formatFont = (sizePx, weight = 600) => `${weight} ${sizePx}px system-ui, sans-serif`;

export function getTrackColor({ person, label }) {
  if (person) return colors.person;
  return label === "unknown" ? colors.unknown : colors.other;
}

function applyTheme(theme) {
  document.documentElement.dataset.theme = theme;
  setText(querySelector("#theme"), capitalize(theme));
  const style = getComputedStyle(document.documentElement);
  for (const name of CSS_VARIABLES.split(" ")) colors[name] = style.getPropertyValue(`--${name}`);
}

export function cycleTheme() {
  const theme = THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
  localStorage.setItem(THEME_KEY, theme);
  applyTheme(theme);
}

applyTheme(localStorage.getItem(THEME_KEY) ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dusk" : "day"));
