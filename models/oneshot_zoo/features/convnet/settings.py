"""How the networks are built and trained."""

from jaxtyping import PRNGKeyArray

from oneshot_jax.plugin import Settings, setting
from oneshot_zoo.features.convnet.network import SHRINKAGE, Network
from oneshot_zoo.features.convnet.warps import Warps


class Training(Settings):
    size: int = setting(32, "Side to which pictures are squeezed.", ge=16, le=128, multiple_of=SHRINKAGE)
    colour: bool = setting(False, "Look at colour as well as brightness.")
    centre_ink: bool = setting(False, "For dark drawings on white: centre and scale each by its ink.")
    width: int = setting(
        32, "Channels in the first layer. Later ones have up to four times as many.", ge=2, le=1024
    )
    networks: int = setting(3, "Networks trained apart, whose embeddings are joined.", ge=1)
    steps: int = setting(600, "Training steps of each, of 128 pictures.", ge=2)
    learning_rate: float = setting(3e-3, "AdamW's peak.", gt=0)
    class_centres: bool = setting(False, "Also learn a centre for each known class. Helps when there are hundreds.")
    warps: Warps = setting({}, "")
    symmetries_are_new_classes: bool = setting(False, "Train on turned and mirrored copies as other classes.")
    views: int = setting(8, "Views averaged for each picture: itself, then mild warps.", ge=1)
    texture: float | None = setting(None, "Share given to texture histograms. Chosen if unset.", ge=0, le=1)

    def network(self, key: PRNGKeyArray) -> Network:
        return Network.untrained(self.size, 3 if self.colour else 1, self.width, key)
