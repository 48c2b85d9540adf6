// Loads alert thumbnails. The request needs the token header, so an <img> URL cannot be used.

import { sendRequest } from "./api.js";
import { state } from "./state.js";

const RETRY_MS = 3000;

export async function loadThumbnail(image, alert) {
  if (image.alertId === alert.id || !state.isConnected) return;
  image.alertId = alert.id;
  image.removeAttribute("src");
  if (!alert.has_picture) return;
  try {
    const jpeg = await (await sendRequest(`alerts/${encodeURIComponent(alert.id)}/picture`)).blob();
    if (image.alertId !== alert.id) return;
    const url = URL.createObjectURL(jpeg);
    image.src = url;
    await image.decode().finally(() => URL.revokeObjectURL(url));
  } catch {
    setTimeout(() => image.alertId === alert.id && (image.alertId = null), RETRY_MS);
  }
}
