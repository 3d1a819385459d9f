"""Reading and writing frames, masks, cubes and tables. A format's library is imported on first use."""

from snapcube.files.atomic import atomic_path
from snapcube.files.folders import natural_key
from snapcube.files.formats import FRAME_SUFFIXES, split_key
from snapcube.files.frames import count_frames, read_frame, read_frames, read_mask, read_picture
from snapcube.files.members import files_of, files_written
from snapcube.files.tables import Table, read_table
from snapcube.files.writing import check_writable, write_frame, write_mask, write_picture

__all__ = [
    "FRAME_SUFFIXES",
    "Table",
    "atomic_path",
    "check_writable",
    "count_frames",
    "files_of",
    "files_written",
    "natural_key",
    "read_frame",
    "read_frames",
    "read_mask",
    "read_picture",
    "read_table",
    "split_key",
    "write_frame",
    "write_mask",
    "write_picture",
]
