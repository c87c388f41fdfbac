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
        AbortSQL ExecuteSQL GetLayerByName GetNextFeature IsLayerPrivate ReleaseResultSet ResetReading""",
    "the wrapper holds the same value as its source": "CanBeCloned GetDescription",
    "it writes, and only read-only handles are wrapped": """
        AddBand AddFieldDomain AddRelationship CommitTransaction CopyLayer CreateLayer DeleteFieldDomain DeleteLayer
        DeleteRelationship EmitErrorMessageIfWriteNotSupported ICreateLayer RollbackTransaction StartTransaction
        UpdateFieldDomain UpdateRelationship""",
    "no wrapped driver overrides it": """
        GetFieldDomain GetFieldDomainNames GetRelationship GetRelationshipNames GetStyleTable SetQueryLoggerFunc
        SetStyleTable SetStyleTableDirectly""",
}


def inherited_methods(compiler, flags):
    """The slots of the wrappers' virtual tables that GDAL's base classes still fill."""
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "classes")
        source = '#include "cached_band.h"\n#include "cached_dataset.h"\n'
        command = [compiler, *flags, "-std=c++20", "-fsyntax-only", f"-fdump-lang-class={dump}", "-x", "c++", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        tables = re.findall(r"^Vtable for rcache::Cached(?:Band|Dataset)\n(.*?)\n\n", dump.read_text(), re.M | re.S)
    assert len(tables) == 2
    return set(re.findall(r"\)GDAL(?:Dataset|RasterBand|MajorObject)::(\w+)", "\n".join(tables)))


if __name__ == "__main__":
    considered = {name for names in CONSIDERED.values() for name in names.split()}
    if new := inherited_methods(sys.argv[1], sys.argv[2:]) - considered:
        sys.exit(f"Forward these, or list them with a reason: {' '.join(sorted(new))}")
