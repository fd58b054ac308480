from .build import Build


def require_tools(build: Build) -> None:
    pass
