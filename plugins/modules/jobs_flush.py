#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from functools import partial

from ..module_utils._common.typed_options import run_typed_module
from ..module_utils._jobs.connect import connect
from ..module_utils._jobs.options import JobsFlush
from ..module_utils._queues.operations import flush


def main() -> None:
    run_typed_module(partial(flush, connect), JobsFlush)


if __name__ == "__main__":
    main()
