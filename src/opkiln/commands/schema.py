"""`opkiln schema`: what ops.toml may hold, for editors or for people. It needs no tree."""

from ..errors import KilnError
from ..project.request import option
from .base import KilnCommand, Options
lazy from ..ui import output, reference


class Schema(KilnCommand):
    doc_purpose = "print the JSON Schema of ops.toml"
    cmd_options = (option("markdown", "print the reference page instead"),)
    selects = False

    def execute(self, options: Options, arguments: list[str]) -> int:
        if arguments:
            raise KilnError(f"schema takes no argument, but was given {arguments[0]!r}")
        if options["markdown"]:
            print(reference.markdown(), end="")
        else:
            output.print_json(reference.schema())
        return 0
