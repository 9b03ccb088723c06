"""The MIL stability dock."""
