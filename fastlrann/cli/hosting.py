"""`fastlrann serve`."""

import os
from argparse import Namespace
from pathlib import Path

from fastlrann.runtime.extras import require_extra


def serve(arguments: Namespace) -> None:
    require_extra("serve", "fastlrann serve")
    from fastlrann.server.access import Access
    from fastlrann.server.running import run

    token = arguments.token or os.environ.get("FASTLRANN_TOKEN")
    access = Access.of(arguments.host, token, arguments.allow_host)
    run(Path(arguments.model).expanduser().absolute(), access, arguments.port, arguments.workers)
