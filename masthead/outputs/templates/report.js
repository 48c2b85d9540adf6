// Mail clients and file previews run no scripts, so controls are hidden until this script runs.
for (const control of document.querySelectorAll("[data-requires-script]")) control.hidden = false;

const COPY_FEEDBACK_MS = 2000;

function showCoordinates(format) {
  for (const element of document.querySelectorAll(".coordinates")) {
    // The two parts are elements, so that a line breaks only between them.
    const [latitude, longitude] = element.dataset[format].split(", ");
    element.firstElementChild.textContent = `${latitude},`;
    element.lastElementChild.textContent = longitude;
  }
}

async function copyCoordinates(button) {
  const coordinates = button.parentElement.querySelector(".coordinates");
  try {
    await navigator.clipboard.writeText(coordinates.textContent);
    button.textContent = "Copied";
  } catch {
    // The clipboard API is unavailable over plain HTTP.
    getSelection().selectAllChildren(coordinates);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), COPY_FEEDBACK_MS);
}

function showDriftEstimates(delay) {
  for (const element of document.querySelectorAll("[data-delay]")) element.hidden = element.dataset.delay !== delay;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches(".coordinate-format")) showCoordinates(target.value);
  if (target.matches("#drift-delay")) showDriftEstimates(target.value);
});

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copyCoordinates(target);
});

// A page cannot test whether a local file exists, but it can load an image from the result directory.
if (document.body.dataset.probe) {
  const probe = new Image();
  probe.onload = () => {
    for (const link of document.querySelectorAll("a[data-href]")) link.href = link.dataset.href;
  };
  probe.src = document.body.dataset.probe;
}
