// The person alarm. It loops an audio buffer, because browsers throttle timers in hidden tabs.

import { querySelector, setVisible } from "./dom.js";

const PERIOD_S = 2;
const BEEP_S = 0.16;
const BEEP_FREQUENCIES_HZ = [988, 740, 988, 740];

const audioContext = new AudioContext();
let activeSource = null;

function createBeepBuffer() {
  const buffer = audioContext.createBuffer(1, PERIOD_S * audioContext.sampleRate, audioContext.sampleRate);
  const samples = buffer.getChannelData(0);
  const length = Math.floor(BEEP_S * audioContext.sampleRate);
  BEEP_FREQUENCIES_HZ.forEach((frequencyHz, beepIndex) => {
    for (let index = 0; index < length; index++) {
      const amplitude = 0.5 * Math.min(1, 8 * Math.sin((Math.PI * index) / length));
      samples[beepIndex * length + index] =
        amplitude * Math.sin((2 * Math.PI * frequencyHz * index) / audioContext.sampleRate);
    }
  });
  return buffer;
}

export function setAlarm(isOn, { isEnabled }) {
  if (isOn && !activeSource) {
    activeSource = new AudioBufferSourceNode(audioContext, { buffer: createBeepBuffer(), loop: true });
    activeSource.connect(audioContext.destination);
    activeSource.start();
  } else if (!isOn && activeSource) {
    activeSource.stop();
    activeSource = null;
  }
  document.body.classList.toggle("alarming", isOn);
  setVisible(querySelector("#audio-blocked"), isEnabled && audioContext.state !== "running");
}

// Audio needs a user gesture. Using click, not pointerdown, avoids a layout shift during the press.
for (const gesture of ["click", "keydown"]) addEventListener(gesture, () => audioContext.resume(), { capture: true });
