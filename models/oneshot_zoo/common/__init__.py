"""Code that several models or features share."""
