// The overlay clip, with a seekable timeline for each region.

import { sendJson, sendRequest } from "../lib/api.js";
import { h, renderAsync, sleep, svg } from "../lib/dom.js";
import { formatRegion } from "../lib/format.js";
import { cropVerdictStrip } from "./result.js";

export function renderClipSection({ id, result }, links, loadsImmediately, signal) {
  const path = `/v1/assessments/${id}/overlay.mp4`;
  const video = h("video", {
    controls: true,
    muted: true,
    playsinline: true,
    "aria-label": "The clip with its keypoints",
  });
  const renderVideo = () =>
    renderAsync(async () => {
      // The first request starts rendering. Any status but 202, including a redirect, means that it is ready.
      while (
        !signal.aborted &&
        (await sendRequest(path, { headers: { Range: "bytes=0-0" }, redirect: "manual" })).status === 202
      )
        await sleep(1000);
      await renewVideoUrl();
      return video;
    }, "Drawing the keypoints on the clip");

  let [positionS, linkedAt] = [0, 0];
  const renewVideoUrl = async () => {
    video.src = (await sendJson("POST", `/assessments/${id}/links`)).links["overlay.mp4"];
    linkedAt = Date.now();
  };
  video.onloadedmetadata = () => {
    cropVerdictStrip(video, video.videoWidth, video.videoHeight);
    video.currentTime = positionS;
  };
  video.onerror = () => Date.now() - linkedAt > 60_000 && renewVideoUrl(); // Links expire while a page stays open.
  video.ontimeupdate = () => video.readyState && !video.seeking && setPosition(video.currentTime);

  const showButton = h(
    "button.wide",
    { onclick: () => showButton.replaceWith(renderVideo()) },
    "Show the clip with its keypoints",
  );
  const clock = h("span", "0.0 s");
  const setPosition = (seconds) => {
    positionS = seconds;
    clock.textContent = `${seconds.toFixed(1)} s`;
    for (const slider of sliders) slider.value = seconds;
  };
  const oninput = ({ target }) => {
    setPosition(target.valueAsNumber);
    if (video.readyState) video.currentTime = positionS;
    else if (showButton.isConnected) showButton.click();
  };
  const regionNames = result.timeline.length ? Object.keys(result.regions) : [];
  const sliders = regionNames.map((name) =>
    h("input", {
      type: "range",
      max: result.media.duration_s,
      step: 0.1,
      value: 0,
      oninput,
      "aria-label": `${formatRegion(name)} timeline`,
    }),
  );
  const renderTimeline = (name, index) => {
    const { deciding } = result.regions[name];
    return h(
      `div.timeline${deciding ? "" : ".unused"}`,
      h("span", formatRegion(name), !deciding && h("small", "not judged")),
      h("div", renderBars(result, name), sliders[index]),
    );
  };
  return h(
    "section.card.clip",
    h("h2", "The clip"),
    !links["overlay.mp4"]
      ? h("p.muted", "The clip has expired. Its scores are kept.")
      : loadsImmediately
        ? renderVideo()
        : showButton,
    regionNames.map(renderTimeline),
    regionNames.length > 0 &&
      h(
        "p.muted",
        clock,
        ` of ${result.media.duration_s.toFixed(1)} s. Taller is a stronger sign, and a gap could not be judged.`,
      ),
  );
}

function renderBars({ timeline, media }, name) {
  const renderBar = (frame, index) => {
    const [x, score] = [index ? frame.time_s : 0, frame.regions[name]];
    const width = (timeline[index + 1]?.time_s ?? media.duration_s) - x;
    return score != null && svg(score >= 0.3 ? "rect.sign" : "rect", { x, width, y: 1 - score, height: score + 0.06 });
  };
  return svg(
    "svg",
    { viewBox: `0 0 ${media.duration_s} 1.06`, preserveAspectRatio: "none", "aria-hidden": "true" },
    timeline.map(renderBar),
  );
}
