"""An RTSP camera on loopback that speaks only TCP, and hangs up after each clip."""

import re
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

import av

_DESCRIPTION = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
_DESCRIPTION += "a=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\na=control:video\r\n"


def _packets(frames):
    """Interleaved RTP packets at ten frames a second. The frames are small enough for one unit in each."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt, encoder.framerate = "yuv420p", 10
    encoder.options = {"preset": "ultrafast", "tune": "zerolatency"}
    sequence = 0
    for number, pixels in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts = number
        units = re.split(b"\0?\0\0\1", b"".join(map(bytes, encoder.encode(frame))))[1:]
        for unit in units:
            sequence += 1
            packet = struct.pack(">BBHII", 128, 96 | (unit is units[-1]) << 7, sequence, number * 9000, 1) + unit
            yield b"$\0" + len(packet).to_bytes(2) + packet


@contextmanager
def rtsp_camera(frames, sessions):
    """It plays `frames` to that many connections, and turns later ones away. `transports` records what they asked."""
    clip = b"".join(_packets(frames))

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                while len(server.transports) < sessions + getattr(self, "set_up", 0) and self.answer():
                    pass

        def answer(self):
            lines = []
            while line := self.rfile.readline().decode().strip():
                lines.append(line)
            if not lines:
                return False
            method, headers = lines[0].split()[0], dict(line.split(": ", 1) for line in lines[1:])
            body, extra = _DESCRIPTION * (method == "DESCRIBE"), "Session: 1\r\n"
            if method == "SETUP":
                self.set_up = 1
                server.transports.append(headers["Transport"])
                extra += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
            reply = f"RTSP/1.0 200 OK\r\nCSeq: {headers['CSeq']}\r\n{extra}Content-Length: {len(body)}\r\n\r\n{body}"
            self.wfile.write(reply.encode() + clip * (method == "PLAY"))
            return method != "PLAY"

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.transports, server.url = [], f"rtsp://user:hunter2@127.0.0.1:{server.server_address[1]}/live"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
