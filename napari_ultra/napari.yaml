name: napari-ultra
display_name: ULTRA
