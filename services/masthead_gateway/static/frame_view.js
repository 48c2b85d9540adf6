// A zoomable still frame, in which the user can select a box or draw one. Boxes are in source pixels.

import { observeSize, resetContext } from "./dom.js";
import { drawBoxes, drawImage, findMarkAt } from "./preview_boxes.js";
import { clamp } from "./viewport.js";

const DRAG_THRESHOLD_PX = 6;
const MAX_SCALE = 12;
const TAPPED_BOX_PX = 24;
const DRAWN_TRACK_ID = "";

export class FrameView {
  constructor(canvas, onSelect) {
    Object.assign(this, { canvas, onSelect, frame: null, selectedMark: null, isDrawing: false, zoom: 1 });
    this.size = observeSize(canvas, () => this.draw());
    canvas.addEventListener("pointerdown", (event) => this.startDrag(event));
    canvas.addEventListener("pointermove", (event) => this.continueDrag(event));
    canvas.addEventListener("pointerup", (event) => this.endDrag(event));
    canvas.addEventListener("pointercancel", () => (this.drag = null));
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (this.frame) this.zoomBy(Math.exp(-event.deltaY / 400), this.toSource(event));
    });
  }

  setFrame(frame, selectedMark = null) {
    Object.assign(this, { frame, selectedMark, zoom: 1, center: frame && [frame.width / 2, frame.height / 2] });
    this.draw();
  }

  get scale() {
    return this.zoom * Math.min(this.size.width / this.frame.width, this.size.height / this.frame.height);
  }

  toSource({ offsetX, offsetY }) {
    const offsets = [offsetX - this.size.width / 2, offsetY - this.size.height / 2];
    return offsets.map((offset, axis) => this.center[axis] + offset / this.scale);
  }

  // `anchor` keeps its screen position. Without one, the view is centered on the selected box.
  zoomBy(factor, anchor) {
    if (!this.frame) return;
    const zoom = Math.max(this.zoom * Math.min(factor, MAX_SCALE / this.scale), 1);
    const box = this.selectedMark?.box;
    if (anchor) this.center = anchor.map((value, axis) => value + ((this.center[axis] - value) * this.zoom) / zoom);
    else if (box) this.center = [box[0] + box[2] / 2, box[1] + box[3] / 2];
    this.zoom = zoom;
    this.draw();
  }

  startDrag(event) {
    if (!this.frame || !event.isPrimary) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.drag = { start: this.toSource(event), screenStart: [event.offsetX, event.offsetY], hasMoved: false };
  }

  continueDrag(event) {
    if (!this.drag || !event.isPrimary) return;
    const { start, screenStart } = this.drag;
    const point = this.toSource(event);
    this.drag.hasMoved ||= Math.hypot(event.offsetX - screenStart[0], event.offsetY - screenStart[1]) > DRAG_THRESHOLD_PX;
    if (!this.drag.hasMoved) return;
    if (this.isDrawing) this.setDrawnBox(start, point);
    else this.center = this.center.map((value, axis) => value + start[axis] - point[axis]);
    this.draw();
  }

  endDrag(event) {
    if (!this.drag || !event.isPrimary) return;
    const { start, hasMoved } = this.drag;
    this.drag = null;
    if (hasMoved && !this.isDrawing) return;
    if (!this.isDrawing) this.selectedMark = findMarkAt(this.frame, start, this.scale) ?? this.selectedMark;
    else if (!hasMoved) this.setDrawnBox(...[-1, 1].map((sign) => start.map((value) => value + (sign * TAPPED_BOX_PX) / 2)));
    this.draw();
    this.onSelect();
  }

  setDrawnBox(...corners) {
    const [xs, ys] = [this.frame.width, this.frame.height].map((side, axis) =>
      corners.map((corner) => clamp(corner[axis], 0, side)).sort((a, b) => a - b),
    );
    const box = [xs[0], ys[0], xs[1] - xs[0], ys[1] - ys[0]];
    const mark = { track_id: DRAWN_TRACK_ID, number: "", label: "new", box, evidence: "detected" };
    this.selectedMark = box[2] >= 1 && box[3] >= 1 ? mark : null;
  }

  draw() {
    const context = resetContext(this.canvas, this.size);
    if (!this.frame || !this.size.width) return;
    const { frame, scale, selectedMark } = this;
    const viewSides = [this.size.width, this.size.height];
    this.center = [frame.width, frame.height].map((side, axis) => {
      const margin = Math.min(viewSides[axis] / scale, side) / 2;
      return clamp(this.center[axis], margin, side - margin);
    });
    context.translate(...this.center.map((value, axis) => viewSides[axis] / 2 - value * scale));
    drawImage(context, frame, scale);
    const marks = selectedMark?.track_id === DRAWN_TRACK_ID ? [...frame.marks, selectedMark] : frame.marks;
    drawBoxes(context, { ...frame, marks }, scale, selectedMark?.track_id);
  }
}
