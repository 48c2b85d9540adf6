// Draws a frame and its track boxes.

import { LabelLayout } from "./label_layout.js";
import { state } from "./state.js";
import { colors, formatFont, getTrackColor } from "./theme.js";

const CAPTION_PX = 16;
const MAX_CAPTION_PX = 160;
const MAX_CAPTIONS = 40;
const HIT_MARGIN_PX = 16;

// Boxes are padded, because an object is often smaller than the line width.
function toScreenBox(item, scale, marginPx, minSidePx) {
  const [x, y, width, height] = item.box.map((length) => length * scale);
  const [screenWidth, screenHeight] = [width, height].map((side) => Math.max(side + marginPx, minSidePx));
  const track = state.tracks.get(item.track_id);
  const [person, label] = [Boolean(track?.person), track?.label ?? item.label];
  const box = [x + (width - screenWidth) / 2, y + (height - screenHeight) / 2, screenWidth, screenHeight];
  return { ...item, box, person, label, color: getTrackColor({ person, label }) };
}

function strokeBox(context, [left, top, width, height], color, thicknessPx, paddingPx = 0) {
  Object.assign(context, { strokeStyle: color, lineWidth: thicknessPx });
  context.strokeRect(left - paddingPx, top - paddingPx, width + 2 * paddingPx, height + 2 * paddingPx);
}

function drawCaption(context, { box: [left, top, width, height], number, label, color }, layout) {
  for (const text of [`${number} ${label}`, String(number)]) {
    const length = Math.min(context.measureText(text).width, MAX_CAPTION_PX) + 8;
    const corners = [
      [left - 1, top - CAPTION_PX - 4],
      [left - 1, top + height + 4],
      [left + width + 4, top],
      [left - length - 4, top],
    ];
    const captionBox = layout.placeLabel(corners.map((corner) => [...corner, length, CAPTION_PX]));
    if (!captionBox) continue;
    context.fillStyle = color;
    context.fillRect(...captionBox);
    context.fillStyle = colors.outline;
    context.fillText(text, captionBox[0] + 4, captionBox[1] + CAPTION_PX / 2 + 0.5, MAX_CAPTION_PX);
    return;
  }
}

// The image is dimmed here, because a CSS filter on the canvas would also dim the captions.
export function drawImage(context, { bitmap, width, height }, scale) {
  context.drawImage(bitmap, 0, 0, width * scale, height * scale);
  context.fillStyle = colors["image-shade"];
  context.fillRect(0, 0, width * scale, height * scale);
}

// Returns the box with the nearest center among those at the point, which is in source pixels.
export function findMarkAt({ marks }, [pointX, pointY], scale) {
  const getOffsets = ({ box: [x, y, width, height] }) => [pointX - x - width / 2, pointY - y - height / 2];
  const isHit = (mark) =>
    getOffsets(mark).every((offset, axis) => Math.abs(offset) < mark.box[2 + axis] / 2 + HIT_MARGIN_PX / scale);
  return marks.filter(isHit).sort((a, b) => Math.hypot(...getOffsets(a)) - Math.hypot(...getOffsets(b)))[0];
}

export function drawTileBoxes(context, preview, scale) {
  for (const item of preview.marks) {
    const { box, color } = toScreenBox(item, scale, 1, 3);
    strokeBox(context, box, color, 1);
  }
}

export function drawBoxes(context, preview, scale, selectedTrackId) {
  const screenBoxes = preview.marks.map((item) => toScreenBox(item, scale, 6, 14)).sort((a, b) => b.person - a.person);
  for (const { box, color, evidence, track_id: trackId } of [...screenBoxes].reverse()) {
    if (trackId === selectedTrackId) strokeBox(context, box, colors["selected-box"], 2, 3.5);
    context.setLineDash(evidence === "predicted" ? [4, 4] : []);
    strokeBox(context, box, "#000a", 4);
    strokeBox(context, box, color, 2);
    context.setLineDash([]);
  }
  const size = { width: preview.width * scale, height: preview.height * scale };
  const layout = new LabelLayout(
    size,
    screenBoxes.map((item) => item.box),
  );
  Object.assign(context, { font: formatFont(12, 700), textBaseline: "middle" });
  for (const item of screenBoxes.slice(0, MAX_CAPTIONS)) drawCaption(context, item, layout);
}
