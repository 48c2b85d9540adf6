const dialog = document.getElementById("candidate");

function showCandidate(figure) {
  const article = figure.closest(".image-result");
  const photo = article.querySelector(".preview").cloneNode(true);
  for (const badge of photo.querySelectorAll(".badge")) badge.remove();
  const highlight = photo.appendChild(document.createElement("i"));
  highlight.className = "highlight";
  highlight.style.cssText = figure.dataset.box;
  const caption = figure.querySelector("figcaption").textContent;
  dialog.querySelector("h2").textContent = `${caption} in ${article.querySelector("h3").textContent}`;
  dialog.querySelector(".views").replaceChildren(figure.querySelector("img").cloneNode(), photo);
  const position = figure.querySelector(".position").cloneNode(true);
  position.hidden = false;
  dialog.querySelector(".position").replaceWith(position);
  dialog.showModal();
}

for (const figure of document.querySelectorAll(".thumbnails figure")) {
  const image = figure.querySelector("img");
  const button = document.createElement("button");
  button.ariaLabel = `Enlarge ${image.alt}`;
  button.addEventListener("click", () => showCandidate(figure));
  image.replaceWith(button);
  button.append(image);
}

dialog.addEventListener("click", ({ target }) => {
  if (target === dialog) dialog.close();
});
