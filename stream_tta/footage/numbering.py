"""Which frame of a video is which.

Frames are counted as the decoder gives them, which is how FFmpeg and OpenCV count. A packet is no
frame: it may hold half of one, or none. Nor does a gap in the times show a loss, since recorders
pause and change their rate. Only a gap beside a sign of damage is filled with lost frames, so that
the later ones keep their numbers.
"""

import math
import re
import statistics
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import av
from av.container import InputContainer

_Packet: TypeAlias = "av.Packet[Any]"

_REORDERED = 32
"""So many frames may leave a decoder between the damage and its gap."""
_LONGEST_DROPOUT = 10
"""In seconds, of a loss that leaves no bytes behind. FFmpeg takes a longer one for a new clock."""
_LEAST_FRAME_BYTES = 10
_BLANK_PACKETS = 2 * 188
"""Zeros that no sound transport stream has in a row."""
_ZEROS = bytes(64)
_BLANK = re.compile(rb"^\0{64}|\0{64}[^\0\1]")
"""Those at a packet's end, or before a start code, are padding."""
_LEAST_CUT_OFF, _MOST_CUT_OFF = 10, 10**6
"""Frames. A header that promises fewer or more beyond the end is wrong."""
_FRAMING_BYTES = {"matroska,webm": 1000, "flv": 1000, "ogg": 2**16}
"""What a sound file may have between two packets. Others have an index, or a count of their own."""
_IN_BLOCKS = ("asf", "mpeg")
"""These give a packet the place of its block, whose size the file has chosen. Streams mingle."""


class Decoded(NamedTuple):
    seconds: float | None
    """Since the first frame. They never go back."""
    frame: av.VideoFrame | None
    """None if it is lost, or rests on one that is."""
    doubtful: bool = False
    """Whether it came after a sign of damage."""


class _Damage:
    """The signs of it, in the packets that have been read lately."""

    def __init__(self, container: InputContainer) -> None:
        self._in_blocks = container.format.name in _IN_BLOCKS and len(container.streams) == 1
        self._framing = _FRAMING_BYTES.get(container.format.name, math.inf)
        self._codec = container.streams.video[0].codec_context
        self._intra_only = self._codec.codec.intra_only
        local = container.format.name == "mpegts" and container.name.startswith("file:")
        self._transport = Path(container.name.removeprefix("file:")) if local else None
        self._place = self._read_to = self._doubts_left = 0
        self._frames_left = self._bytes = 0
        self._key_stamp = math.inf
        """Of the first key frame that has been read whole since."""

    def __bool__(self) -> bool:
        return self._frames_left > 0

    def note(self, size: int = 0) -> None:
        self._bytes, self._frames_left = size + (self._bytes if self else 0), _REORDERED
        self._key_stamp = math.inf if size else self._key_stamp

    def watched(self, packets: Iterator[_Packet]) -> Iterator[_Packet]:
        """The packets just after a hole may have the place of the block before it."""
        ahead = deque[_Packet]()
        for packet in packets:
            self._watch(packet)
            ahead.append(packet)
            if len(ahead) > _REORDERED // 2 * self._in_blocks:
                yield ahead.popleft()
        yield from ahead

    def _watch(self, packet: _Packet) -> None:
        """A demuxer passes over what it cannot parse, and does not say so."""
        if packet.is_corrupt:
            self.note()
        place = packet.pos if packet.pos is not None else self._read_to
        if self._read_to and place - self._read_to > self._framing:
            self.note(place - self._read_to)
        if self._transport and 0 < self._read_to < place - _BLANK_PACKETS:
            with self._transport.open("rb") as file:  # whose count of packets wraps at 16
                file.seek(self._read_to)
                if bytes(_BLANK_PACKETS) in file.read(min(place - self._read_to, 2**20)):
                    self.note(place - self._read_to)
        if self._in_blocks and packet.pos is not None:
            if 0 < self._place < place:
                self._framing = min(self._framing, place - self._place)
            self._place = place
        self._read_to = max(self._read_to, place + packet.size + packet.size // 32)

    def watch_decoded(self, packet: _Packet) -> None:
        """Decoders take zeros for padding. Only frames that stand alone often have that."""
        if padded := not self._intra_only and _ZEROS in (content := bytes(packet)):
            self._doubts_left = _REORDERED
        if padded and _BLANK.search(content):
            self.note(packet.size)
        elif packet.is_keyframe:
            self._key_stamp = min(self._key_stamp, _seconds(packet) or -math.inf)

    def ends_at(self, frame: av.VideoFrame) -> bool:
        """Where frames have only the times of decoding, one that was held back takes the key's."""
        if (stamp := _seconds(frame)) is None:
            return frame.key_frame and self._key_stamp < math.inf
        held_back = frame.pts is None and self._codec.reorder_depth and stamp == self._key_stamp
        return frame.key_frame and self._key_stamp <= stamp and not held_back

    def could_hide(self, frames: int, interval: float) -> bool:
        return (
            bool(self) and frames <= _LONGEST_DROPOUT / interval + self._bytes / _LEAST_FRAME_BYTES
        )

    def pass_frame(self) -> None:
        self._frames_left, self._doubts_left = self._frames_left - 1, self._doubts_left - 1

    @property
    def possible(self) -> bool:
        return bool(self) or self._doubts_left > 0


class _Clock:
    """A video's times, in seconds, made to rise from 0."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._stated = bool(stream.codec_context.framerate)
        self._steps = deque([1 / float(stream.guessed_rate or 25)], maxlen=64)
        self.stamp: float | None = None
        """The latest frame's, as the file has it."""
        self._elapsed: float | None = None

    @property
    def interval(self) -> float:
        """Between the recent frames. A mean, since some containers round to milliseconds."""
        usual = statistics.median_low(self._steps)
        return statistics.fmean(step for step in self._steps if abs(step - usual) < usual / 4)

    def skipped_before(self, stamp: float | None) -> int:
        if stamp is None or self.stamp is None:
            return 0
        return round((stamp - self.stamp) / self.interval) - 1

    def lose(self, frames: int) -> Iterator[Decoded]:
        return (Decoded(self.tick(None), None) for _ in range(frames))

    def tick(self, stamp: float | None) -> float | None:
        """A frame with no stamp, or one that goes back, follows at the usual interval."""
        if stamp is not None and self.stamp is not None and stamp > self.stamp:
            self._steps.append(step := stamp - self.stamp)
        elif (
            stamp is not None
            and self.stamp is not None
            and 0 < self.stamp - stamp < 3 * self.interval
        ):
            step, stamp = 0, self.stamp  # a program stream can give one frame another's time
        else:
            step = self.interval
        self.stamp = self.stamp + step if stamp is None and self.stamp is not None else stamp
        self._elapsed = 0 if self._elapsed is None else self._elapsed + step
        return self._elapsed if self._stated or self.stamp is not None else None


def numbered_frames(container: InputContainer) -> Iterator[Decoded]:
    """One for each frame that the video had when it was sound."""
    stream = container.streams.video[0]
    damage, clock, spoilt = _Damage(container), _Clock(stream), False
    reached = defaultdict[int, float](float)
    """By stream, in seconds."""
    since_gap = 0
    """Frames from the start of the latest gap."""
    for packet in damage.watched(container.demux()):
        if (due := _seconds(packet)) is not None:
            end = due + float((packet.duration or 0) * packet.time_base)
            reached[packet.stream_index] = max(reached[packet.stream_index], end)
        if packet.stream is not stream:
            continue
        try:
            frames = stream.decode(packet)
            damage.watch_decoded(packet)
        except av.FFmpegError as error:
            damage.note(packet.size)
            if isinstance(error, BlockingIOError):  # it would take no packet ever again
                stream.codec_context.flush_buffers()
            if clock.stamp is None and packet.is_keyframe:  # there will be no gap to show it
                yield Decoded(clock.tick(due), None)
            continue
        for frame in frames:
            if frame.is_corrupt:
                damage.note()
            skipped = clock.skipped_before(stamp := _seconds(frame))
            if damage and stamp is None and packet.size and clock.stamp is not None:
                continue  # it may be a piece of one, and else its gap will count it
            if damage and -since_gap <= skipped < 0:
                continue  # the decoder has held it back so long that it was counted as lost
            if skipped > 0 and damage.could_hide(skipped, clock.interval):
                spoilt, since_gap = True, skipped + since_gap
                yield from clock.lose(skipped)
            spoilt = frame.is_corrupt or (spoilt and not damage.ends_at(frame))
            yield Decoded(clock.tick(stamp), None if spoilt else frame, damage.possible)
            damage.pass_frame()
            since_gap = since_gap + 1 if since_gap and damage else 0
    if damage:
        yield from clock.lose(clock.skipped_before(reached[stream.index]))
    last = max(reached.values(), default=0)
    cut_off = ((container.duration or 0) / av.time_base - last) / clock.interval
    if last and _LEAST_CUT_OFF < cut_off < _MOST_CUT_OFF:
        yield from clock.lose(round(cut_off))


def without_edges(frames: Iterator[Decoded], codec: av.VideoCodecContext) -> Iterator[Decoded]:
    """Damage mostly begins and ends within a frame, which no decoder need notice."""
    held, after_loss = deque[Decoded](), False
    for one in frames:
        if one.frame is None:
            sound = next((n for n, earlier in enumerate(held) if earlier.doubtful), len(held)) - 1
            held = deque(
                own if n < sound else own._replace(frame=None) for n, own in enumerate(held)
            )
        held.append(one._replace(frame=None) if after_loss else one)
        after_loss = one.frame is None and codec.codec.intra_only
        if len(held) > 1 + 2 * codec.reorder_depth:
            yield held.popleft()
    yield from held


def _seconds(timed: "av.VideoFrame | _Packet") -> float | None:
    """AVI has only the times of decoding, which rise in the order in which frames come out."""
    stamp = timed.dts if timed.pts is None else timed.pts
    return None if stamp is None or not timed.time_base else float(stamp * timed.time_base)
