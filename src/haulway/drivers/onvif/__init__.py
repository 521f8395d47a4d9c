"""The pan, tilt and zoom of ONVIF cameras."""
