"""Cameras and microphones through PyAV: RTSP, a device or a file."""
