"""Pairs with a known answer, made on the fly from single CTs."""
