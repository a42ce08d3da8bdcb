"""What someone new meets: typing, help and the hint about setup."""

import string

from tests.support.rollouts import Rollout
from tests.support.screen import open_screen


async def test_every_sign_can_be_typed_into_a_search(home_dir):
    Rollout(home_dir).turn("heron")
    typed = f"a{string.punctuation}"
    async with open_screen() as ui:
        await ui.type(f"/{typed}")
        assert ui.main.search_box.value == typed
