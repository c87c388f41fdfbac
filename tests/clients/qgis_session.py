"""Draws rasters in QGIS, offscreen. As a program, it prints what QGIS shows of a file as JSON.

usage: qgis_session.py FILE
"""

import hashlib
import json
import os
import sys
import tempfile

from qgis.core import (
    QgsApplication,
    QgsContrastEnhancement,
    QgsMapRendererParallelJob,
    QgsMapSettings,
    QgsProviderRegistry,
    QgsRaster,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsSingleBandGrayRenderer,
)
from qgis.PyQt.QtCore import QSize


def run_in_qgis(work):
    """Prints the result of `work` as JSON."""
    with tempfile.TemporaryDirectory() as profile:
        os.environ |= {"QT_QPA_PLATFORM": "offscreen", "XDG_RUNTIME_DIR": profile, "QGIS_CUSTOM_CONFIG_PATH": profile}
        application = QgsApplication([], False)
        application.initQgis()
        print(json.dumps(work()), flush=True)
        application.exitQgis()


def draw(layer, extent, size=(400, 300)):
    """Gives a digest of the image."""
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(layer.crs())
    settings.setExtent(extent)
    settings.setOutputSize(QSize(*size))
    job = QgsMapRendererParallelJob(settings)
    job.start()
    job.waitForFinished()
    image = job.renderedImage()
    return hashlib.sha1(image.constBits().asstring(image.sizeInBytes())).hexdigest()


def show_band(layer, band, low=270, high=300):
    renderer = QgsSingleBandGrayRenderer(layer.dataProvider(), band)
    stretch = QgsContrastEnhancement(layer.dataProvider().dataType(band))
    stretch.setContrastEnhancementAlgorithm(QgsContrastEnhancement.StretchToMinimumMaximum)
    stretch.setMinimumValue(low)
    stretch.setMaximumValue(high)
    renderer.setContrastEnhancement(stretch)
    layer.setRenderer(renderer)


def views(layer):
    """The whole, then zooming in and panning."""
    whole = layer.extent()
    yield whole
    for scale in (0.7, 0.4, 0.15):
        for step in (-1, 0, 1):
            centre = whole.center()
            centre.setX(centre.x() + step * whole.width() / 7)
            yield whole.scaled(scale, centre)


def observe(path):
    import rcache

    layer = QgsRasterLayer(path, "layer", "gdal")
    provider = layer.dataProvider()
    parts = QgsProviderRegistry.instance().providerMetadata("gdal").querySublayers(path)
    seen = {"sublayers": [part.uri() for part in parts], "valid": layer.isValid()}
    if len(parts) > 1:
        layer = QgsRasterLayer(parts[0].uri(), "layer", "gdal")
        provider = layer.dataProvider()
    seen["identified"] = provider.identify(layer.extent().center(), QgsRaster.IdentifyFormatValue).results()
    seen["pyramids"] = [(level.getXDim(), level.getExists()) for level in provider.buildPyramidList()]

    def draw_all():
        images = []
        for method in (QgsRasterDataProvider.ResamplingMethod.Nearest, QgsRasterDataProvider.ResamplingMethod.Cubic):
            provider.enableProviderResampling(True)
            provider.setZoomedInResamplingMethod(method)
            provider.setZoomedOutResamplingMethod(method)
            images += [draw(layer, view) for view in views(layer)]
        for band in range(1, layer.bandCount() + 1):
            show_band(layer, band, 0, 300)
            images.append(draw(layer, layer.extent()))
        return images

    seen["images"] = draw_all()
    before = rcache.statistics()
    draw_all()
    after = rcache.statistics()
    counts = {"again": after.chunk_loads - before.chunk_loads, "hits": after.chunk_hits - before.chunk_hits}
    counts |= {"repeats": after.repeat_loads, "draws": len(seen["images"])}

    levels = provider.buildPyramidList([3])
    levels[0].setBuild(True)
    seen["built"] = provider.buildPyramids(levels, "AVERAGE"), draw(layer, layer.extent(), (60, 40))
    return seen, counts


if __name__ == "__main__":
    run_in_qgis(lambda: observe(sys.argv[1]))
