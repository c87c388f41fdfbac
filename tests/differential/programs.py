"""Draws a case: where the file lies, the steps of two processes that follow each other, and the plugin's settings."""

from dataclasses import dataclass, field

from osgeo import gdal

from array_reading import VIEWS
from dice import Dice
from reading import BAND_GETTERS, BUFFER_TYPES, DATASET_GETTERS, DOMAINS, ITEMS
from samples import SIDECARS
from server import HABITS, Behaviour

RESAMPLINGS = ["NearestNeighbour"] * 4 + [
    "Bilinear",
    "Cubic",
    "CubicSpline",
    "Lanczos",
    "Average",
    "RMS",
    "Mode",
    "Gauss",
]
LEVELS = ["0", "0", "1", "NONE", "0only"]
RARE_USES = ["flush", "checksum", "coverage", "advise", "statistics", "extremes", "histogram", "translate"]
YES_NO = ["YES", "NO"]
GENERAL_SETTINGS = {
    "GDAL_NUM_THREADS": ["1", "2", "ALL_CPUS"],
    "GDAL_PAM_ENABLED": ["NO"],
    "GDAL_DISABLE_READDIR_ON_OPEN": ["EMPTY_DIR", "YES"],
    "GDAL_FORCE_CACHING": ["YES"],
    "GDAL_RASTERIO_RESAMPLING": ["AVERAGE", "BILINEAR"],
    "GDAL_OVERVIEW_OVERSAMPLING_THRESHOLD": ["1.0", "2.0"],
}
SETTINGS = {
    "tif": {
        "GTIFF_DIRECT_IO": ["YES"],
        "GTIFF_VIRTUAL_MEM_IO": ["YES"],
        "GTIFF_IGNORE_READ_ERRORS": ["YES"],
        "GTIFF_POINT_GEO_IGNORE": ["YES"],
        "GDAL_ENABLE_TIFF_SPLIT": ["NO"],
        "GDAL_TIFF_INTERNAL_MASK_TO_8BIT": ["NO"],
        "CONVERT_YCBCR_TO_RGB": ["NO"],
        "GDAL_NUM_THREADS": ["2"],
    },
    "nc": {
        "GDAL_NETCDF_BOTTOMUP": YES_NO,
        "GDAL_NETCDF_VERIFY_DIMS": ["STRICT", "NO"],
        "GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS": ["YES"],
        "GDAL_NETCDF_CENTERLONG_180": ["NO"],
        "GDAL_NETCDF_ASSUME_LONGLAT": ["YES"],
    },
    "grb2": {
        "GRIB_NORMALIZE_UNITS": ["NO", "NO", "YES"],
        "GRIB_ADJUST_LONGITUDE_RANGE": ["NO"],
    },
    "png": {"GDAL_PNG_WHOLE_IMAGE_OPTIM": ["NO"], "GDAL_PNG_SINGLE_BLOCK": ["NO"]},
    "jpg": {
        "GDAL_JPEG_TO_RGB": ["NO"],
        "GDAL_ERROR_ON_LIBJPEG_WARNING": YES_NO,
        "JPEG_FORCE_INTERNAL_OVERVIEWS": ["YES"],
    },
    "jp2": {"USE_OPENJPEG_SINGLE_TILE_OPTIM": ["NO"], "GDAL_NUM_THREADS": ["1", "2"]},
    "hdf": {"HDF4_BLOCK_PIXELS": ["1000"]},
    "h5": {"GDAL_NETCDF_BOTTOMUP": YES_NO, "GDAL_HDF5_CHAR_AS_STRING": ["YES"]},
}
DECISIVE_SETTINGS = {"nc": {"GDAL_NETCDF_BOTTOMUP": YES_NO}, "grb2": {"GRIB_NORMALIZE_UNITS": ["NO"]}}
OPEN_OPTIONS = {
    "tif": {"NUM_THREADS": ["2"], "GEOREF_SOURCES": ["INTERNAL", "PAM"]},
    "nc": {"HONOUR_VALID_RANGE": ["NO"], "IGNORE_XY_AXIS_NAME_CHECKS": ["YES"], "VARIABLES_AS_BANDS": ["YES"]},
    "jp2": {"STRICT": ["NO"], "USE_TILE_AS_BLOCK": ["YES"]},
    "jpg": {"USE_INTERNAL_OVERVIEWS": ["NO"]},
    "gpkg": {"BAND_COUNT": ["1", "3", "4"], "ZOOM_LEVEL": ["0"], "USE_TILE_EXTENT": ["YES"], "MINX": ["10.055"]},
    "mbtiles": {"BAND_COUNT": ["1", "3"], "USE_BOUNDS": ["NO"]},
    "zarr": {"USE_ZMETADATA": ["NO"]},
}
NETWORK_SETTINGS = {
    "CPL_VSIL_CURL_ALLOWED_EXTENSIONS": [".tif,.nc,.jp2,.png,.grb2"],
    "CPL_VSIL_CURL_CHUNK_SIZE": ["4096", "100000"],
    "CPL_VSIL_CURL_NON_CACHED": ["/vsicurl/"],
    "CPL_VSIL_CURL_USE_HEAD": ["NO"],
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": ["NO"],
    "GDAL_INGESTED_BYTES_AT_OPEN": ["32768"],
    "VSI_CACHE": ["YES"],
}
PLUGIN_SETTINGS = {
    "RCACHE_THREADS": ["1", "2", "8"],
    "RCACHE_MEMORY_LIMIT": ["16KB", "200KB", "2MB", "100MB"],
    "RCACHE_DISPOSE_THRESHOLD": ["1KB"],
    "RCACHE_DIRECT_DECODE": ["NO", "YES"],
    "RCACHE_STORE": ["store"],
}


@dataclass
class Step:
    action: str  # a method of steps.Session
    arguments: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.action}({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"


@dataclass
class Case:
    place: str  # "disk", "zip" or "server"
    server: Behaviour | None
    environment: dict
    plugin_settings: list  # one set for each run under the plugin
    processes: list  # of lists of steps

    def extras(self):
        """The second version and the sidecars, as far as the steps use them."""
        return sorted({step.arguments.get("source", "first") for steps in self.processes for step in steps} - {"first"})


class Author:
    """Writes the steps of one process."""

    def __init__(self, dice, sample, place, server):
        self.dice, self.sample, self.place, self.server = dice, sample, place, server
        self.kind = sample.file.rpartition(".")[2]
        self.steps, self.handles, self.questions = [], set(), []
        self.usual_name = dice.choice(sample.names)
        # Faults take several steps of one sort, so a program keeps coming back to a few choices.
        self.usual_settings = self.draw_settings() | dice.some(0.6, DECISIVE_SETTINGS.get(self.kind, {}))
        self.usual_change = dice.choice(self.changes())

    def add(self, action, **arguments):
        self.steps.append(Step(action, {key: value for key, value in arguments.items() if value not in (None, {})}))

    def settings(self):
        return self.dice.pick(self.usual_settings, self.usual_settings, self.draw_settings(), {})

    def draw_settings(self):
        own = self.dice.some(0.35, SETTINGS.get(self.kind, {}))
        settings = self.dice.some(0.08, GENERAL_SETTINGS) | own
        if self.server and self.server.one_at_a_time:
            settings.pop("GDAL_NUM_THREADS", None)
        return settings

    def open(self, handle, plain=False):
        dice = self.dice
        name = self.usual_name if dice.chance(0.8) else dice.choice(self.sample.names)
        options, settings = {}, {}
        if not plain:
            options = dice.some(0.12, OPEN_OPTIONS.get(self.kind, {}))
            options |= dice.some(
                0.15 if self.kind in ("tif", "jp2", "img", "gpkg") else 0.03, {"OVERVIEW_LEVEL": LEVELS}
            )
            settings = self.settings() if dice.chance(0.5) else {}
        if self.server and self.server.token:
            settings["GDAL_HTTP_HEADERS"] = f"X-Token: {self.server.token}"
        self.add("open", handle=handle, name=name, options=options, settings=settings)
        self.handles.add(handle)

    def close_all(self):
        self.add("close_all")
        self.handles.clear()

    def handle(self):
        if not self.handles:
            self.open(0)
        return self.dice.choice(sorted(self.handles))

    def band(self):
        """Sizes and counts are known only once the file is open, so the steps hold numbers to take modulo them."""
        dice = self.dice
        parts = dice.some(0.15, {"overview": [0, 1, 2], "mask": [True]})
        return {"handle": self.handle(), "band": dice.randrange(24)} | parts

    def window(self):
        dice = self.dice
        shape = dice.pick("whole", "whole", "any", "any", "any", "fractional", "pixel", "rows", "block")
        return None if shape == "whole" else (shape, *(dice.randrange(1000) for _ in range(4)))

    def read(self):
        dice = self.dice
        how = dice.some(0.4, {"buffer_type": BUFFER_TYPES}) | dice.some(0.2, {"layout": ["pixel", "gaps"]})
        if dice.chance(0.4):
            scale = dice.pick(0.5, 0.5, 0.25, 0.1, 0.37, 0.9, 1, 1.5, 2)
            how |= {"scale": (scale, dice.pick(scale, scale, scale, 1, 0.6)), "resampling": dice.choice(RESAMPLINGS)}
        if dice.chance(0.1):
            how.pop("buffer_type", None)
            self.add("read_as_every_type", **self.band(), window=self.window(), **how)
        elif dice.chance(0.5):
            self.add("read_band", **self.band(), window=self.window(), **how)
        else:
            bands = [dice.randrange(24) for _ in range(dice.randint(1, 4))] if dice.chance(0.4) else None
            self.add("read", handle=self.handle(), bands=bands, window=self.window(), **how)

    def use(self):
        dice = self.dice
        match dice.pick(*["read"] * 14, *["block", "describe", "configure"] * 2, *RARE_USES):
            case "read":
                self.read()
            case "block":
                self.add("block", **self.band(), column=dice.randrange(60), row=dice.randrange(600))
            case "configure":
                self.add("configure", settings=self.settings())
                self.read()
            case "describe" | "flush" as action:
                self.add(action, handle=self.handle())
            case "checksum" | "coverage" | "advise" as action:
                self.add(action, **self.band(), window=self.window())
            case "statistics" | "extremes" | "histogram" as action:
                self.add(action, **self.band(), approximate=dice.chance(0.4))
            case "translate":
                size = dice.pick("50% 50%", "100% 100%", "30% 70%")
                options = (
                    f"-ot {dice.pick('Byte', 'Int16', 'Float32')} -outsize {size} -r {dice.pick('near', 'average')}"
                )
                self.add("translate", handle=self.handle(), options=options)

    def changes(self):
        changes = ["replace"] * 3 + ["add_sidecar"] * 3 + ["remove_sidecars", "set_nodata", "build_overviews"]
        return changes + {"zarr": ["toggle_chunk"] * 5, "nc": ["hold"] * 2, "h5": ["hold"] * 3}.get(self.kind, [])

    def change(self):
        dice = self.dice
        match dice.pick(self.usual_change, dice.choice(self.changes())) if self.place == "disk" else "replace":
            case "replace":
                way = dice.pick("rename", "rename", "overwrite", "overwrite and keep the time")
                self.add("replace", source=dice.pick("second", "second", "first"), way=way)
            case "add_sidecar":
                self.add("add_sidecar", source=dice.choice(SIDECARS))
            case "remove_sidecars":
                self.add("remove_sidecars")
            case "set_nodata":
                self.add("set_nodata", handle=self.handle(), value=dice.pick(7, 0))
            case "build_overviews":
                self.add("build_overviews", handle=self.handle())
            case "toggle_chunk":
                for _ in range(dice.randint(1, 3)):
                    self.add("toggle_chunk", number=dice.pick(0, 0, 0, 3))
                    self.add("read", handle=self.handle())
            case "hold":
                self.add("hold", library=dice.pick("h5py", "netCDF4"))
                self.add("replace", source="second", way=dice.pick("rename", "overwrite"))
        if dice.chance(0.8):
            self.add("pause")
        if dice.chance(0.5):
            self.open(dice.randrange(3))
        if dice.chance(0.5):
            self.add("read", handle=self.handle())

    def wander(self, changes):
        dice = self.dice
        for _ in range(dice.randint(8, 30)):
            if dice.chance(changes):
                self.change()
            elif dice.chance(0.15):
                self.open(dice.randrange(3))
            elif dice.chance(0.04):
                handle = self.handle()
                self.add("close", handle=handle)
                self.handles.remove(handle)
            else:
                self.use()

    def question(self):
        dice = self.dice
        which = dice.pick({}, {"band": dice.randrange(24)} | dice.some(0.2, {"overview": [0, 1], "mask": [True]}))
        plain = {"getter": dice.choice(BAND_GETTERS if which else DATASET_GETTERS)}
        listed = {"getter": "GetMetadata", "arguments": (dice.choice(DOMAINS),)}
        single = {"getter": "GetMetadataItem", "arguments": dice.choice(ITEMS)}
        return which | dice.pick(plain, plain, plain, plain, listed, single)

    def reopen(self, changes):
        """Opens the file again and again for some of the same questions, as a server does."""
        dice = self.dice
        questions = self.questions = self.questions or [self.question() for _ in range(dice.randint(2, 8))]
        settings = dice.pick({}, {}, self.usual_settings)
        for _ in range(dice.randint(3, 6)):
            self.add("open", handle=0, name=self.usual_name, settings=settings)
            self.handles.add(0)
            for question in dice.sample(questions, dice.randint(0, len(questions))):
                if dice.chance(changes):
                    self.change()
                if dice.chance(0.1):
                    self.use()
                if dice.chance(0.05):
                    self.add("configure", settings=self.settings())
                self.add("ask", handle=0, **question)
            if dice.chance(0.6):
                self.read()
            if dice.chance(0.15):
                self.add("describe", handle=0)

    def intersperse(self, dice):
        """Puts rarer steps among those so far. They have dice of their own."""

        def insert(action, first=0, **arguments):
            place = dice.randint(first, len(self.steps))
            self.steps.insert(place, Step(action, arguments))
            return place

        if self.kind in ("nc", "h5") and not self.sample.damage and dice.chance(0.3):
            insert("read_on_threads", handle=0, window=("any", *(dice.randrange(1000) for _ in range(4))))
        for _ in range(2):
            insert("locks")
        if dice.chance(0.15):
            insert("read_points", handle=0, band=dice.randrange(24), seed=dice.randrange(1000))
        if dice.chance(0.15):
            insert("restore", first=1 + insert("hide", way=dice.pick("rename", "unlink")))
        if dice.chance(0.15):
            size = f"-ts {dice.randint(1, 99)} {dice.randint(1, 99)}"
            insert("warp", handle=0, options=f"{size} -r {dice.pick('near', 'bilinear', 'average')}")
        if dice.chance(0.15):
            how = {"scale": (dice.pick(1, 0.5, 0.3),) * 2, "resampling": dice.choice(RESAMPLINGS)}
            insert("read_through_vrt", handle=0, window=self.window(), **how)
        if dice.chance(0.15):
            insert("copy", handle=0, options=dice.pick([], ["TILED=YES"], ["TILED=YES", "COPY_SRC_OVERVIEWS=YES"]))

    def read_during_outage(self):
        """Only plain reads, where a chunk that was lost shows in its own pixels alone."""
        for handle in range(self.dice.randint(1, 2)):
            self.open(handle, plain=True)
            for _ in range(self.dice.randint(1, 3)):
                self.add("read", handle=handle, window=self.window())

    def end_outage(self, keeps_handles):
        if not keeps_handles:
            self.close_all()
        self.add("end_outage")
        if keeps_handles:
            self.read_all_handles()
            self.close_all()

    def read_all_handles(self):
        for handle in sorted(self.handles):
            self.add("read", handle=handle)

    def look_afresh(self):
        """Finds what the steps before left in the cache."""
        self.open(0, plain=True)
        self.add("read", handle=0)
        self.add("describe", handle=0)
        self.add("ask_plugin", handle=0)
        self.close_all()


class ArrayAuthor(Author):
    """Reads through the multidimensional API too."""

    ARRAYS = (10, 11)  # the handles

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.arrays = set()

    def open_array(self, handle, plain=False):
        dice = self.dice
        settings = {} if plain or dice.chance(0.5) else dict(self.settings())
        if self.server and self.server.token:
            settings["GDAL_HTTP_HEADERS"] = f"X-Token: {self.server.token}"
        driver = "HDF5" if self.kind == "nc" and dice.chance(0.25) else None
        self.add("open_array", handle=handle, driver=driver, outlives=dice.chance(0.3), settings=settings)
        self.arrays.add(handle)

    def close_all(self):
        super().close_all()
        self.arrays.clear()

    def use(self):
        dice = self.dice
        if dice.chance(0.25):
            return super().use()
        handle = dice.choice(self.ARRAYS)
        if handle not in self.arrays or dice.chance(0.1):
            self.open_array(handle)
        view = dice.choice(list(VIEWS)) if dice.chance(0.25) else None
        block = dice.randrange(10**6) if dice.chance(0.8) else None
        match dice.pick(*["read"] * 12, "advise", "advise", "array_statistics", "array_as_bands", "describe_array"):
            case "read":
                how = dice.some(0.4, {"buffer_type": BUFFER_TYPES, "layout": ["gaps", "reversed", "transposed"]})
                steps = dice.pick((1,), (1, 2, 7), (1, 1, -1, -3, 2), (1, 1, 0))
                self.add("read_array", handle=handle, view=view, block=block, steps=steps, **how)
            case "advise" if not self.sample.damage:
                self.add("advise_array", handle=handle, block=block)
            case "array_statistics":
                self.add("array_statistics", handle=handle, view=view)
            case "array_as_bands" | "describe_array" as action:
                self.add(action, handle=handle)
        return None

    def read_during_outage(self):
        self.open_array(self.ARRAYS[0], plain=True)
        for _ in range(self.dice.randint(1, 3)):
            self.add("read_array", handle=self.ARRAYS[0], block=self.dice.randrange(10**6))

    def read_all_handles(self):
        self.add("read_array", handle=self.ARRAYS[0])

    def look_afresh(self):
        self.open_array(self.ARRAYS[0], plain=True)
        self.add("read_array", handle=self.ARRAYS[0])
        super().look_afresh()


def draw_server(dice, sample):
    server = Behaviour(validators=dice.pick(("ETag", "Last-Modified"), ("ETag",), ("Last-Modified",), ()))
    match dice.pick(
        "well", "well", "outage", "outage", "outage", "token", *["busy"] * (4 if sample.file.endswith(".zarr") else 1)
    ):
        case "outage":
            server.fails_at = dice.randint(1, 1000)  # the trial brings it within the number of requests
            server.fails_for = dice.pick(1, 1, 3, 10**6)
            server.failure = dice.pick(503, 503, 429, 500, "cut")
        case "token":
            server.token = "made-up"
        case "busy":
            server.one_at_a_time = True
    return server


def draw(seed, sample):
    dice = Dice(f"{seed} program")
    # The first requests bring all of a small file, so that a server has little chance to fail.
    needs_requests = sample.size > 60_000 or sample.file.endswith(".zarr")
    place = dice.pick(*["disk"] * 15, *["server"] * (9 if needs_requests else 2), "zip")
    # libhdf4 reads no virtual file, and on a server a damaged file's faults cannot be told from the server's.
    if sample.writer == "hdf4" or (sample.damage and place == "server"):
        place = "disk"
    server = draw_server(dice, sample) if place == "server" else None
    if server and sample.file.endswith(".nc") and int(gdal.VersionInfo()) < 3120000:
        # GDAL 3.6 waits for ever for a page of a netCDF file that it could not fetch.
        server = Behaviour(server.validators)
    environment = dice.some(0.15, {"GDAL_CACHEMAX": ["1"]})
    if server:
        environment |= dice.some(0.7, {"GDAL_DISABLE_READDIR_ON_OPEN": ["EMPTY_DIR"]})
        if server.one_at_a_time:
            environment |= {"GDAL_HTTP_MULTIRANGE": "SERIAL"}
        if server.is_well():
            network = Dice(f"{seed} network")
            server.habit = network.pick(*HABITS, None, None)
            environment |= network.some(0.2, NETWORK_SETTINGS)

    has_arrays = sample.file.endswith((".nc", ".h5", ".zarr", ".grb2"))
    author = ArrayAuthor if has_arrays and Dice(f"{seed} arrays").chance(0.4) else Author
    first = author(dice, sample, place, server)
    if place == "disk" and dice.chance(0.2):
        first.add("add_sidecar", source=dice.choice(SIDECARS))
    if dice.chance(0.9):
        first.add("pause")
    if server and server.fails_at:
        first.read_during_outage()
        first.end_outage(keeps_handles=Dice(f"{seed} outlives").chance(0.5))
    else:
        may_change = place == "disk" or (server and server.is_well())
        program = first.reopen if Dice(f"{seed} reopen").chance(0.3) and not (server and server.token) else first.wander
        program(changes=dice.pick(0, 0.1, 0.2) if may_change else 0)
        if place == "disk":
            first.intersperse(Dice(f"{seed} rarer"))
        first.close_all()
        first.add("configure")
    first.look_afresh()

    second = author(dice, sample, place, server)
    second.usual_name = first.usual_name
    # The store then has a header with the answers to some of those questions.
    asks_again = first.questions and place == "disk" and Dice(f"{seed} again").chance(0.5)
    if asks_again:
        second.dice, second.questions = Dice(f"{seed} again"), first.questions
        second.reopen(changes=0.1)
        second.close_all()
        second.add("configure")
    second.look_afresh()
    second.add("list_files")

    settings = [dice.some(0.4, PLUGIN_SETTINGS), dice.some(0.4, PLUGIN_SETTINGS) | {"RCACHE_ACCESSOR": "test"}]
    if asks_again or (server and server.fails_at):
        settings[1]["RCACHE_STORE"] = "store"
    return Case(place, server, environment, settings, [first.steps, second.steps])
