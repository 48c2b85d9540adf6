// Places labels so that none covers an object or another label. Boxes are [left, top, width, height].

const isOverlapping = (a, b) => a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];

export class LabelLayout {
  constructor({ width, height }, occupiedBoxes) {
    Object.assign(this, { width, height, occupiedBoxes: [...occupiedBoxes] });
  }

  // Reserves and returns the first candidate box that is free.
  placeLabel(candidates) {
    const isInside = (box) =>
      box[0] >= 0 && box[1] >= 0 && box[0] + box[2] <= this.width && box[1] + box[3] <= this.height;
    const freeBox = candidates.find(
      (box) => isInside(box) && !this.occupiedBoxes.some((other) => isOverlapping(box, other)),
    );
    if (freeBox) this.occupiedBoxes.push(freeBox);
    return freeBox;
  }
}
