"""A config's [data] table."""

import os
import re
from dataclasses import replace

from pydantic import ValidationInfo, field_validator

from oneshot_jax.data.catalog import CATALOG
from oneshot_jax.data.pictures import Picture
from oneshot_jax.plugin import Origin, Settings, setting
from oneshot_jax.runtime import registry


class DataSettings(Settings):
    """Where the pictures are, and which to use."""

    source: str | None = setting(
        None, "A catalog or generated set, or a path relative to the config.", min_length=1
    )
    per_class: int | None = setting(None, "Use at most this many pictures of each class.", ge=1)
    known_pictures: int | None = setting(None, "Fit on about this many pictures in all, or four a class.", ge=1)
    background: str = setting("BACKGROUND_Google", "The folder, if there is one, that holds no class.")
    classes: tuple[str, ...] = setting((), "If any of these classes is there, use only them.")
    exclude: tuple[str, ...] = setting((), "Classes to leave out. * matches anything.")
    groups: bool = setting(False, "Parent folders are groups of like classes, such as alphabets: hard rivals.")
    pixel_range: tuple[float, float] | None = setting(
        None, "Black and white in pictures of more than 8 bits, such as [0, 4095]."
    )

    @field_validator("pixel_range")
    @classmethod
    def _black_first(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("black comes first, and must be below white")
        return ends

    def in_range(self, picture: Picture) -> Picture:
        return replace(picture, pixel_range=self.pixel_range) if self.pixel_range else picture

    @field_validator("source")
    @classmethod
    def _relative_to_config(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is None or source in CATALOG or source in registry.names("sources"):
            return source
        if re.search(r"[\x00-\x1f]", source):
            raise ValueError("in double quotes a backslash is an escape: write / or use single quotes")
        return str((info.context or Origin()).folder / os.path.expanduser(source))
