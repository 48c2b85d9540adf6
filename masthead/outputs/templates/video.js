const video = document.querySelector("video");
const timeline = document.querySelector(".timeline");
const playhead = document.getElementById("playhead");
const highlight = document.querySelector(".player .highlight");
const seekStatus = document.getElementById("seek-status");
const durationS = Number(timeline?.dataset.duration);
// Timestamps are rounded, and seeking to just before a frame would display the previous frame.
const SEEK_OFFSET_S = 0.002;
const SEEK_TOLERANCE_S = 0.25;
let seekTarget = null;

function seekVideo(timeS, description, boxStyle) {
  seekTarget = { timeS, description, boxStyle };
  highlight.hidden = true;
  video.pause();
  video.currentTime = timeS + SEEK_OFFSET_S;
  video.closest("section").scrollIntoView({ block: "nearest" });
  if (!video.seeking) showSeekResult();
}

// A browser clamps the time without an error if the video is short or its server lacks range requests.
function showSeekResult() {
  const isAtTarget = seekTarget !== null && Math.abs(video.currentTime - seekTarget.timeS) <= SEEK_TOLERANCE_S;
  highlight.hidden = !(isAtTarget && seekTarget.boxStyle);
  highlight.style.cssText = seekTarget?.boxStyle ?? "";
  seekStatus.className = isAtTarget ? "hint" : "urgent";
  seekStatus.textContent = "";
  if (seekTarget && !isAtTarget) {
    seekStatus.textContent = `The video cannot seek to ${seekTarget.description}. It is shorter, or its server does not support seeking: open the report from a local folder.`;
  } else if (seekTarget?.boxStyle) {
    seekStatus.textContent = `The ring marks ${seekTarget.description}.`;
  }
  seekTarget = null;
}
video.addEventListener("seeked", showSeekResult);
video.addEventListener("play", showSeekResult);

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-seek]");
  const lane = event.target.closest(".can-seek .lane");
  if (button) {
    const { seek, track, box } = button.dataset;
    seekVideo(Number(seek), track ? `track ${track} at ${button.textContent}` : button.textContent, box);
  } else if (lane) {
    const { left, width } = lane.getBoundingClientRect();
    seekVideo(((event.clientX - left) / width) * durationS, "that time");
  }
});

video.addEventListener("timeupdate", () => {
  playhead.hidden = false;
  playhead.style.left = `${Math.min(video.currentTime / durationS, 1) * 100}%`;
});

// The times are plain text until the video has loaded, so that a report without it has no dead buttons.
function enableSeeking() {
  document.body.classList.add("can-seek");
  for (const element of document.querySelectorAll("span[data-seek]")) {
    const button = document.createElement("button");
    button.className = element.className;
    button.textContent = element.textContent;
    Object.assign(button.dataset, element.dataset);
    element.replaceWith(button);
  }
}

function updateVideoState() {
  const hasFailed = video.error !== null;
  document.getElementById("video-content").hidden = hasFailed;
  document.getElementById("no-video").hidden = !hasFailed;
  document.body.classList.toggle("no-video", hasFailed);
  if (!hasFailed && video.readyState >= video.HAVE_METADATA) enableSeeking();
}
video.addEventListener("error", updateVideoState);
video.addEventListener("loadedmetadata", updateVideoState);
updateVideoState();
