// DOM updates. All text is set through `setText`, so no value is parsed as markup.

export const querySelector = (selector, root = document) => root.querySelector(selector);
export const cloneTemplate = (selector) => querySelector(selector).content.firstElementChild.cloneNode(true);

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setVisible(element, isVisible) {
  if (element.hidden === Boolean(isVisible)) element.hidden = !isVisible;
}

export function setAttribute(element, name, value) {
  if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
}

// Minimizes moves, because moving an element cancels its focus and any press in progress.
export function setChildren(parent, children) {
  const retained = new Set(children);
  for (const child of [...parent.children]) if (!retained.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

// Returns a cleared 2D context whose unit is the CSS pixel.
export function resetContext(canvas, { width, height }) {
  const [columns, rows] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== columns || canvas.height !== rows) Object.assign(canvas, { width: columns, height: rows });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

// Returns an object that tracks the element's size, so that drawing never forces a layout.
export function observeSize(element, onChange) {
  const size = { width: 0, height: 0 };
  new ResizeObserver(([{ contentRect }]) => {
    Object.assign(size, { width: contentRect.width, height: contentRect.height });
    onChange();
  }).observe(element);
  return size;
}
