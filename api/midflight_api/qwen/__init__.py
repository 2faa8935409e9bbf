"""The routes of `qwen serve`, so that programs written for its SDK can use a cluster."""

from midflight_api.qwen.routes import router

__all__ = ["router"]
