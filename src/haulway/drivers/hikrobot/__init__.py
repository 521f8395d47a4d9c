"""Hikrobot RCS-2000 V3, over HTTP."""
