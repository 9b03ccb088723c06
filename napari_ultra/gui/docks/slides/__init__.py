"""The page of slides, outlines and scores, which the Case and Cellularity docks share."""
