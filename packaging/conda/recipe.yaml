package:
  name: gdal-rcache
  version: 0.2.5

source:
  path: ../..

build:
  number: 0
  script:
    - >
      cmake -S . -B conda-build -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF
      -DRCACHE_STATIC_RUNTIME=OFF -DRCACHE_PYTHON_DIR="${SP_DIR#$PREFIX/}"
    - cmake --build conda-build --parallel "$CPU_COUNT"
    - cmake --install conda-build

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=4.4
    - ninja
    - pkg-config
  host:
    - libgdal-core ${{ gdal }}.*
    - libgdal-hdf5 ${{ gdal }}.*  # so that hdf5 is the one that GDAL uses
    - rasterio  # so that this GDAL can be installed beside it
    - hdf5
    - libtiff
    - libdeflate
    - zstd
    - xxhash
    - cli11
    - python
  run:
    - python
  run_constraints:
    - sqlite >=3.40  # PROJ accepts any, and an older one overwrites the library that GDAL needs
  ignore_run_exports:
    from_package:
      - xxhash

tests:
  - script:
      - rcache doctor
      - python -c "import rcache; rcache.statistics()"

about:
  summary: A GDAL plugin that decodes each chunk once
  license: MIT
  license_file: LICENSE
