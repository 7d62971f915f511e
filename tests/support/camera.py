"""Fake cameras that show a photo with simulated camera shake, at 720p."""

import base64

from support.commands import run_ffmpeg
from support.media import write_jittered_clip

FRAME_SIZE, FRAME_RATE = (1280, 720), 15
# Firefox's fake device cannot play a file. It still answers the request, and a canvas then supplies the frames.
CANVAS_CAMERA_SCRIPT = """async ([source, width, height, frameRate]) => {
  const image = Object.assign(new Image(), { src: source });
  await image.decode();
  const scale = 0.95 * Math.min(width / image.width, height / image.height);
  navigator.mediaDevices.getUserMedia = async (constraints) => {
    const device = await MediaDevices.prototype.getUserMedia.call(navigator.mediaDevices, constraints);
    device.getTracks().forEach((track) => track.stop());
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    const [context, stream] = [canvas.getContext("2d"), canvas.captureStream()];
    const timer = setInterval(() => {
      if (!stream.active) return clearInterval(timer);
      context.resetTransform();
      context.fillRect(0, 0, width, height);
      context.setTransform(scale, 0, 0, scale, width / 2 + 8 * Math.sin(performance.now() / 300), height / 2);
      context.drawImage(image, -image.width / 2, -image.height / 2);
    }, 1000 / frameRate);
    return stream;
  };
}"""


class FileCamera:
    """Chromium's fake device, which opens `feed_path` for each new stream and plays it in a loop."""

    def __init__(self, directory):
        self.feed_path = directory / "feed.y4m"

    def show_photo(self, page, photo):
        video_path = self.feed_path.with_name(f"{photo.parent.name}-{photo.stem}.y4m")
        if not video_path.exists():
            clip = write_jittered_clip(video_path.with_suffix(".mp4"), [(photo, 2)], FRAME_RATE, FRAME_SIZE)
            run_ffmpeg("-i", clip, "-r", FRAME_RATE, video_path)
        self.feed_path.unlink(missing_ok=True)
        self.feed_path.symlink_to(video_path)


class CanvasCamera:
    """Firefox's camera. It lasts until `page` is reloaded."""

    def show_photo(self, page, photo):
        source = f"data:image/jpeg;base64,{base64.b64encode(photo.read_bytes()).decode()}"
        page.evaluate(CANVAS_CAMERA_SCRIPT, [source, *FRAME_SIZE, FRAME_RATE])
