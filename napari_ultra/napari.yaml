name: napari-ultra
display_name: ULTRA
categories: [Image Processing, IO, Measurement, Visualization]
contributions:
  commands:
    - id: napari-ultra.read
      title: Open a slide, outlines or a result
      python_name: napari_ultra.gui.reader:get_reader
    - id: napari-ultra.write_outlines
      title: Save outlines as GeoJSON
      python_name: napari_ultra.gui.writer:write_outline_layers
    - id: napari-ultra.synthetic_sample
      title: Open the synthetic slide
      python_name: napari_ultra.gui.samples:synthetic_sample
    - id: napari-ultra.real_sample
      title: Open the real slide
      python_name: napari_ultra.gui.samples:real_sample
    - id: napari-ultra.cellularity
      title: Tumour cellularity
      python_name: napari_ultra.gui.cellularity_dock:CellularityDock
    - id: napari-ultra.distribution
      title: Cellularity distribution
      python_name: napari_ultra.gui.distribution_dock:DistributionDock
    - id: napari-ultra.case
      title: Residual Cancer Burden
      python_name: napari_ultra.gui.case.dock:CaseDock
    - id: napari-ultra.mil
      title: MIL stability
      python_name: napari_ultra.gui.mil.dock:MilDock
  readers:
    - command: napari-ultra.read
      accepts_directories: true
      filename_patterns: [
        "*.svs", "*.ndpi", "*.scn", "*.bif", "*.mrxs", "*.vms", "*.vmu", "*.svslide", "*.dcm",
        "*.tif", "*.tiff", "*.btf", "*.tf8", "*.zarr", "*.png", "*.jpg", "*.jpeg",
        "*.geojson", "*.json", "*.xml", "*score_map.npz", "*tiles.csv",
      ]
  writers:
    - command: napari-ultra.write_outlines
      display_name: Outlines for QuPath
      layer_types: [shapes+]
      filename_extensions: [.geojson]
  sample_data:
    - command: napari-ultra.synthetic_sample
      key: synthetic
      display_name: Synthetic breast slide
    - command: napari-ultra.real_sample
      key: lobular
      display_name: Lobular carcinoma (real, downloads)
  widgets:
    - command: napari-ultra.cellularity
      display_name: Cellularity
    - command: napari-ultra.distribution
      display_name: Distribution
    - command: napari-ultra.case
      display_name: Case
    - command: napari-ultra.mil
      display_name: MIL stability
  menus:
    napari/layers/measure:
      - command: napari-ultra.cellularity
      - command: napari-ultra.distribution
      - command: napari-ultra.case
    napari/layers/classify:
      - command: napari-ultra.mil
