"""The model `program`: a plain NumPyro function of a class's examples."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from pydantic import ValidationInfo, field_validator
lazy from numpyro import handlers

from oneshot_jax.model import Known
from oneshot_jax.plugin import Function, Origin, find, setting
from oneshot_jax.preprocessing.whitened import WhitenedModel, whitened
from oneshot_jax.preprocessing.whitening import Whitening
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.signals import as_vectors
lazy from oneshot_jax.programs.analysis import program_of, refuse_numpy
lazy from oneshot_jax.programs.parameters import fit_params, sampled_classes
lazy from oneshot_jax.programs.simulation import Unobserved
lazy from oneshot_jax.programs.structure import Role


class Knowledge(NamedTuple):
    whitening: Whitening | None
    params: dict[str, np.ndarray]
    blank: Float[np.ndarray, "1 dimensions"]
    """Stands for an example that is to be drawn."""


class FunctionModel(WhitenedModel):
    """A NumPyro function of `examples`, an array with a row for each. Its `numpyro.param`s are learned."""

    knowledge_type: ClassVar[Any] = Knowledge

    program: Any = setting(..., "module:function, a registered name or, in Python, the function.")
    whiten: bool = setting(True, "Make the known classes round first. If false, it sees the features as they are.")

    @field_validator("program")
    @classmethod
    def _found(cls, program: Any, info: ValidationInfo) -> Function:
        if isinstance(program, Function):
            return program
        try:
            found = find(cls.group, program, info.context or Origin()) if isinstance(program, str) else program
        except OneshotError as error:
            raise ValueError(str(error)) from error
        if isinstance(found, type) or not callable(found):
            raise ValueError("must be a function of the examples")
        return Function.of(found, program if isinstance(program, str) else None)

    def settled(self, known: Known) -> FunctionModel:
        return self.with_whitening(known)[0] if self.whiten else self

    def fit(self, known: Known) -> Knowledge:
        whitening = self.with_whitening(known)[1] if self.whiten else None
        some = self._encoded(whitening, trees.take(known.signals, slice(1)))
        knowledge = Knowledge(whitening, {}, np.ones_like(some))
        if not (program := program_of(self, knowledge, some)).structure.having(Role.PARAM):
            return knowledge
        groups = [
            self._encoded(whitening, trees.take(known.signals, rows.ravel())).reshape(*rows.shape, -1)
            for rows in sampled_classes(known)
        ]
        try:
            return knowledge._replace(params=fit_params(program, groups))
        except jax.errors.JAXTypeError as error:
            refuse_numpy(self, error)

    def _encoded(self, whitening: Whitening | None, signals: Any) -> Float[np.ndarray, "pictures dimensions"]:
        return as_vectors(signals) if whitening is None else whitened(whitening, signals)

    def encode(self, knowledge: Knowledge, signals: Any) -> Float[np.ndarray, "pictures dimensions"]:
        return self._encoded(knowledge.whitening, signals)

    def declare(self, knowledge: Knowledge, examples: Any) -> None:
        function = handlers.substitute(self.program.function, knowledge.params)
        if examples is None:
            function, examples = Unobserved(function), knowledge.blank
        function(jnp.asarray(examples, float))

    def sketch(self, width: int) -> tuple[Knowledge, np.ndarray]:
        blank = np.ones((1, min(width, self.dimensions) if self.whiten else width), np.float32)
        return Knowledge(None, {}, blank), blank
