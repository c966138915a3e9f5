"""GStreamer's RTSP server as a camera with a password. The system's Python runs it, with a port."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
camera = GstRtspServer.RTSPMediaFactory()
camera.set_launch(
    "videotestsrc is-live=true horizontal-speed=7 "
    "! video/x-raw,format=I420,width=96,height=64,framerate=25/1 ! jpegenc ! rtpjpegpay name=pay0"
)
permissions, token = GstRtspServer.RTSPPermissions(), GstRtspServer.RTSPToken()
for permission in ("media.factory.access", "media.factory.construct"):
    permissions.add_permission_for_role("viewer", permission, True)
camera.set_permissions(permissions)
token.set_string("media.factory.role", "viewer")
auth = GstRtspServer.RTSPAuth()
auth.add_basic(GstRtspServer.RTSPAuth.make_basic("viewer", "s3cret"), token)

server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[1])
server.set_auth(auth)
server.get_mount_points().add_factory("/hidden-path", camera)
server.attach(None)
GLib.MainLoop().run()
