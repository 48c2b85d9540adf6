// The chart's background: map tiles if configured, the graticule and the scale bar.

import { formatDistance, formatLatitude, formatLongitude } from "./formatting.js";
import { colors, formatFont } from "./theme.js";
import { toLatitude, toLongitude } from "./viewport.js";

const TILE_PX = 256;
const MAX_ZOOM = 18;
const MAX_CACHED_TILES = 400;
const STEPS_MINUTES = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 5400];
const MIN_GRID_PX = 110;
const LEGEND_PX = 60;

const tileCache = new Map();

export function drawTiles(context, viewport, template) {
  const zoom = Math.min(Math.max(Math.round(Math.log2(viewport.scale / TILE_PX)), 0), MAX_ZOOM);
  const tileCount = 2 ** zoom;
  const [west, north] = viewport.toWorld(0, 0).map((side) => Math.floor(side * tileCount));
  const [east, south] = viewport
    .toWorld(viewport.size.width, viewport.size.height)
    .map((side) => Math.floor(side * tileCount));
  if (tileCache.size > MAX_CACHED_TILES) tileCache.clear();
  context.filter = colors["tile-filter"];
  for (let y = Math.max(north, 0); y <= Math.min(south, tileCount - 1); y++) {
    for (let x = west; x <= east; x++) {
      const url = template
        .replace("{z}", zoom)
        .replace("{x}", ((x % tileCount) + tileCount) % tileCount)
        .replace("{y}", y);
      if (!tileCache.has(url)) tileCache.set(url, Object.assign(new Image(), { src: url }));
      const side = viewport.scale / tileCount + 0.5;
      const tile = tileCache.get(url);
      if (tile.complete && tile.naturalWidth)
        context.drawImage(tile, ...viewport.fromWorld(x / tileCount, y / tileCount), side, side);
    }
  }
  context.filter = "none";
}

// Yields [degrees, label decimals] for round angles between `from` and `to`, at least MIN_GRID_PX apart.
function* iterateGridLines(from, to, lengthPx) {
  const step =
    STEPS_MINUTES.find((candidate) => (candidate / 60 / (to - from)) * lengthPx > MIN_GRID_PX) ?? STEPS_MINUTES.at(-1);
  const decimals = Math.max(-Math.floor(Math.log10(step)), 0);
  for (let line = Math.ceil((from * 60) / step); line * step < to * 60; line++) yield [(line * step) / 60, decimals];
}

export function drawGraticule(context, viewport) {
  const { width, height } = viewport.size;
  const [[west, north], [east, south]] = [viewport.toWorld(0, 0), viewport.toWorld(width, height)];
  Object.assign(context, {
    strokeStyle: colors.grid,
    lineWidth: 1,
    fillStyle: colors.muted,
    font: formatFont(11, 400),
  });
  context.beginPath();
  for (const [degrees, decimals] of iterateGridLines(toLongitude(west), toLongitude(east), width)) {
    const left = Math.round(viewport.toScreen(degrees, 0)[0]) + 0.5;
    context.moveTo(left, 0);
    context.lineTo(left, height);
    context.fillText(formatLongitude(degrees, decimals), left + 4, 14);
  }
  for (const [degrees, decimals] of iterateGridLines(toLatitude(south), toLatitude(north), height)) {
    const top = Math.round(viewport.toScreen(0, degrees)[1]) + 0.5;
    context.moveTo(0, top);
    context.lineTo(width, top);
    if (top > 34 && top < height - LEGEND_PX - 24) context.fillText(formatLatitude(degrees, decimals), 5, top - 4);
  }
  context.stroke();
}

export function drawScale(context, viewport) {
  const maxLengthM = 120 / viewport.pxPerM;
  const power = 10 ** Math.floor(Math.log10(maxLengthM));
  const lengthM = power * [5, 2, 1].find((candidate) => candidate * power <= maxLengthM);
  const [left, top, lengthPx] = [12, viewport.size.height - LEGEND_PX, lengthM * viewport.pxPerM];
  Object.assign(context, {
    strokeStyle: colors.text,
    lineWidth: 2,
    fillStyle: colors.text,
    font: formatFont(12),
  });
  context.stroke(new Path2D(`M${left} ${top - 6}v6h${lengthPx}v-6`));
  context.fillText(`${formatDistance(lengthM)} · north up`, left + lengthPx + 8, top + 1);
}
