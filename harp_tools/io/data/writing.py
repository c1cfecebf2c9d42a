"""Our files in a DATA folder, which several commands and the user share."""

from pathlib import Path

from harp_tools.io.files import write_json
from harp_tools.io.outputs import Output, file_digest


class DataFile(Output):
    """One of several files that are replaced together, once every draft and record is written."""

    def record(self, draft: Path) -> None:
        """Check again, and note the draft as ours. The file stays ours too until it is replaced."""
        self.check()
        both = [file_digest(path) for path in (draft, self._target) if path.is_file()]
        write_json(self._beside, self._about() | {"checksums": both})
