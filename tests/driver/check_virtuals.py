"""Fails if GDAL's headers have a virtual method that the wrappers neither forward nor list below.

usage: check_virtuals.py COMPILER FLAG...
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

CONSIDERED = {
    "GDAL's own code goes through methods that are forwarded": """
        BeginAsyncReader ComputeRasterMinMaxLocation DropCache EndAsyncReader GetDriverName GetExtent
        GetExtentWGS84LongLat GetSpatialRefVectorOnly""",
    "GDAL's own code goes through the layers, which are forwarded": """
        GetNextFeature IsLayerPrivate ResetReading""",
    "GDAL's own code goes through the wrapped array or group, and no wrapped driver overrides it": """
        AsClassicDataset ComputeStatistics CopyFrom GetMask GetProcessingChunkSize GetResampled GetStatistics GetView
        ProcessPerChunk Read Transpose""",
    "only a change to the file calls it": """
        Deleted NotifyChildrenOfDeletion NotifyChildrenOfRenaming ParentDeleted ParentRenamed""",
    "the wrapper holds the same value as its source": "CanBeCloned GetDescription",
    "it writes, and only read-only handles are wrapped": """
        AddBand AddFieldDomain AddRelationship CopyLayer CreateLayer DeleteFieldDomain DeleteLayer
        DeleteRelationship EmitErrorMessageIfWriteNotSupported ICreateLayer
        UpdateFieldDomain UpdateRelationship""",
    "no wrapped driver overrides it": "GetStyleTable SetStyleTable SetStyleTableDirectly",
}


def inherited_methods(compiler, flags):
    """The slots of the wrappers' virtual tables that GDAL's base classes still fill."""
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "classes")
        source = "".join(f'#include "cached_{name}.h"\n' for name in ("band", "dataset", "group"))
        command = [compiler, *flags, "-std=c++23", "-fsyntax-only", f"-fdump-lang-class={dump}", "-x", "c++", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        tables = re.findall(r"^Vtable for rcache::Cached[A-Za-z]+\n(.*?)\n\n", dump.read_text(), re.M | re.S)
    assert len(tables) == 5
    return set(re.findall(r"\)GDAL(?!Proxy)\w+::([A-Z]\w+)", "\n".join(tables)))


if __name__ == "__main__":
    considered = {name for names in CONSIDERED.values() for name in names.split()}
    if new := inherited_methods(sys.argv[1], sys.argv[2:]) - considered:
        sys.exit(f"Forward these, or list them with a reason: {' '.join(sorted(new))}")
