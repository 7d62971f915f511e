"""Selection of the main video stream."""

from itertools import islice
from statistics import median

import av
from av.container import InputContainer
from av.stream import Disposition

from wince.errors import WinceError

MAX_SAMPLED_PACKETS = 600
# A stream with fewer packets than this, or than this fraction of the longest stream's, is a series of stills.
MIN_PACKET_COUNT, MIN_PACKET_FRACTION = 8, 0.1
# A packet that repeats the previous frame has only headers and skip flags.
REPEAT_PACKET_BYTES, REPEAT_PACKET_BYTES_PER_PIXEL = 32, 5e-5


def select_main_stream(container: InputContainer) -> av.VideoStream:
    """Return the largest video stream that has motion. Others are stills, cover art, previews or depth maps.

    If there are several video streams, this consumes packets of `container`.
    """
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        raise WinceError("no_video", "The file has no video track. It may hold only sound.")
    if not (streams := [stream for stream in streams if stream.codec_context]):
        raise WinceError("unsupported_media", "The clip uses a video codec that Wince does not read.")
    if len(streams) == 1:
        return streams[0]

    packet_sizes: dict[int, list[int]] = {stream.index: [] for stream in streams}
    for packet in islice(container.demux(*streams), MAX_SAMPLED_PACKETS):
        if packet.size:
            packet_sizes[packet.stream_index].append(packet.size)
    packet_counts = {stream.index: max(stream.frames, len(packet_sizes[stream.index])) for stream in streams}
    max_count = max(packet_counts.values())
    min_count = max(min(MIN_PACKET_COUNT, max_count), MIN_PACKET_FRACTION * max_count)

    def rank_stream(stream: av.VideoStream) -> tuple[bool, bool, int, bool]:
        sizes, pixel_count = packet_sizes[stream.index], get_pixel_count(stream)
        is_frozen = bool(sizes) and median(sizes) <= REPEAT_PACKET_BYTES + REPEAT_PACKET_BYTES_PER_PIXEL * pixel_count
        is_default = bool(stream.disposition & Disposition.default)
        return packet_counts[stream.index] >= min_count, not is_frozen, pixel_count, is_default

    return max(streams, key=rank_stream)


def get_pixel_count(stream: av.VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height
