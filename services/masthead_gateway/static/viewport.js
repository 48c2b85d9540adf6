// The chart's viewport. World coordinates are Web Mercator, scaled to a unit square.

import { wrapDegrees } from "./formatting.js";

const EQUATOR_M = 40_075_017;
const MAX_LATITUDE = 85;
const MIN_SCALE = 256;
const MAX_PX_PER_M = 40;
const MIN_FIT_M = 60;
const FIT_FRACTION = 0.82;

const toRadians = (degrees) => (degrees * Math.PI) / 180;
export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export function toMercator(longitude, latitude) {
  const north = Math.asinh(Math.tan(toRadians(clamp(latitude, -MAX_LATITUDE, MAX_LATITUDE))));
  return [longitude / 360 + 0.5, 0.5 - north / (2 * Math.PI)];
}

export const toLatitude = (y) => (Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) * 180) / Math.PI;
export const toLongitude = (x) => (x - 0.5) * 360;
const getUnitsPerM = (y) => 1 / (EQUATOR_M * Math.cos(toRadians(toLatitude(y))));
// Shifts x by whole world widths to be nearest to referenceX, which handles the antimeridian.
const unwrapX = (x, referenceX) => referenceX + wrapDegrees((x - referenceX) * 360) / 360;

export class Viewport {
  center = [0.5, 0.5];
  scale = MIN_SCALE;

  constructor(size) {
    this.size = size;
  }

  get pxPerM() {
    return this.scale * getUnitsPerM(this.center[1]);
  }

  toScreen(longitude, latitude) {
    const [x, y] = toMercator(longitude, latitude);
    return this.fromWorld(unwrapX(x, this.center[0]), y);
  }

  fromWorld(x, y) {
    const { center, scale, size } = this;
    return [(x - center[0]) * scale + size.width / 2, (y - center[1]) * scale + size.height / 2];
  }

  toWorld(left, top) {
    const { center, scale, size } = this;
    return [center[0] + (left - size.width / 2) / scale, center[1] + (top - size.height / 2) / scale];
  }

  pan(rightPx, downPx) {
    this.center = [this.center[0] - rightPx / this.scale, clamp(this.center[1] - downPx / this.scale, 0, 1)];
  }

  zoom(factor, left = this.size.width / 2, top = this.size.height / 2) {
    const anchor = this.toWorld(left, top);
    this.scale = clamp(this.scale * factor, MIN_SCALE, MAX_PX_PER_M / getUnitsPerM(this.center[1]));
    const [movedLeft, movedTop] = this.fromWorld(...anchor);
    this.pan(left - movedLeft, top - movedTop);
  }

  // Circles are [longitude, latitude, radius in meters]. The viewport is unchanged while they fit it well.
  fit(circles) {
    const [firstX] = toMercator(...circles[0]);
    let [west, north, east, south] = [Infinity, Infinity, -Infinity, -Infinity];
    for (const [longitude, latitude, radiusM = 0] of circles) {
      const [rawX, y] = toMercator(longitude, latitude);
      const [x, radius] = [unwrapX(rawX, firstX), radiusM * getUnitsPerM(y)];
      [west, east] = [Math.min(west, x - radius), Math.max(east, x + radius)];
      [north, south] = [Math.min(north, y - radius), Math.max(south, y + radius)];
    }
    const { width, height } = this.size;
    const minSpan = MIN_FIT_M * getUnitsPerM(north);
    const scale =
      FIT_FRACTION * Math.min(width / Math.max(east - west, minSpan), height / Math.max(south - north, minSpan));
    const [[left, top], [right, bottom]] = [this.fromWorld(west, north), this.fromWorld(east, south)];
    const isInside = left > 8 && top > 8 && right < width - 8 && bottom < height - 32;
    if (isInside && scale < 1.3 * this.scale) return;
    this.center = [(west + east) / 2, (north + south) / 2];
    this.scale = Math.max(scale, MIN_SCALE);
  }
}
