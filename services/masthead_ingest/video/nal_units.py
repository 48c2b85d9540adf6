"""Reads the H.264 and HEVC headers that reveal lost frames and intra refresh, which FFmpeg does not report.

Section numbers refer to ITU-T H.264.
"""

import re
from collections.abc import Buffer, Iterator
from contextlib import suppress
from dataclasses import dataclass

_START_CODE = re.compile(b"\0\0\1")
_ZERO_RUN = bytes(8)
"""Emulation prevention (section 7.4.1) excludes it from a NAL unit, although padding may follow one."""
_HEADER_BYTES = 512
"""Enough for a sequence parameter set with scaling lists."""
_SLICE, _IDR_SLICE, _SEI, _SPS, _FILLER = 1, 5, 6, 7, 12
_HEVC_FIRST_NON_SLICE, _HEVC_SPS = 32, 33
_RECOVERY_POINT_SEI = 6
_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}


@dataclass
class PacketHeaders:
    follows_loss: bool = False
    """True if `frame_num` shows that a reference frame is missing before this packet."""
    has_zeroed_slice: bool = False
    """True if part of a slice was overwritten with zeros, which FFmpeg's HEVC decoder often accepts."""
    is_reference: bool = True
    is_metadata_only: bool = False
    has_parameter_sets: bool = False
    recovery_frame_count: int | None = None
    """Reference frames from this one to the end of the intra refresh that it starts."""


class _BitReader:
    """Raises ValueError at the end of the data."""

    def __init__(self, payload: Buffer) -> None:
        data = bytes(payload).replace(b"\0\0\3", b"\0\0")
        self._value, self._remaining_count = int.from_bytes(data), 8 * len(data)

    def read_bits(self, count: int) -> int:
        self._remaining_count -= count
        return (self._value >> self._remaining_count) & ((1 << count) - 1)

    def read_golomb(self) -> int:
        zero_count = 0
        while not self.read_bits(1):
            zero_count += 1
        return (1 << zero_count) - 1 + self.read_bits(zero_count)

    def read_sei_integer(self) -> int:
        total = 0
        while (byte := self.read_bits(8)) == 255:
            total += byte
        return total + byte


class HeaderParser:
    """Expects the packets of one stream in decoding order. Other codecs yield default headers."""

    def __init__(self, codec_name: str, extradata: bytes | None) -> None:
        self._codec_name, self._length_bytes = codec_name, 0
        """`_length_bytes` is the size of each NAL unit's length prefix, or 0 for start codes."""
        self._frame_num_bits = 0
        """0 while gaps in `frame_num` cannot be checked."""
        self._reference_frame_num: int | None = None
        with suppress(ValueError, IndexError):
            if extradata and extradata[0] == 1:  # A configuration record of ISO/IEC 14496-15
                self._length_bytes = (extradata[4 if codec_name == "h264" else 21] & 3) + 1
                if codec_name == "h264" and extradata[5] & 31:
                    self._parse_sps(_BitReader(extradata[9:]))
            elif extradata:
                self.parse_packet(extradata)

    def reset(self) -> None:
        """Call when packets are skipped deliberately."""
        self._reference_frame_num = None

    def parse_packet(self, data: Buffer) -> PacketHeaders:
        headers = PacketHeaders()
        with suppress(ValueError, IndexError):  # The decoder reports malformed data.
            if self._codec_name == "h264":
                self._parse_h264(memoryview(data), headers)
            elif self._codec_name == "hevc":
                for unit in self._iterate_units(memoryview(data)):
                    if (unit_type := unit[0] >> 1) < _HEVC_FIRST_NON_SLICE:
                        break
                    headers.has_parameter_sets |= unit_type == _HEVC_SPS
            else:
                return headers
            headers.has_zeroed_slice = _ZERO_RUN in bytes(data) and self._has_zeroed_slice(memoryview(data))
        return headers

    def _has_zeroed_slice(self, data: memoryview) -> bool:
        for unit in filter(None, self._iterate_units(data, len(data))):
            is_h264_slice = (unit[0] & 31) in (_SLICE, _IDR_SLICE)
            is_slice = is_h264_slice if self._codec_name == "h264" else unit[0] >> 1 < _HEVC_FIRST_NON_SLICE
            if is_slice and _ZERO_RUN in _START_CODE.split(bytes(unit), maxsplit=1)[0].rstrip(b"\0"):
                return True
        return False

    def _iterate_units(self, data: memoryview, max_bytes: int = _HEADER_BYTES) -> Iterator[memoryview]:
        """Yield the first `max_bytes` of each NAL unit. With start codes, later units may follow in them."""
        if not self._length_bytes:
            yield from (data[code.end() :][:max_bytes] for code in _START_CODE.finditer(data))
            return
        while data:
            size, data = int.from_bytes(data[: self._length_bytes]), data[self._length_bytes :]
            yield data[: min(size, max_bytes)]
            data = data[size:]

    def _parse_h264(self, data: memoryview, headers: PacketHeaders) -> None:
        unit_types = []
        for unit in self._iterate_units(data):
            unit_types.append(unit_type := unit[0] & 31)
            if unit_type in (_SLICE, _IDR_SLICE):
                headers.is_reference = bool(unit[0] & 0x60)
                self._parse_slice(_BitReader(unit[1:24]), unit_type, headers)
                return
            if unit_type == _SPS:
                headers.has_parameter_sets = True
                self._parse_sps(_BitReader(unit[1:]))
            elif unit_type == _SEI:
                with suppress(ValueError):
                    headers.recovery_frame_count = _parse_recovery_point(bytes(unit[1:]))
        headers.is_metadata_only = bool(unit_types) and all(_SEI <= each <= _FILLER for each in unit_types)

    def _parse_slice(self, bits: _BitReader, unit_type: int, headers: PacketHeaders) -> None:
        """Sections 7.3.3 and 7.4.3: `frame_num` increases by one after each reference frame."""
        if not self._frame_num_bits:
            return
        for _ in range(3):  # first_mb_in_slice, slice_type, pic_parameter_set_id
            bits.read_golomb()
        frame_num, previous = bits.read_bits(self._frame_num_bits), self._reference_frame_num
        if unit_type != _IDR_SLICE and previous is not None:
            headers.follows_loss = (frame_num - previous) % (1 << self._frame_num_bits) > 1
        if headers.is_reference or headers.follows_loss:
            self._reference_frame_num = frame_num - (not headers.is_reference)

    def _parse_sps(self, bits: _BitReader) -> None:
        """Section 7.3.2.1.1."""
        self._frame_num_bits, profile = 0, bits.read_bits(24) >> 16
        bits.read_golomb()  # seq_parameter_set_id
        if profile in _HIGH_PROFILES:
            is_444 = bits.read_golomb() == 3
            if is_444 and bits.read_bits(1):  # Separate color planes change the slice header.
                return
            bits.read_golomb(), bits.read_golomb(), bits.read_bits(1)  # bit depths, transform bypass
            if bits.read_bits(1):
                for index in range(12 if is_444 else 8):
                    if bits.read_bits(1):
                        _skip_scaling_list(bits, 16 if index < 6 else 64)
        frame_num_bits, order_type = bits.read_golomb() + 4, bits.read_golomb()
        if order_type == 0:
            bits.read_golomb()
        elif order_type == 1:
            bits.read_bits(1), bits.read_golomb(), bits.read_golomb()
            for _ in range(bits.read_golomb()):
                bits.read_golomb()
        bits.read_golomb()  # max_num_ref_frames
        if not bits.read_bits(1) and frame_num_bits <= 16:  # gaps_in_frame_num_value_allowed_flag
            self._frame_num_bits = frame_num_bits


def _skip_scaling_list(bits: _BitReader, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.read_golomb()
        if not (scale := (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256):
            return


def _parse_recovery_point(payload: bytes) -> int:
    """Section D.1.8. Raise ValueError if the SEI unit has no recovery point."""
    bits = _BitReader(_START_CODE.split(payload, maxsplit=1)[0])
    while True:
        payload_type, size_bytes = bits.read_sei_integer(), bits.read_sei_integer()
        if payload_type == _RECOVERY_POINT_SEI:
            return bits.read_golomb()
        bits.read_bits(8 * size_bytes)
