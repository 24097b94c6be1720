"""Every guess that is made from a name in PyTorch code.

A guess classifies only a value that is unknown. It reads identifiers, so no comment can sway it:

    self.optimizer.step()     an optimizer's step, if nothing shows what `self.optimizer` is
    self.solver.step()        a call that is not followed
"""

import ast
import re
from functools import lru_cache
from typing import NamedTuple

from precision_lint.workspace import syntax


@lru_cache(maxsize=4096)
def _fits(pattern: str, name: str) -> bool:
    return re.search(pattern, name, re.IGNORECASE) is not None


class Guess(NamedTuple):
    pattern: str

    def fits(self, *names: str) -> bool:
        return any(_fits(self.pattern, name) for name in names)

    def fits_part_of(self, code: ast.AST | None) -> bool:
        """Whether it fits any variable, attribute or keyword in some code."""
        return code is not None and self.fits(*syntax.identifiers(code))


OPTIMIZER = Guess("^(?!.*sched).*(?<![a-z])opt(?!ion)")
"""The receiver of `step` or `state_dict`."""
SCALER = Guess("scaler")
"""The receiver of `scale` or `step`."""
SCALED = Guess("scale")
"""A loss, a factor of one, or a method that is given one."""
LOSS = Guess("loss")
"""An argument of such a method."""
LOSS_FUNCTION = Guess("loss|criteri|entropy")
"""A call that belongs in the region of the forward pass before it."""
MODEL = Guess("(?:^|_)(?:model|net|network|module|unet|backbone)$")
"""What is cast to a half dtype, which then is a mode of the project."""
HELD_MODEL = Guess("(?:^|_)(?:model|net|unet|vae|vqvae|transformer|denoiser|backbone)$")
"""An attribute that is called, and so has the dtype of the weights."""
DECAY = Guess("^_?(ema_?)?(decay|momentum|beta|tau)$|(?<![a-z])ema")
"""A factor of some weights, which are then a moving average."""
TOTAL = Guess("total|sum|running|epoch|avg")
"""What a loop over batches adds to."""
SAVING = Guess("save")
"""A function that is given an optimizer's state."""
ONLY_READS = Guess("(?<![a-z])(save|load|watch|summary|info|print)[a-z_]*$")
"""A function that is given a model, and leaves the dtype of its weights alone."""
REGION = Guess("^(?!.*contextlib).*(autocast|(?<![a-z])amp|precision|ctx|context)")
"""A context manager, which may then switch autocast on."""
DEVICE = Guess("dev|rank|gpu|cuda|cpu")
DTYPE = Guess("dtype")
"""These two tell apart the arguments of `to`."""
DEVICE_OBJECT = Guess("dev")
"""What a model is moved to, if it is more than the number of a card."""
OPTIONS = Guess("^(args|opts?|options|cfg|conf|config|hparams|flags)$")
"""A variable that holds the same settings in whichever function it is."""
FORWARD_DECORATOR, BACKWARD_DECORATOR = Guess("fwd"), Guess("bwd")
"""Projects often wrap `custom_fwd` and `custom_bwd`."""
