// A full-screen recorder with a framing guide and a countdown. An iPhone's file input records at only 360 x 480.

import { h, setChildren, svg } from "../lib/dom.js";

const MIN_DURATION_S = 3;
const TICK_MS = 200;
// In order of preference. Safari records only MP4, and Firefox only WebM.
const MIME_TYPES = ["video/mp4;codecs=avc1", "video/webm;codecs=vp8", "video/mp4"];
const CAMERA_ERROR_MESSAGES = {
  NotAllowedError: "Wince is not allowed to use the camera. Allow it in the browser's settings for this site.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera could not start. Another app may be using it.",
};
const INTERRUPTED_MESSAGE = "Filming was interrupted, and nothing was kept. Film again.";

const findMimeType = () => MIME_TYPES.find((type) => window.MediaRecorder?.isTypeSupported(type));

/** False on an insecure origin, where browsers omit `mediaDevices`. */
export const canRecord = () => Boolean(navigator.mediaDevices && findMimeType());

/**
 * Film a clip as `clip` (the server's `recommended_clip`) specifies, under the heading `title`.
 * Resolves to `{file, startedAt}`, or to null if the user cancels or `signal` aborts. An error's message is for the
 * user, and it has `isCameraUnavailable` if the camera could not be opened.
 */
export async function recordClip(title, clip, signal) {
  const controller = new AbortController();
  const cancelRecording = () => controller.abort();
  signal.addEventListener("abort", cancelRecording, { signal: controller.signal });
  const view = createView(title, cancelRecording);
  document.body.append(view.dialog);
  view.dialog.showModal();
  try {
    return await Promise.race([
      runRecorder(view, clip, controller.signal),
      waitForEvent(controller.signal, "abort").then(() => null),
    ]);
  } finally {
    controller.abort();
    view.dialog.close();
    view.dialog.remove();
  }
}

const waitForEvent = (target, name, signal) =>
  new Promise((resolve) => target.addEventListener(name, resolve, { once: true, signal }));

function createView(title, onCancel) {
  // iOS plays a stream inline and without a tap only if the element is muted and `playsinline`.
  const video = Object.assign(h("video", { playsinline: true, autoplay: true, "aria-hidden": "true" }), {
    muted: true,
  });
  const guide = svg(
    "svg",
    { role: "img", "aria-label": "An outline of a head with both ears" },
    svg("image", { href: "/app/capture/guide.svg", width: "100%", height: "100%" }),
  );
  // With the stream's aspect ratio, the guide stays inside the letterboxed preview.
  video.onresize = () => guide.setAttribute("viewBox", `0 0 ${video.videoWidth} ${video.videoHeight}`);
  const hint = h("p", { role: "status" }, "Starting the camera");
  const countdown = h("span.countdown", { role: "timer", "aria-label": "Seconds left" });
  const shutter = h("button.shutter", { disabled: true }, "Start filming");
  const dialog = h(
    "dialog.recorder",
    { "aria-label": "Camera", onclose: onCancel },
    h("div.recorder-heading", h("h2", title), countdown),
    h("div.viewfinder", video, guide),
    hint,
    h("div.recorder-actions", h("button", { onclick: onCancel }, "Cancel"), shutter),
  );
  return { dialog, video, hint, countdown, shutter };
}

/** Resolves to a stream that stops when `signal` aborts. */
async function openCamera({ short_side_px: height, frames_per_second: frameRate }, signal) {
  // These are ideal values and not requirements. A phone that is held upright swaps width and height.
  const video = { facingMode: "environment", width: Math.round((height * 16) / 9), height, frameRate };
  const stream = await navigator.mediaDevices.getUserMedia({ video }).catch(({ name }) => {
    const message = CAMERA_ERROR_MESSAGES[name] ?? `The camera could not start (${name}).`;
    throw Object.assign(new Error(message), { isCameraUnavailable: true });
  });
  const stopStream = () => stream.getTracks().forEach((track) => track.stop());
  if (signal.aborted) stopStream();
  else signal.addEventListener("abort", stopStream);
  return stream;
}

async function runRecorder(view, clip, signal) {
  const stream = await openCamera(clip, signal);
  view.video.srcObject = stream;
  setChildren(view.hint, "Keep the whole head and both ears in view");
  view.shutter.disabled = false;
  view.shutter.focus();
  await waitForEvent(view.shutter, "click", signal);
  if (!stream.active) throw new Error(INTERRUPTED_MESSAGE);

  const [mimeType, parts, startedAt] = [findMimeType(), [], new Date()];
  const recorder = new MediaRecorder(stream, { mimeType, videoBitsPerSecond: (8 * clip.bytes) / clip.seconds });
  recorder.ondataavailable = ({ data }) => parts.push(data);
  const stopEvent = waitForEvent(recorder, "stop");
  recorder.start();
  // A call or a locked screen freezes the picture, and a frozen face must not be assessed as a still animal.
  const interruption = Promise.race([
    stopEvent,
    waitForEvent(recorder, "error", signal),
    waitForEvent(stream.getVideoTracks()[0], "mute", signal),
    waitForEvent(document, "visibilitychange", signal),
  ]);
  if (await Promise.race([runCountdown(view, clip.seconds, signal), interruption]))
    throw new Error(INTERRUPTED_MESSAGE);
  recorder.stop();
  await stopEvent;
  const type = mimeType.split(";")[0];
  const name = `wince-${startedAt.toISOString().replace(/\W/g, "").slice(0, 15)}.${type.split("/")[1]}`;
  return { file: new File(parts, name, { type }), startedAt };
}

/** Resolves after `durationS`, or when the user finishes early, which is possible after `MIN_DURATION_S`. */
function runCountdown({ dialog, hint, countdown, shutter }, durationS, signal) {
  dialog.classList.add("recording");
  setChildren(hint, "Filming. Hold still, and follow the head");
  setChildren(shutter, "Finish now");
  const startMs = performance.now();
  return new Promise((resolve) => {
    const updateCountdown = () => {
      const elapsedS = (performance.now() - startMs) / 1000;
      setChildren(countdown, Math.max(0, Math.ceil(durationS - elapsedS)));
      shutter.disabled = elapsedS < MIN_DURATION_S;
      if (elapsedS >= durationS) resolve();
      else if (!signal.aborted) setTimeout(updateCountdown, TICK_MS);
    };
    shutter.onclick = () => resolve();
    updateCountdown();
  });
}
