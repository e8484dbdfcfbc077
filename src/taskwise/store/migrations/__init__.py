"""Decoders of earlier formats, one module each. Nothing else knows what those files held."""
